"""A CSV file and Parquet files are read by one reader, with the same columns and the same checks."""

import json
from itertools import combinations, product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from miniatures import held_out, pack, plan, write_photos
from timm.data import ImageNetInfo

from spcl.config.keys import to_settings
from spcl.errors import UserError
from spcl.files import write_csv
from spcl.images.several_labels import find_several
from spcl.jobs.data_jobs import DataJobs
from spcl.jobs.network import Network
from spcl.plan.rows import plan_result
from spcl.store.jobs import Job

ANIMALS = ["cat"] * 8 + ["dog"] * 8
SPLITS = (["train"] * 5 + ["val"] * 3) * 2


@pytest.fixture(autouse=True)
def photos(working_folder):
    write_photos(Path("photos"), classes=["any"], train=16, val=0)


def as_csv(**columns):
    rows = zip(*columns.values(), strict=True)
    cells = ({"path": f"photos/any/{n}.png", **dict(zip(columns, row, strict=True))} for n, row in enumerate(rows))
    write_csv(Path("table.csv"), cells)
    return "table.csv"


def as_parquet(file="table.parquet", names=(), file_name="{}.png", **columns):
    images = [{"bytes": Path(f"photos/any/{n}.png").read_bytes(), "path": file_name.format(n)} for n in range(16)]
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}} if names else {}}})}
    Path(file).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"image": images, **columns}, metadata=about), file)
    return file


def numbers(packed):
    return {int(Path(path).stem) for path in packed.manifest.paths}


either_form = pytest.mark.parametrize("write", [as_csv, as_parquet])


@either_form
@pytest.mark.parametrize("column", [{"split": SPLITS}, {"is_valid": [each == "val" for each in SPLITS]}])
def test_the_tables_own_split_is_kept(write, column):
    assert numbers(pack(Path("store"), images=write(label=ANIMALS, **column)).val) == {5, 6, 7, 13, 14, 15}


@either_form
def test_a_group_is_held_out_whole(write):
    found = numbers(pack(Path("store"), images=write(label=ANIMALS, group=[0, 0, 1, 1, 2, 2, 3, 3] * 2)).val)
    assert len(found) == 4 and len({number % 8 // 2 for number in found}) == 1


@either_form
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"split": SPLITS, "group": [1, 2] * 8}, "groups 1, 2 both"),
        ({"is_valid": ["maybe", *["False"] * 15]}, "is_valid must be True"),
        ({"is_valid": [False, *[True] * 15]}, "may not mark the held-out"),
        ({"group_id": range(16)}, "Name it group"),
        ({"label": ["Cat", *ANIMALS[1:]]}, "labels 'Cat' and 'cat'"),
        *(({"label": [f"cat{between}dog", *ANIMALS[1:]]}, "several labels") for between in (" ", ",", ", ", ";", "|")),
    ],
)
def test_both_forms_have_the_same_refusals(write, columns, message):
    with pytest.raises(UserError, match=message):
        plan(images=write(**{"label": ANIMALS} | columns))


def test_a_last_file_without_a_column_of_labels_leaves_the_others_labelled():
    as_parquet("hub/train.parquet", names=["cat", "dog"], label=[0] * 8 + [1] * 8)
    as_parquet("hub/unlabelled.parquet")
    source = plan(images="hub").source
    assert (source.classes, source.pretraining_images + source.val_images) == (["cat", "dog"], 32)


def test_lists_of_labels_are_refused():
    with pytest.raises(UserError, match="several values in each 'labels'"):
        plan(images=as_parquet(labels=[["cat", "dog"]] * 16))


@pytest.mark.parametrize(
    "labels",
    [
        ["cloudy", *(" ".join(("primary", *tags)) for n in (1, 2, 3) for tags in combinations("abcd", n))],
        ["['cat']", "['dog']", "['cat', 'dog']"],
        ["cat;dog", "dog;owl"],
        ["16 0", "16", "0", "5"],
    ],
)
def test_combinations_are_found(labels):
    assert find_several(labels) in labels


@pytest.mark.parametrize(
    "labels",
    [
        ImageNetInfo().label_descriptions(),
        [name.partition(",")[0] for name in ImageNetInfo().label_descriptions()],
        ["hot dog", "dog", "not hot dog", ""],
        [
            f"{rank} of {suit}"
            for rank, suit in product(("ace", "king", "queen", "jack"), ("clubs", "hearts", "spades"))
        ],
        ["baseball", "bat", "baseball bat", *(f"thing{number}" for number in range(50))],
        ["Smith, Jane", "Smith, John", "10,000", "20,000"],
    ],
)
def test_names_of_several_words_are_single_classes(labels):
    assert find_several(set(labels)) is None


def test_missing_shards_are_named_unless_one_file_is_asked_for():
    for number in (0, 3):
        file = as_parquet(f"hub/train-0000{number}-of-00005.parquet", label=ANIMALS)
    with pytest.raises(UserError, match="shards train-00001-of-00005, train-00002-of-00005, train-00004-of-00005,"):
        plan(images="hub")
    assert "only one of its split's 5 shards" in " ".join(plan(images=file).source.notes)


def test_a_column_cannot_bring_a_test_files_images_into_training():
    for split in ("train", "test"):
        as_parquet(f"hub/{split}.parquet", label=ANIMALS, split=SPLITS)
    with pytest.raises(UserError, match="split test have rows whose column says train"):
        plan(images="hub")


def test_two_classes_of_one_name_stay_apart():
    images = as_parquet(names=["crane", "NA", "crane"], label=[0, 1, 2, 2] * 4)
    assert plan(images=images).source.classes == ["NA", "crane", "crane2"]


def test_only_what_is_now_read_otherwise_gets_a_new_key():
    def unpacked(**columns):
        return set(plan(images=as_parquet(**{"label": ANIMALS} | columns)).index.needs["source"].settings)

    assert unpacked() == unpacked(width=range(16)) == {"files", "split_folders"}
    for columns in ({"split": SPLITS}, {"group": range(16)}, {"names": ["a", "a"], "label": [0, 1] * 8}):
        assert "reading" in unpacked(**columns)


@pytest.mark.parametrize(
    ("options", "is_new"),
    [
        ({"label": ANIMALS}, False),
        ({"label": ANIMALS, "file_name": "n01440764_{}_n01440764.JPEG"}, True),
        ({"label": [0, 1] * 8, "names": ["tench, Tinca tinca", "goldfish, Carassius auratus"]}, True),
    ],
)
def test_hugging_faces_names_renew_scores_but_not_packs(options, is_new):
    images = plan(images=as_parquet(**options))
    data = DataJobs(images.source, to_settings({}), [], {}, {})
    scoring = plan_result(Network("model", Job("import_model", "model", {}), data.settings, data, {}), "knn")
    assert ("imagenet_names" in scoring.settings) == is_new
    assert "imagenet_names" not in str([images.train.settings, held_out(images).settings])
