"""`spcl clean` removes what nothing rests on, and more only when told to by name."""

import re
import shutil
from pathlib import Path

import pytest
from miniatures import write_photos
from studies import SMALL, run_here, spcl, start_run

from spcl.digests import digest
from spcl.errors import UserError
from spcl.files import read_csv, read_json, write_csv, write_json
from spcl.store import execute
from spcl.training import segment

BASE = (*SMALL, "images=photos", "methods=moco", "epochs=2", "evaluations=knn")
STUDY = Path("results/quick")
CELL = STUDY / "cells/photos/moco/e2/seed0"


@pytest.fixture(autouse=True)
def study(working_folder):
    write_photos(Path("photos"))
    run_here(*BASE)


def entries(stage="*"):
    return {path.relative_to("store").as_posix() for path in Path("store").glob(f"{stage}/*/")}


def test_results_that_have_left_keep_their_training_until_they_are_named():
    first = entries("pretrain")
    run_here(*BASE, "lr=0.01")
    before = entries()
    assert "2 entries" in spcl("clean") and entries() == before
    assert "0.00 hours of training, deleted" in spcl("clean", "--delete")
    assert {name.split("/")[0] for name in before - entries()} == {"extract_features", "evaluate_knn"}

    (snapshot,) = (STUDY / "previous").iterdir()
    assert f"would delete the results in {snapshot.resolve()}" in spcl("clean", snapshot) and snapshot.exists()
    spcl("clean", STUDY / "previous", "--delete")
    assert not snapshot.exists() and len(entries("pretrain")) == 2 and not first & entries()
    assert not run_here(*BASE, "lr=0.01", "study=again")


def test_the_hours_are_each_segments_own():
    for file in Path("store").glob("pretrain/*/result.csv"):  # of one epoch, and of that one with a second
        write_csv(file, [row | {"seconds": 3600 * int(row["epoch"])} for row in read_csv(file)])
    entry = read_json(CELL / "training.json")["provenance"]["entry"]
    assert "with 3.00 hours of training" in spcl("clean", STUDY)
    assert "with 2.00 hours of training, deleted" in spcl("clean", entry, "--delete")
    assert entry not in entries() and (CELL / "training.json").exists()


def test_unfinished_training_counts_too(monkeypatch):
    def stop(trainer, end):
        trainer.log[-1]["seconds"] = 1800
        trainer.save(next(Path("store").glob("pretrain/*.partial")) / "state.safetensors")
        raise UserError("stopped")

    monkeypatch.setattr(segment, "_log_epoch", stop)
    with pytest.raises(UserError, match="stopped"):
        run_here(*BASE, "seeds=1")
    run_here(*BASE)
    assert "photos.moco.e2.seed1.0to1 unfinished  (0.50 hours of training)" in spcl("clean")


@pytest.mark.parametrize("replaced", [False, True])
def test_a_study_that_was_moved_keeps_its_work_until_it_is_named(replaced):
    before, training = entries(), entries("pretrain")
    STUDY.rename("archive")
    if replaced:
        run_here(*BASE, "lr=0.01")
    assert "has been moved or deleted" in spcl("clean", "--delete") and before <= entries()
    name = STUDY
    if replaced:
        with pytest.raises(UserError, match="More than one study has been at"):
            spcl("clean", STUDY, "--delete")
        name = re.search(r"until you name (.*) to spcl clean", spcl("clean"))[1]
    spcl("clean", name, "--delete")
    assert not training & entries() and "moved or deleted" not in spcl("clean")
    assert len(entries("pretrain")) == 2 * replaced


def test_a_copy_does_not_stand_in_for_a_study_that_was_moved():
    shutil.copytree(STUDY, "results/backup")
    run_here(*BASE, "seeds=1")
    STUDY.rename("archive")
    assert "0 entries" in spcl("clean")


@pytest.mark.parametrize("place", ["results/quick/previous/baseline", "archive"])
def test_earlier_results_that_were_renamed_or_moved_keep_their_training(place):
    run_here(*BASE, "lr=0.01")
    training = entries("pretrain")
    next(STUDY.glob("previous/*")).rename(place)
    spcl("clean", "--delete")
    assert entries("pretrain") == training


def test_a_renamed_study_is_known_again():
    STUDY.rename("results/renamed")
    assert spcl("clean").splitlines()[:-1] == [f"keeping the work of {Path('results/renamed').resolve()}"]
    assert not run_here(targets=["results/renamed/cells/photos/moco/e2/seed0/knn.json"])


def test_a_moved_study_that_listed_no_entries_keeps_all_training():
    training = entries("pretrain")
    shutil.rmtree("store/studies")
    write_json(Path(f"store/studies/{digest(str(STUDY.resolve()))}.json"), str(STUDY.resolve()))
    STUDY.rename("archive")
    assert "keeping all training" in spcl("clean", "--delete") and entries() == training
    spcl("clean", STUDY, "--delete")
    spcl("clean", "--delete")
    assert not entries()


def test_a_study_in_another_working_folder_is_known(monkeypatch):
    Path("elsewhere").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("elsewhere")
        run_here(*BASE, "images=../photos", "store=../store", "lr=0.5")
    assert "0 entries" in spcl("clean")


def test_a_running_comparison_keeps_all_its_work_and_a_finished_one_its_training(monkeypatch):
    make_entry, printed = execute.make_entry, []

    def clean_after_each_job(*given):
        make_entry(*given)
        printed.append(spcl("clean", "--delete"))

    monkeypatch.setattr(execute, "make_entry", clean_after_each_job)
    spcl("evaluate", CELL, "evaluations=knn", "image_size=20", "--out", "out")
    assert len(printed) > 3 and all("0 entries" in each for each in printed)
    training = entries("pretrain")
    spcl("clean", STUDY, "--delete")
    shutil.rmtree("results")
    spcl("clean", STUDY, "--delete")
    spcl("clean", "--delete")
    assert entries("pretrain") == training and not entries("evaluate_knn")
    spcl("clean", "out", "--delete")
    assert not entries() and Path("out/metrics.csv").exists()


def test_work_in_use_stays_even_when_it_is_named():
    before, run = entries(), start_run(*BASE)
    assert "which is in use" in spcl("clean", STUDY, min(before), "--delete") and entries() == before
    run.close()


def test_an_unknown_name_removes_nothing():
    with pytest.raises(UserError, match=r"Did you mean .*results/quick"):
        spcl("clean", "results/quik", "--delete")
