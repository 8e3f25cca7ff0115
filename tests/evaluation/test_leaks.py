"""A held-out image that is also a training image."""

import shutil
from pathlib import Path

import pytest
from miniatures import write_photos
from studies import SMALL, notes_of, read_rows, run_here

from spcl.errors import UserError
from spcl.evaluations.measures import accuracies
from spcl.scoring.leaks import Leaks
from spcl.scoring.scores import Scores

pytestmark = pytest.mark.usefixtures("working_folder")
KEYS = (*SMALL, "images=photos", "methods=random", "evaluations=knn", "knn_neighbours=1")


def test_a_leaked_score_is_flagged_and_given_without_the_leak():
    rows = [{"path": path, "rank": rank} for path, rank in zip("abcd", (1, 1, 1, 2), strict=True)]
    scores = Leaks({"a", "b"}, ["why"]).score(rows, lambda some: Scores.of(accuracies(some, [1])))
    assert scores == Scores({"top1": 75, "unleaked_top1": 50}, {"why": ["top1"]}, {"why": {"top1": (2, 4)}})
    assert Leaks({"e"}, ["why"]).score(rows, lambda some: Scores.of(accuracies(some, [1]))) == Scores({"top1": 75})


def test_a_few_copies_mark_a_studys_scores_in_every_form_and_on_every_run():
    write_photos(Path("photos"))
    shutil.copy("photos/train/cat/0.png", "photos/val/cat/again.png")
    run_here(*KEYS, report=True)
    top1, unleaked, *_ = read_rows("results/quick/metrics.csv")
    assert top1["flag"].startswith("1 held-out images have a copy among the training images")
    assert 10 * float(top1["value"]) - 100 == pytest.approx(9 * float(unleaked["value"]), abs=1e-3)
    for name in ("tables/accuracy.md", "report.html"):
        text = Path("results/quick", name).read_text()
        assert f"{float(top1['value']):.1f}‡ " in text and f"({float(unleaked['value']):.1f} " in text
    assert not run_here(*KEYS) and any("1 held-out images are copies" in note for note in notes_of(*KEYS))


def test_held_out_images_that_repeat_the_training_images_are_refused():
    shutil.copytree(write_photos(Path("photos/train"), val=0), "photos/val")
    with pytest.raises(UserError, match="24 of the 24 held-out images are copies"):
        run_here(*KEYS)
