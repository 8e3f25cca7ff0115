"""Data sets in the forms that fastai, Roboflow, Kaggle, Hugging Face and Tiny ImageNet publish them in."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch
from miniatures import pack, picture, plan, save
from PIL import Image
from studies import notes_of, read_rows, spcl

from spcl.datasets.categories import is_sure_name, match_classes, wnids
from spcl.datasets.test_sets import describe_test_set
from spcl.errors import UserError
from spcl.images.decode import Unreadable, decode_image
from spcl.images.own_images import list_own_images

pytestmark = pytest.mark.usefixtures("working_folder")
LABELS = {"train/000.png": "cat", "train/001.png": "dog", "train/002.png": "cat", "train/003.png": "dog"}
HELD_OUT = {"val/004.png": "dog", "val/005.png": "cat"}


def write(*images, **texts):
    for number, name in enumerate(images):
        save(picture(number, (20, 20))[0], Path("set", name))
    for name, text in texts.items():
        Path("set", name).write_text(text, encoding="utf-8")


def lines(header, form, labels=LABELS):
    rows = (
        form.format(
            path=path,
            name=Path(path).name,
            id=Path(path).stem,
            label=label,
            cat=int(label == "cat"),
            dog=int(label == "dog"),
        )
        for path, label in labels.items()
    )
    return "\n".join([header, *rows]) + "\n"


def read(given, *split_folders):
    listing = list_own_images(Path(given), split_folders)
    return tuple({image.path: image.class_name for image in part} for part in (listing.train, listing.val))


@pytest.mark.parametrize(
    ("file", "header", "form"),
    [
        ("a.csv", "filename, dog, cat, Unlabeled", "{path}, {dog}, {cat}, 0"),
        ("a.csv", "image,width,cat,dog", "{id},20,{cat}.0,{dog}.0"),
        ("a.csv", "path,cat,dog", "{path},{cat}.00E+00,{dog}.00E+00"),
        ("a.csv", "id,label", "{id},{label}"),
        ("a.csv", "id,breed", "{id},{label}"),
        ("a.csv", "Name,Jane\nimage_id,label,age", "{name},{label},3"),
        ("a.csv", "id,fname,labels", "7,{path},{label}"),
        ("a.csv", "", '"{path}";{label}'),
        ("a.txt", "", "{path} {label}"),
        ("a.txt", "", "  {path}\t{label}\r"),
        ("a.txt", "", "{id}   {label}"),
        ("a.txt", "path label", "{path} {label}"),
        ("a.jsonl", "", '{{"file_name": "{path}", "label": "{label}", "boxes": [1]}}'),
    ],
)
def test_every_form_of_table_gives_the_same_labels(file, header, form):
    write(*LABELS, "test/100.png", **{file: lines(header, form)})
    assert read(f"set/{file}") == (LABELS, {})


def test_a_list_may_have_spaces_in_paths_and_a_class_may_be_called_mask_or_file():
    write(
        "a b.png",
        "c.png",
        **{"a.txt": "a b.png file\nc.png id\n", "a.csv": "filename,mask,bare\na b.png,1,0\nc.png,0,1"},
    )
    assert read("set/a.txt")[0] == {"a b.png": "file", "c.png": "id"}
    assert read("set/a.csv")[0] == {"a b.png": "mask", "c.png": "bare"}


@pytest.mark.parametrize(
    ("header", "form"),
    [("path,is_dark,is_blurred", "{path},0,{cat}"), ("id,fname", "{id},{path}"), ("id,caption", "{id},view {id}")],
)
def test_flags_ids_and_captions_are_no_labels(header, form):
    write(*LABELS, **{"a.csv": lines(header, form)})
    assert set(read("set/a.csv")[0].values()) == {None}


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.csv", lines("filename,cat,dog", "{path},1,{dog}"), "line 3, has several labels: cat, dog"),
        ("a.csv", lines("path,a,b", "{path},{cat},{dog}").replace(",0", ",#REF!", 1), "line 2, has neither 0 nor 1"),
        ("a.txt", lines("", "{path} {label} train"), "line 2, has more cells"),
        ("a.csv", lines("path,label", "{path}\0,{label}"), "line 2, has a NUL"),
        ("a.csv", lines("id,label", "{id},{label}"), "could mean test/000.png, train/000.png"),
        ("a.csv", "id,name,label\n1,000.png,cat\n2,001.png,dog", "either 'id' or 'name' could name the images"),
        ("a.jsonl", '{"file_name": "a.png", "label": ["cat"]}', "several values in each 'label'"),
        ("a.jsonl", '{"file_name": ', "as JSON Lines"),
    ],
)
def test_what_is_unclear_is_refused(file, text, message):
    write(*LABELS, "test/000.png", **{file: text})
    with pytest.raises(UserError, match=message):
        read(f"set/{file}")


def test_the_tables_name_says_which_folder_its_ids_are_in():
    write(*LABELS, "test/000.png", **{"trainLabels.csv": lines("id,label", "{id},{label}").replace("00", "")})
    assert read("set/trainLabels.csv") == (LABELS, {})


@pytest.mark.parametrize(
    ("file", "header", "form"),
    [
        ("metadata.csv", "file_name,label", "{name},{label}"),
        ("metadata.jsonl", "", '{{"file_name": "{name}", "label": "{label}"}}'),
        ("_classes.csv", "filename, cat, dog", "{name}, {cat}, {dog}"),
    ],
)
def test_a_table_in_each_split_labels_its_images(file, header, form):
    texts = {f"train/{file}": lines(header, form), f"val/{file}": lines(header, form, HELD_OUT)}
    write(*LABELS, *HELD_OUT, "test/9.png", **texts)
    assert read("set") == (LABELS, HELD_OUT)
    assert read("set", "val", "train") == (HELD_OUT, LABELS)
    assert read("set", "none") == (LABELS | HELD_OUT, {})
    assert describe_test_set(Path("set/val"), "test", Path("digests"), False).classes == ["cat", "dog"]
    assert describe_test_set(Path("set"), "test", Path("digests"), False).images == 2


def test_one_table_above_the_splits_keeps_them_and_has_the_same_checks():
    write(*LABELS, *HELD_OUT, **{"metadata.csv": lines("file_name,label", "{path},{label}", LABELS | HELD_OUT)})
    assert read("set") == (LABELS, HELD_OUT)
    write(**{"metadata.csv": lines("file_name,label,group", "{path},{label},{cat}", LABELS | HELD_OUT)})
    with pytest.raises(UserError, match="groups 0, 1 both"):
        read("set")


def test_class_folders_keep_their_fingerprint_unless_a_table_sorts_them_otherwise():
    labels = {"a/0.png": "cat", "a/1.png": "cat", "b/2.png": "dog", "b/3.png": "dog"}
    write(*labels)
    before = plan(images="set").source.fingerprints
    for header, form in (
        ("file_name,label", "{path},{label}"),
        ("file_name,text", "{path},x"),
        ("x", "1"),
        ("id,class", "1,2"),
    ):
        write(**{"metadata.csv": lines(header, form, labels)})
        assert plan(images="set").source.fingerprints == before
    write(**{"metadata.csv": lines("file_name,label", "{path},{label}", labels | {"a/1.png": "dog"})})
    assert read("set")[0] == labels | {"a/1.png": "dog"}


@pytest.mark.parametrize(
    ("labels", "unlisted"),
    [
        ({"images/0.png": "cat", "images/1.png": "dog"}, ["unsorted/2.png"]),  # as many folders as labels
        ({"0/a.png": "1", "1/b.png": "0"}, []),
    ],
)
def test_folders_that_are_not_the_tables_classes_give_no_labels(labels, unlisted):
    write(*labels, *unlisted, **{"metadata.csv": lines("file_name,label", "{path},{label}", labels)})
    assert read("set") == (labels, {})


def test_tiny_imagenet():
    train, val = {"train/n1/images/0.png": "n1", "train/n2/images/1.png": "n2"}, {"val/images/val_0.png": "n2"}
    write(*train, *val, "test/images/test_0.png", **{"val/val_annotations.txt": "val_0.png\tn2\t0\t0\t63\t63\n"})
    assert read("set") == (train, val)


def write_parquet(file, labels, embedded=(), about=None):
    cells = [{"bytes": Path("set", path).read_bytes() if path in embedded else None, "path": path} for path in labels]
    images = pa.array(cells, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    pq.write_table(pa.table({"image": images, "label": list(labels.values())}, metadata=about), file)


@pytest.mark.parametrize("embedded", [(), ["train/001.png"]])
def test_a_parquet_row_without_bytes_is_read_from_its_path_whose_content_is_in_the_key(embedded):
    write(*LABELS, **{"a.csv": lines("path,label", "{path},{label}")})
    write_parquet("set/a.parquet", LABELS, embedded)
    found, expected = (pack(Path("store"), images=f"set/a.{kind}").train for kind in ("parquet", "csv"))
    np.testing.assert_array_equal(found.pixels, expected.pixels)
    before = plan(images="set/a.parquet").train.key
    save(picture(9, (20, 20))[0], Path("set/train/000.png"))
    assert plan(images="set/a.parquet").train.key != before


def test_parquet_files_among_many_images_are_named_if_nothing_gives_labels():
    labels = {f"{number}.png": "ab"[number % 2] for number in range(8)}
    write(*labels)
    write_parquet("set/rows.parquet", labels)
    assert "No labels are read from rows.parquet" in list_own_images(Path("set")).notes[0]


@pytest.mark.parametrize(
    "about", ["{", "[]", '{"info": 1}', json.dumps({"info": {"features": {"label": {"names": 2}}}})]
)
def test_malformed_parquet_metadata_gets_a_message(about):
    write(*LABELS)
    write_parquet("a.parquet", LABELS, LABELS, {"huggingface": about})
    with pytest.raises(UserError, match="metadata is malformed"):
        read("a.parquet")


def test_test_sets_of_every_form_score_alike_and_also_among_their_own_classes():
    network = tiny.classifier(4)
    with torch.no_grad():  # the answers to every image are owl, dog, cat and fox, in that order
        network.fc.weight.zero_()
        network.fc.bias.copy_(torch.tensor([1.0, 2, 0, 3]))
    torch.save(network.state_dict(), "model.pt")
    labels = {"cat/0.png": "cat", "dog/1.png": "dog", "dog/2.png": "dog", "dog/3.png": "dog"}
    write(*labels, **{"list.txt": lines("", "{path} {label}", labels)})
    write_parquet("rows.parquet", labels, labels)
    keys = ("classes=cat,dog,fox,owl", "test=set,set/list.txt,rows.parquet", "image_size=32", "device=cpu", "threads=1")
    spcl("evaluate", "model.pt", *keys, "--out", "out")
    found = {row["metric"]: row for row in read_rows("out/metrics.csv")}
    for name in ("set", "list", "rows"):
        assert [float(found[f"{metric}_{name}"]["value"]) for metric in ("top1", "subset_top1")] == [0, 75]


@pytest.mark.parametrize(
    "names",
    [
        ["0", "217", "497"],
        ["0000", "0217", "0497"],
        ["n01440764-tench", "n02102040_springer", "church (n03028079)"],
        ["000_tench", "217-English_springer", "497.church"],
    ],
)
def test_imagenets_classes_by_index_or_by_id_and_name(names):
    assert match_classes(names, wnids()) == [0, 217, 497]


def test_numbers_that_may_be_a_users_own_labels_are_not_imagenets():
    assert match_classes(sorted(map(str, range(1000))), wnids())[:3] == [0, 1, 10]
    for numbers in ((0, 1, 2), (0, 2, 7), range(1, 1001), range(365), (40, 100, 400), (501, 502)):
        assert set(match_classes(list(map(str, numbers)), wnids())) == {None}
    assert not any(map(is_sure_name, ["217", "1_tench", "n014407640"]))


@pytest.mark.parametrize(
    ("kind", "metadata"),
    [("PNG", {"exif": b"no camera"}), ("WEBP", {"exif": b"no camera"}), ("PNG", {"icc_profile": bytes(2**21)})],
)
def test_sound_pixels_beside_odd_metadata_are_read(kind, metadata):
    pixels, file = np.arange(60, dtype=np.uint8).reshape(4, 5, 3), io.BytesIO()
    Image.fromarray(pixels).save(file, kind, lossless=True, **metadata)
    np.testing.assert_array_equal(decode_image(file.getvalue())[0], pixels)


def test_a_wrong_checksum_refuses_a_png_only_where_it_covers_the_picture():
    pixels, file = np.arange(60, dtype=np.uint8).reshape(4, 5, 3), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", icc_profile=b"a profile", transparency=(255, 255, 255))
    whole = file.getvalue()
    np.testing.assert_array_equal(decode_image(whole.replace(b"ICC Profile", b"ICC profile"))[0], pixels)
    with pytest.raises(Unreadable):
        decode_image(whole.replace(b"tRNS\0\xff", b"tRNS\0\0"))


@pytest.mark.parametrize("given", ["set", "set/list.csv"])
def test_a_test_set_with_unclear_splits_is_not_advised_a_setting_of_images(given):
    write("val/cat/0.png", "val/dog/1.png", "test/cat/2.png", "test/dog/3.png")
    Path("set/list.csv").write_text("path,label,split\nval/cat/0.png,cat,north\nval/dog/1.png,dog,south\n")
    with pytest.raises(UserError, match="split_folders="):
        list_own_images(Path(given))
    with pytest.raises(UserError, match="Give test= a folder or a table") as refusal:
        describe_test_set(Path(given), "test", Path("cache"), False)
    assert "split_folders" not in str(refusal.value)


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_undone(orientation):
    stored, file, tags = np.arange(60, dtype=np.uint8).reshape(4, 5, 3), io.BytesIO(), Image.Exif()
    tags[0x0112] = orientation
    Image.fromarray(stored).save(file, "PNG", exif=tags)
    rows = stored.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else stored
    expected = rows[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    np.testing.assert_array_equal(decode_image(file.getvalue())[0], expected)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("methods=simclr@lr=0.5 sweep_lr=0.1,0.2", "sets lr, and so does sweep_lr"),
        ("methods=simclr@lr=0.5@lr=0.1", "one setting twice"),
        ("init=model.pt methods=distil batch_size=4", "at least 5 training images.* has 4"),
        ("init=model.pt methods=simclr batch_size=20", "at least 22 training images"),
    ],
)
def test_planning_refuses(pairs, message):
    write(*LABELS)
    torch.save(tiny.classifier().state_dict(), "model.pt")
    with pytest.raises(UserError, match=message):
        notes_of("images=set", *pairs.split())


def test_numbers_that_could_be_either_are_asked_about():
    write("0/a.png", "1/b.png")
    torch.save(tiny.classifier(3).state_dict(), "model.pt")
    with pytest.raises(UserError, match=r"your own labels, or ImageNet's indices\?.* 0,n01440764"):
        spcl("evaluate", "model.pt", f"classes={','.join(wnids()[:3])}", "test=set", "--out", "out")
