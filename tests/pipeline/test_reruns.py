"""A study over several runs: what it keeps, what it drops, and what it never does twice."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
import tiny
import torch
from miniatures import picture, save, write_imagenet, write_photos
from studies import SMALL, read_rows, run_here, spcl, start_run

from spcl.errors import UserError
from spcl.files import read_json
from spcl.models.checkpoints import load_checkpoint, under
from spcl.packs.packed import read_pack
from spcl.runner.study_state import saved_plan
from spcl.scripts.__main__ import run_spec
from spcl.store.entries import STATE, Entry
from spcl.training import segment

BASE = (*SMALL, "images=photos", "masks=masks", "methods=moco", "evaluations=linear,knn")
STUDY = Path("results/quick")
CELL = STUDY / "cells/photos/moco/e3/seed0"


@pytest.fixture(autouse=True)
def folders(working_folder):
    write_photos(Path("photos"), Path("masks"))


def cells():
    return sorted(
        path.parent.relative_to(STUDY / "cells").as_posix() for path in STUDY.glob("cells/*/*/*/*/linear.json")
    )


def test_a_shared_run_equals_a_straight_one_bit_for_bit():
    assert run_here(*BASE, "methods=moco,spcl,spcl+pcl", "epochs=4")["pretrain"] == 6
    plan = saved_plan("quick")
    planner = plan.datasets["photos"]
    data = {
        name: read_pack(plan.store / job.stage / job.key)
        for name, job in (("images", planner.train), ("masks", planner.masks))
    }
    straight = tiny.trainer(data, budget=4, **vars(planner.settings))
    tiny.train(straight, "moco", "spcl", "pcl", "pcl")
    entry = plan.store / read_json(STUDY / "cells/photos/spcl+pcl/e4/seed0/training.json")["provenance"]["entry"]
    shared = under("learner.", load_checkpoint(entry / STATE)[0])
    torch.testing.assert_close(shared, straight.learner.state_dict(), rtol=0, atol=0)
    assert sorted(path.name for path in (entry / "assignments").iterdir()) == [f"epoch{n}.npz" for n in (2, 3, 4)]


def test_a_new_seed_or_method_runs_only_its_own_work():
    run_here(*BASE)
    assert not run_here(*BASE)
    assert run_here(*BASE, "seeds=0,1") == {
        "pretrain": 3,
        "extract_features": 1,
        "evaluate_linear": 1,
        "evaluate_knn": 1,
    }
    assert run_here(*BASE, "methods=moco+spcl")["pretrain"] == 1
    assert cells() == ["photos/moco+spcl/e3/seed0", "photos/moco/e3/seed0", "photos/moco/e3/seed1"]


def test_cells_of_another_recipe_leave_with_their_tables_and_come_back_from_the_store():
    run_here(*BASE, "methods=random,moco", "seeds=0,1", report=True)
    first = (STUDY / "metrics.csv").read_text()
    run_here(*BASE, "lr=0.01", targets=[str(CELL / "linear.json")])
    assert cells() == ["photos/moco/e3/seed0", "photos/random/e3/seed0", "photos/random/e3/seed1"]
    assert read_json(CELL / "linear.json")["provenance"]["settings"]["lr"] == 0.01
    shown = {(row["seed"], row["evaluation"]) for row in read_rows(STUDY / "metrics.csv") if row["method"] == "moco"}
    assert ("0", "linear") in shown and not shown & {("0", "knn"), ("1", "linear"), ("1", "knn")}
    assert [file.read_text() for file in STUDY.glob("previous/*/metrics.csv")] == [first]
    assert not (CELL / "knn.json").exists()
    assert run_here(*BASE, "methods=random,moco", "seeds=0,1", report=True) == {"write_report": 1}
    assert (STUDY / "metrics.csv").read_text() == first


def test_one_data_set_today_and_another_tomorrow_add_up():
    run_here(*BASE)
    write_photos(Path("others"), train=9)
    run_here(*BASE, "images=others", "masks=", report=True)
    assert {row["dataset"] for row in read_rows(STUDY / "metrics.csv")} == {"photos", "others"}
    (CELL / "knn.json").unlink()
    assert run_here(targets=[str(CELL / "knn.json")]) == {"evaluate_knn": 1}
    shutil.rmtree("photos")
    run_here(*BASE, "images=others", "masks=")
    assert cells() == ["others/moco/e3/seed0", "photos/moco/e3/seed0"]


def test_a_replaced_held_out_image_is_scored_again_without_training():
    run_here(*BASE)
    save(picture(2, (7, 7))[0], Path("photos/val/cat/0.png"))
    assert set(run_here(*BASE)) == {
        "index_images",
        "pack_views",
        "collect_samples",
        "extract_features",
        "evaluate_linear",
        "evaluate_knn",
    }


def test_force_scores_its_target_again_without_training():
    run_here(*BASE)
    assert run_here(targets=[str(CELL / "knn.json")], forced=[str(CELL / "knn.json")]) == {"evaluate_knn": 1}
    assert not run_here(*BASE)


def test_finished_results_outlive_their_store():
    run_here(*BASE)
    shutil.rmtree("store")
    assert run_here(*BASE, report=True) == {"write_report": 1}


def test_retraining_that_gives_other_weights_replaces_their_scores_and_tables(monkeypatch):
    run_here(*BASE, "methods=moco,moco+moco,pcl", report=True)
    twin = STUDY / "cells/photos/moco+moco/e3/seed0/knn.json"  # of the very same weights
    before = read_json(twin)["provenance"]["input_stamps"]
    run_here(*BASE, report=True)
    trainer = segment.Trainer  # as on a GPU, where the same seed does not give the same weights
    monkeypatch.setattr(segment, "Trainer", lambda settings, seed, *rest: trainer(settings, seed + 1, *rest))
    assert run_here(targets=[str(CELL / "linear.json")], retrain=[str(CELL)]) == {
        "pretrain": 3,
        "extract_features": 1,
        "evaluate_linear": 1,
    }
    shown = {row["evaluation"] for row in read_rows(STUDY / "metrics.csv") if row["method"] == "moco"}
    assert "linear" in shown and "knn" not in shown
    assert run_here(*BASE) == {"evaluate_knn": 1}
    assert read_json(twin)["provenance"]["input_stamps"] != before
    assert len(cells()) == 3


def test_no_score_is_made_from_the_features_of_weights_that_another_study_has_replaced(monkeypatch):
    run_here(*BASE)
    waiting, other = start_run(*BASE, "study=two", "knn_neighbours=3"), (*BASE, "study=two", "knn_neighbours=3")
    trainer = segment.Trainer
    monkeypatch.setattr(segment, "Trainer", lambda settings, seed, *rest: trainer(settings, seed + 1, *rest))
    run_here(targets=[str(CELL / "training.json")], retrain=[str(CELL)])
    (spec,) = [waiting.spec(job) for job in waiting.jobs.values() if job.stage == "evaluate_knn"]
    with pytest.raises(UserError, match="trained the network again"):
        run_spec(spec)
    waiting.close()
    assert run_here(*other) == {"extract_features": 1, "evaluate_linear": 1, "evaluate_knn": 1}


def test_forcing_does_not_resume_a_failed_attempt(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(segment, "_save_backbone", lambda *_: 1 / 0)  # after its state is saved
        run_here(*BASE)
    monkeypatch.setattr("spcl.training.trainer.learning_rate", lambda *_: 0.125)
    run_here(*BASE, forced=["pretrain"])
    assert {row["lr"] for row in read_rows(CELL / "training.csv")} == {"0.125"}


@pytest.mark.parametrize("again", [[], [str(CELL)]])
def test_retraining_that_was_stopped_continues(again, monkeypatch):
    run_here(*BASE)
    made, trainer = [], segment.Trainer
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(segment, "Trainer", lambda *given: made.append(1 / (2 - len(made))) or trainer(*given))
        run_here(targets=[str(CELL / "linear.json")], retrain=[str(CELL)])
    assert run_here(targets=[str(CELL / "linear.json")], retrain=again)["pretrain"] == 1
    assert not run_here(*BASE)


def test_a_table_never_outlives_a_result_that_was_deleted_and_made_otherwise():
    run_here(*BASE, "evaluations=linear", targets=[str(STUDY / "tables/accuracy.csv")])
    (CELL / "linear.json").unlink()
    run_here(*BASE, "evaluations=linear", "probe=sgd", targets=[str(CELL / "linear.json")])
    assert not (STUDY / "tables/accuracy.csv").exists()


def test_an_earlier_data_set_leaves_when_its_images_change_but_not_for_a_machines_setting():
    small = [pair for pair in BASE if not pair.startswith("batch_")]
    run_here(*small)
    write_photos(Path("others"), train=16)
    tomorrow = (*small, "images=others", "masks=", "methods=random")
    run_here(*tomorrow, "gpus=2")
    assert cells() == ["others/random/e3/seed0", "photos/moco/e3/seed0"]
    shutil.rmtree("photos/train/owl")
    shutil.rmtree("photos/val/owl")
    run_here(*tomorrow)
    assert cells() == ["others/random/e3/seed0"]


def test_a_study_remembers_its_imagenet_and_class_list():
    write_imagenet(Path("in"))
    base = (*SMALL, "preset=quick", "methods=random", "evaluations=linear", "shapes_per_class=4")
    run_here(*base, "datasets=imagenet100", "imagenet=in", "imagenet_classes=in/classes.txt")
    assert not run_here(*base, "datasets=imagenet100", "imagenet_classes=in/classes.txt")
    run_here(*base, "datasets=shapes")
    assert run_here(targets=[str(STUDY / "cells/imagenet100/random/e3/seed0/knn.json")]) == {"evaluate_knn": 1}
    assert cells() == ["imagenet100/random/e3/seed0", "shapes/random/e3/seed0"]


def test_unlabelled_images_are_pretrained_and_not_scored():
    assert set(run_here(*BASE, "images=photos/train/cat", "masks=", "batch_size=4", report=True)) >= {
        "pretrain",
        "write_report",
    }
    assert read_rows(STUDY / "metrics.csv") == []
    assert "every score is skipped" in (STUDY / "report.html").read_text()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("cells/fotos/moco/e3/seed0/linear.json", "Did you mean 'photos'"),
        ("cells/photos/mocco/e3/seed0/linear.json", "Did you mean 'moco'"),
        ("cells/photos/moco/e3/seed0/liner.json", "Did you mean 'linear'"),
        ("cells/photos/moco/e3/seed0/ami.json", "training run with prototypes"),
        ("tables/table4.tex", "need preset=paper"),
    ],
)
def test_a_target_that_cannot_be_made_says_why(target, message):
    with pytest.raises(UserError, match=message):
        run_here(*BASE, targets=[str(STUDY / target)])


def test_impossible_settings_and_bad_files_are_one_message_before_training():
    Path("photos/train/cat/0.png").write_bytes(b"not an image")
    Path("masks/train/dog/1.png").unlink()
    with pytest.raises(UserError) as caught:
        run_here(*BASE, "methods=moco,spcl", "clusters=500")
    assert all(part in str(caught.value) for part in ("train/cat/0.png", "train/dog/1.png", "clusters=500"))
    assert not Path("store/pretrain").exists()


def test_a_partly_finished_study_has_a_status_and_a_report_with_gaps(monkeypatch):
    run_here(
        *BASE, "methods=moco,pcl,spcl", targets=[str(CELL / f"{name}.json") for name in ("training", "linear", "knn")]
    )
    plan = saved_plan("quick")
    with closing(start_run(targets=[str(STUDY / "cells/photos/pcl/e3/seed0/linear.json")])) as run:
        first = next(iter(run.jobs.values()))
        with monkeypatch.context() as patch, pytest.raises(RuntimeError):
            patch.setattr(segment, "Trainer", lambda *_: (_ for _ in ()).throw(RuntimeError))
            run_spec(run.spec(first), log_file=Path("pretrain.log"))
    lines = spcl("status").splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["done", "failed", "waiting"]
    assert lines[1].endswith(".log")
    masks = plan.datasets["photos"].masks
    with Entry(plan.store, masks.stage, masks.key).lock():
        assert spcl("status", "quick").splitlines()[2].startswith("running")

    spcl("report")
    assert "This study is unfinished" in (STUDY / "report.html").read_text()
    assert [row["Linear top-1 seeds"] for row in read_rows(STUDY / "tables/accuracy.csv")] == ["1", "0", "0"]
    assert run_here(*BASE, "methods=moco,pcl,spcl", report=True)["write_report"] == 1
    assert "unfinished" not in (STUDY / "report.html").read_text()
