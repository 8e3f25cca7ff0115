"""Images that a CSV file lists, and Parquet files, against the same images in folders."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from miniatures import write_photos
from studies import SMALL, notes_of, run_here, start_run

from spcl.errors import UserError
from spcl.images.own_images import list_own_images
from spcl.packs.packed import read_pack
from spcl.store.entries import Entry

CLASSES = ("cat", "dog", "owl")
TABLE = Path("photos.csv")


@pytest.fixture(autouse=True)
def photos(working_folder):
    write_photos(Path("photos"), Path("masks"))


def lines():
    names = sorted(path.relative_to("photos").as_posix() for path in Path("photos").rglob("*.png"))
    return [f"photos/{name},{name.split('/')[1]},{name.split('/')[0]},masks/{name}" for name in names]


def table(rows=None, header="path,label,split,mask"):
    return "\n".join([header, *(rows or lines())]) + "\n"


def packs(*pairs):
    """The training images, any masks and the held-out images, as a study packs them."""
    pairs = (*SMALL, "methods=moco", "epochs=1", "evaluations=knn", *pairs)
    run_here(*pairs)
    plan = start_run(*pairs, real=False).plan
    jobs = plan.datasets[next(iter(plan.cells)).dataset]
    wanted = [
        jobs.train,
        jobs.views("val", jobs.settings.pick("image_size", "centre_crop", "interpolation", "crop_mode")),
    ]
    wanted += [jobs.masks] if Entry(plan.store, "pack_masks", jobs.masks.key).record() else []
    return [read_pack(Entry(plan.store, job.stage, job.key).folder) for job in wanted]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.manifest.classes == theirs.manifest.classes
        np.testing.assert_array_equal(ours.manifest.labels, theirs.manifest.labels)
        np.testing.assert_array_equal(*([pack.pixels[row] for row in range(len(pack))] for pack in (ours, theirs)))


def test_a_table_gives_the_packs_of_the_same_images_in_folders():
    TABLE.write_text(table())
    both = ("methods=spcl", "evaluations=knn,fusion", "epochs=2")
    found = packs(f"images={TABLE}", *both)
    assert len(found) == 3
    assert_same(found, packs("images=photos", "masks=masks", "study=folder", *both))
    assert Path("results/quick/cells/photos/spcl/e2/seed0/fusion.json").exists()


def test_paths_may_be_absolute_or_start_above_the_table():
    Path("lists").mkdir()
    starts = ("../", f"{Path.cwd()}/")
    Path("lists/a.csv").write_text(
        table([starts[n % 2] + each for n, each in enumerate(lines())], "path,label,split,x")
    )
    assert_same(packs("images=lists/a.csv"), packs("images=photos", "study=folder"))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("/", "\\"),
        lambda text: text.replace(",", "\t"),
        lambda text: "My photographs,,,\n\n" + text.replace(",", " , ") + ",,,\n",
        lambda text: text.replace("path,label,split,mask", '"File name",Class,SPLIT,Mask_Path').replace(
            ",val,", ",Val,"
        ),
        lambda text: text.replace("photos/", "./photos/") + "path,label,split,mask\n",
    ],
)
def test_a_table_is_the_same_however_it_was_saved(saved):
    TABLE.write_text(table())
    clean = list_own_images(TABLE)
    TABLE.write_bytes(saved(table()).encode())
    assert list_own_images(TABLE) == clean and (len(clean.train), len(clean.val), len(clean.masks)) == (
        24,
        9,
        33,
    )


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lambda text: text.replace("path,", "where,"), "no column named path"),
        (lambda text: text.replace("mask\n", "grop\n", 1), "has a column 'grop'. Name it group"),
        (lambda text: text.replace(",cat,", ",Cat,", 1), "labels 'Cat' and 'cat', on lines 2 and 3"),
        (lambda text: text.replace(",cat,", ",NA,", 1), "line 2, has the label 'NA'"),
        (lambda text: text.replace(",cat,", ",cat, big,", 1), "line 2, has more cells"),
        (lambda text: text.replace(",train,", ",trian,", 1), "has the splits train, trian, val"),
        (lambda text: text.replace(",train,", ",,", 1), "gives no split for photos/train/cat/0.png"),
        (lambda text: text.replace(",cat,val", ",,val", 1), "held-out images with no label"),
        (lambda text: text.replace(",masks/", ',"masks/', 1), "a quote that opens before line 34"),
        (lambda text: text + lines()[0], "twice, on lines 2 and 35"),
        (lambda text: text.replace("photos/", "elsewhere/"), "starts in the table's own folder"),
        (lambda text: text.replace("cat,", "chât,"), "Save it as “CSV UTF-8”"),
        (
            lambda text: (
                table([f"{line[:-5]}" for line in lines()], "path,label,split,group")
                .replace("masks/train", "")
                .replace("masks/val", "")
            ),
            "groups /cat/, /dog/, /owl/ both",
        ),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(saved, message):
    TABLE.write_bytes(saved(table()).encode("latin-1"))
    with pytest.raises(UserError, match=message):
        notes_of(f"images={TABLE}")


@pytest.mark.parametrize("tuning", ["false", "true"])
def test_a_group_is_never_cut_by_a_split_that_spcl_makes(tuning):
    """Each patient has an image of every class, and a spreadsheet has written some of their numbers as 3.0."""
    rows = [line.split(",")[:2] for line in lines() if ",train," in line]
    TABLE.write_text(
        table([f"{path},{label},{path[-5]}{'.0' * (label == 'cat')}" for path, label in rows], "path,label,group")
    )
    train, val = ({path[-5] for path in pack.manifest.paths} for pack in packs(f"images={TABLE}", f"tuning={tuning}"))
    assert val and len(train) >= 4 and not train & val


def test_a_changed_label_or_group_changes_the_key():
    def key(text):
        TABLE.write_text(text)
        return start_run(f"images={TABLE}", "methods=random", real=False).plan.datasets["photos"].train.key

    plain = table([line.rpartition(",")[0] + f",{n}" for n, line in enumerate(lines())], "path,label,split,group")
    assert len({key(plain), key(plain.replace(",cat,", ",dog,", 1)), key(plain.replace(",0\n", ",1\n"))}) == 3


def write_parquet(file, split, labelled=True, rows=slice(None)):
    """As the `datasets` library writes it. Its classes are not in sorted order."""
    names = list(CLASSES[::-1])
    paths = sorted(Path("photos", split).rglob("*.png"))[rows]
    images = [{"bytes": path.read_bytes(), "path": path.name if labelled else None} for path in paths]
    labels = [names.index(path.parent.name) if labelled else -1 for path in paths]
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    kinds = pa.schema({"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.int64()}, about)
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": images, "label": labels}, kinds), file, row_group_size=5)


@pytest.mark.parametrize("name", ["data/{}-0000{}-of-00002-9f3a.parquet", "default/{}/000{}.parquet"])
def test_parquet_files_give_the_packs_of_the_same_images_in_folders(name):
    for shard in range(2):
        write_parquet("hub/" + name.format("train", shard), "train", rows=slice(shard, None, 2))
    name = name.replace("of-00002", "of-00001")
    write_parquet("hub/" + name.format("validation", 0), "val")
    write_parquet("hub/" + name.format("test", 0), "val", labelled=False)
    assert_same(packs("images=hub"), packs("images=photos", "study=folder"))
    assert any("leaving out test" in note for note in notes_of("images=hub", "methods=random"))


def test_one_parquet_file_is_split_by_spcl_and_gets_silhouettes():
    write_parquet("train.parquet", "train")
    train, val, masks = packs("images=train.parquet", "methods=spcl", "silhouettes=grabcut", "epochs=2")
    assert (len(train), len(val), len(masks)) == (18, 6, 18)


def test_parquet_that_cannot_be_read_says_why():
    for subset in ("160px", "320px"):
        write_parquet(f"hub/{subset}/train-00000-of-00001.parquet", "train")
    with pytest.raises(UserError, match=r"several data sets: 160px, 320px. Give one"):
        notes_of("images=hub")
    Path("hub/160px/train-00000-of-00001.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="git lfs pull"):
        notes_of("images=hub/160px")
