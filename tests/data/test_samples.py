"""Samples of a data set, and the compressed packs of what is scored."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from miniatures import write_photos
from studies import SMALL, read_rows, run_here

from spcl.config.keys import to_settings
from spcl.errors import UserError
from spcl.jobs.sample import Sample
from spcl.packs.packed import Manifest, as_png, read_pack, write_compressed_pack
from spcl.scripts.pack_views import take_sample


@pytest.mark.parametrize(
    ("sample", "train", "val", "classes", "expected"),
    [
        ("2000", 9469, 3925, 10, Sample(2000, 2000, 1000, 400)),
        ("2000", 90_000, 1500, 100, Sample(None, 10_000, 1000, 400)),
        ("2000", 800, 200, 5, Sample()),
        ("All", 9469, 3925, 10, Sample()),
    ],
)
def test_only_what_is_larger_than_the_sample_is_cut(sample, train, val, classes, expected):
    source = SimpleNamespace(labelled=True, pretraining_images=train, val_images=val, classes=range(classes))
    assert Sample.of(source, to_settings({"sample": sample})) == expected


def test_a_sample_says_what_each_score_rests_on():
    source = SimpleNamespace(labelled=True, pretraining_images=1500, val_images=1500, classes=range(5))
    assert Sample.of(source, to_settings({"sample": 2000, "cue_images": 200})).description == (
        "scored on a fixed sample (all held-out images for accuracy, 1,000 for any styles, "
        "200 for any cue conflicts and 200 for other cues)"
    )


@pytest.mark.parametrize("typed", ["0.5", "2,000", "-1", "none"])
def test_a_sample_is_a_count_or_all(typed):
    with pytest.raises(UserError, match="as in 2000"):
        to_settings({"sample": typed})


def test_a_rare_class_is_not_lost_from_the_probes_images():
    records = [SimpleNamespace(label=label) for label in (0, 0, 0, 0, 0, 1, 0, 1, 1)]
    assert [each.label for each in take_sample(records, 3, 2)] == [0, 0, 0, 1, 1]


def test_a_compressed_pack_reads_as_its_array_does(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 3, 8, 8), np.uint8)
    manifest = Manifest(["a"], list("abcde"), np.zeros(5, int), np.full((5, 2), 8))
    write_compressed_pack(tmp_path, manifest, 8, (as_png(each.transpose(1, 2, 0)) for each in pixels))
    for index in (3, -1, slice(1, 4), np.array([4, 0]), (2, 1), (slice(None), 0, 0, 0), np.array([], int)):
        np.testing.assert_array_equal(read_pack(tmp_path).pixels[index], pixels[index], strict=True)


def test_a_sample_keeps_every_conflict_and_the_first_images_other_cues(working_folder, monkeypatch):
    monkeypatch.setattr("spcl.jobs.sample.LEAST_PROFILED", 5)
    write_photos(Path("photos"), Path("masks"), val=4)
    keys = (*SMALL, "images=photos", "masks=masks", "methods=random", "evaluations=cues")
    run_here(*keys, "study=whole")
    run_here(*keys, "study=part", "sample=24", report=True)
    whole, part = (read_rows(f"results/{name}/cells/photos/random/e3/seed0/cues.csv") for name in ("whole", "part"))
    conflicts = [row for row in whole if row["cue"] == "conflict"]
    first = [row["path"] for row in conflicts[:5]]
    assert len(conflicts) > 5 and part == [row for row in whole if row["cue"] == "conflict" or row["path"] in first]
    assert read_rows("results/part/tables/cues.csv")[0]["For other cues"] == "5"
