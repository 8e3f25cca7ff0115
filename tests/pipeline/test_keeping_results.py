"""No slip and no setting destroys a finished result, or a file of the user's."""

import os
import shutil
from pathlib import Path
from unittest.mock import ANY

import pytest
import torch
from miniatures import picture, save, write_photos
from safetensors.torch import load_file
from studies import SMALL, command, files_in, read_rows, run_here, spcl

from spcl.api import load_encoder
from spcl.config.keys import parse_pairs
from spcl.errors import UserError
from spcl.files import read_json
from spcl.runner.targets import choose_request
from spcl.training import segment

RECIPE = (*SMALL, "methods=moco", "epochs=1", "evaluations=linear,knn")
BASE = (*RECIPE, "images=photos")
STUDY = Path("results/quick")
CELL = STUDY / "cells/photos/moco/e1/seed0"
KNN = str(CELL / "knn.json")
UNTRAINED = (*BASE, "methods=random", "evaluations=knn")  # its report has no figure, and is quick to write
UNTRAINED_CELL = STUDY / "cells/photos/random/e1/seed0"


@pytest.fixture(autouse=True)
def folders(working_folder):
    write_photos(Path("photos"), Path("masks"))


def shown():
    """All that a user sees in the study's folder, but its logs."""
    return files_in(STUDY, leaving_out=(".jobs", "logs", "tensorboard", "previous"))


def datasets():
    return {name: each["source"]["folder"] for name, each in read_json(STUDY / "study.json")["datasets"].items()}


def test_results_leave_whole_with_their_settings_and_report():
    run_here(*BASE, report=True)
    before = shown()
    run_here(*BASE, "lr=0.01", report=True)
    (snapshot,) = (STUDY / "previous").iterdir()
    assert files_in(snapshot) == {name: data for name, data in before.items() if not name.startswith("data/")}
    assert read_json(CELL / "knn.json")["provenance"]["settings"]["lr"] == 0.01
    assert load_encoder(snapshot / CELL.relative_to(STUDY)).image_size == 16


def test_results_come_back_from_previous_when_the_store_has_lost_them():
    run_here(*BASE)
    before = files_in(CELL)
    run_here(*BASE, "lr=0.01")
    shutil.rmtree("store")
    assert "pretrain" not in run_here(*BASE, report=True)
    assert files_in(CELL) == before
    assert [row["metric"] for row in read_rows(STUDY / "metrics.csv")].count("top1") == 2


@pytest.mark.parametrize(
    "targets", [[], [str(UNTRAINED_CELL / "training.json")]], ids=["the study", "a finished result"]
)
@pytest.mark.parametrize("slip", ["val/cat/empty.jpg", "train/cat/empty.jpg"])
def test_nothing_leaves_until_the_inputs_have_passed_their_checks(slip, targets):
    run_here(*UNTRAINED, report=True)
    shutil.rmtree("store")
    before = shown()
    Path("photos", slip).touch()
    with pytest.raises(UserError, match="empty file"):
        run_here(*UNTRAINED, targets=targets)
    assert shown() == before and not (STUDY / "previous").exists()
    Path("photos", slip).unlink()
    assert not run_here(*UNTRAINED, report=True)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("clusters=500 methods=pcl", "clusters=500 needs 500"),
        ("smoothgrad_images=nothing.png", "not a held-out image"),
        ("styles=art", "Cannot read"),
        ("masks=masks evaluations=linear,cues", "Images with no mask"),
    ],
)
def test_any_bad_input_stops_a_new_recipe_before_results_leave(slip, message):
    run_here(*UNTRAINED, report=True)
    before = shown()
    Path("art").mkdir()
    Path("art/empty.png").touch()
    Path("masks/val/cat/0.png").unlink()
    with pytest.raises(UserError, match=message):
        run_here(*UNTRAINED, "knn_neighbours=1", *slip.split())
    assert shown() == before


def test_snakemake_deletes_nothing_when_checks_fail_or_a_job_is_forced():
    run_here(*UNTRAINED, report=True)
    before = shown()
    Path("photos/train/cat/empty.jpg").touch()
    failed = command("spcl", "run", *UNTRAINED, "--keep-going", check=False)
    assert failed.returncode and "results/quick is as it was" in failed.stdout and shown() == before

    Path("photos/train/cat/empty.jpg").unlink()
    shutil.rmtree("store")
    (STUDY / "metrics.csv").write_text("mine")
    assert command(
        "spcl", "run", STUDY / "report.html", UNTRAINED_CELL / "training.json", "--force", check=False
    ).returncode
    assert shown() == before | {"metrics.csv": b"mine", "study.json": ANY}

    (STUDY / "metrics.csv").unlink()
    command("spcl", "run", *UNTRAINED, "knn_neighbours=1")
    (snapshot,) = (STUDY / "previous").iterdir()
    assert (snapshot / "cells/photos/random/e1/seed0/knn.csv").read_bytes() == before[
        "cells/photos/random/e1/seed0/knn.csv"
    ]
    assert read_json(UNTRAINED_CELL / "knn.json")["provenance"]["settings"]["knn_neighbours"] == 1
    assert (STUDY / "metrics.csv").exists()


@pytest.mark.parametrize("purged", [False, True])
def test_a_result_that_is_made_again_keeps_its_earlier_self(purged):
    run_here(*BASE)
    before = files_in(CELL)
    if purged:
        shutil.rmtree("store")
    assert run_here(targets=[KNN, str(CELL / "training.json")], retrain=[str(CELL)])["pretrain"] == 1
    (snapshot,) = (STUDY / "previous").iterdir()
    assert files_in(snapshot / CELL.relative_to(STUDY)) == before
    run_here(*BASE)
    assert (CELL / "linear.csv").read_bytes() == before["linear.csv"]


def test_retraining_is_not_repeated_when_the_store_is_emptied_again():
    run_here(*BASE)
    shutil.rmtree("store")
    run_here(*BASE, retrain=[str(CELL)])
    shutil.rmtree("store")
    assert not run_here(*BASE)


def test_a_folder_that_is_gone_does_not_hold_up_another():
    run_here(*BASE)
    write_photos(Path("cars"), train=9)
    run_here(*RECIPE, "images=cars")
    before = files_in(CELL)
    for folder in ("photos", "store"):
        shutil.rmtree(folder)
    save(picture(0, (9, 9))[0], Path("cars/val/cat/new.png"))
    assert run_here(*RECIPE, "images=cars")["evaluate_knn"] == 1 and files_in(CELL) == before


@pytest.fixture
def other_weights(monkeypatch):
    """As on a GPU, where the same seed does not give the same weights."""
    trainer = segment.Trainer
    return lambda: monkeypatch.setattr(segment, "Trainer", lambda keys, seed, *rest: trainer(keys, seed + 1, *rest))


def test_a_cell_never_mixes_the_scores_of_two_trainings(other_weights):
    run_here(*BASE)
    shutil.rmtree("store")
    other_weights()
    run_here("knn_neighbours=3", targets=[KNN])
    assert sorted(files_in(CELL)) == ["knn.csv", "knn.json"]
    assert run_here(*BASE, "knn_neighbours=3")["evaluate_linear"] == 1


def test_the_weights_behind_earlier_results_outlive_retraining(other_weights):
    run_here(*BASE)
    spcl("export", CELL, "before.safetensors")
    other_weights()
    run_here(targets=[KNN, str(CELL / "training.json")], retrain=[str(CELL)])
    spcl("clean", "--delete")
    spcl("export", next(STUDY.glob("previous/*")) / CELL.relative_to(STUDY), "earlier.safetensors")
    before, earlier, now = load_file("before.safetensors"), load_file("earlier.safetensors"), load_encoder(CELL)
    assert all(torch.equal(before[name], earlier[name]) for name in before)
    assert not all(torch.equal(before[name], each) for name, each in now.backbone.state_dict().items())


def test_all_that_left_comes_back_with_its_settings_or_its_images():
    run_here(*BASE)
    run_here(*BASE, "seeds=1")
    before = files_in(STUDY / "cells")
    run_here("lr=0.01", targets=[KNN])
    run_here("lr=", targets=[KNN])
    assert not run_here("study=quick") and files_in(STUDY / "cells") == before

    write_photos(Path("cars"), train=9)
    Path("photos/train/cat/empty.jpg").touch()
    run_here(*RECIPE, "images=cars", "methods=random")
    Path("photos/train/cat/empty.jpg").unlink()
    assert not run_here("study=quick") and before.items() <= files_in(STUDY / "cells").items()


@pytest.mark.parametrize("pair", ["threads=2", "device=cpu", "gpus=0", "compile=false", "store=other", "study=quick"])
def test_the_machines_keys_choose_no_recipe(pair):
    run_here(*BASE, "lr=0.01", "seeds=0,1", "device=auto")
    before = files_in(STUDY / "cells")
    assert not run_here(pair, targets=[KNN])
    assert not run_here(pair, "study=quick")
    assert files_in(STUDY / "cells") == before and not (STUDY / "previous").exists()
    assert choose_request({}, [KNN]).settings.pick("threads", "device") == {"device": "auto", "threads": 1}


def test_keys_beside_a_path_go_over_the_studys_own():
    run_here(*BASE, "masks=masks", "lr=0.01")
    write_photos(Path("others"))
    Path("config.yaml").write_text("threads: 3\nstore: moved\ntemperature: 0.9\n")

    def settings(*pairs):
        return choose_request(parse_pairs(pairs), [KNN]).settings

    found = settings("knn_neighbours=3")
    assert (found.lr, found.knn_neighbours, found.threads, found.temperature) == (0.01, 3, 3, 0.1)
    assert found.store.name == "moved"
    assert settings("lr=").lr == 0.06
    assert settings("images=others").masks is None
    Path("photos").rename("moved")
    assert settings("images=moved").masks == Path("masks").absolute()
    with pytest.raises(UserError, match="no study 'other' yet"):
        choose_request({"threads": "1", "temperature": ""}, ["results/other/report.html"])


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("birds/images", "cars/images", ["images", "cars-images"]),
        ("写真", "фото", ["images", "images-2"]),
        ("My Set", "my-set", ["my-set", "my-set-2"]),
    ],
)
def test_different_folders_are_different_data_sets(first, second, names):
    for number, folder in enumerate((first, second)):
        write_photos(Path("データ", folder), train=8 + number)
    for folder in (first, second):
        run_here(*RECIPE, "methods=random", f"images=データ/{folder}")
    assert datasets() == {
        name: str(Path("データ", f).absolute()) for name, f in zip(names, (first, second), strict=True)
    }
    assert not run_here(*RECIPE, "methods=random", f"images=データ/{first}") and not (STUDY / "previous").exists()


def test_a_folder_and_a_built_in_data_set_of_one_name_both_stay():
    Path("photos").rename("shapes")
    run_here(*RECIPE, "methods=random", "images=shapes")
    run_here(*RECIPE, "methods=random", "preset=quick", "datasets=shapes", "shapes_per_class=4")
    assert sorted(path.name for path in (STUDY / "cells").iterdir()) == ["shapes", "shapes-2"]


def test_a_moved_folder_is_the_same_data_set_and_so_is_an_edited_one():
    run_here(*BASE)
    Path("photos").rename("elsewhere")
    assert not run_here(*RECIPE, "images=elsewhere")
    save(picture(0, (9, 9))[0], Path("elsewhere/val/cat/new.png"))
    assert "pretrain" not in run_here(*RECIPE, "images=elsewhere")
    assert datasets() == {"photos": str(Path("elsewhere").absolute())}


@pytest.mark.parametrize(
    "name", ["metrics.csv", "report.html", "tables/accuracy.tex", "study.json", "cells/photos/moco/e1/seed0/knn.csv"]
)
def test_a_users_file_is_refused_before_any_work(name):
    (STUDY / name).parent.mkdir(parents=True)
    (STUDY / name).write_text("[1]")
    with pytest.raises(UserError, match=r"spcl did not write|not written by spcl"):
        run_here(*BASE, report=True)
    assert shown() == {name: b"[1]"} and not Path("store/pretrain").exists()


@pytest.mark.parametrize("name", ["metrics.csv", "tables/accuracy.tex"])
def test_a_file_that_a_user_has_edited_is_theirs(name):
    run_here(*UNTRAINED, report=True)
    (STUDY / name).write_text("edited")
    with pytest.raises(UserError, match=f"has {name}, which"):
        run_here(*UNTRAINED, "seeds=0,1", report=True)
    with pytest.raises(UserError, match=f"has {name}, which"):
        spcl("report")
    with pytest.raises(UserError, match=f"has {name}, which"):  # it would end by writing the report
        run_here("knn_neighbours=1", targets=[str(UNTRAINED_CELL / "knn.json")])
    assert not (STUDY / "previous").exists() and (STUDY / name).read_text() == "edited"


def test_a_study_that_was_copied_without_its_hidden_folder_goes_on():
    run_here(*UNTRAINED, report=True)
    shutil.rmtree(STUDY / ".jobs")
    (STUDY / "metrics.csv").write_text("perhaps edited")
    run_here("knn_neighbours=1", targets=[str(UNTRAINED_CELL / "knn.json")])
    assert read_rows(STUDY / "metrics.csv") and not run_here("study=quick", report=True)
    assert [path.read_text() for path in STUDY.glob("previous/*/metrics.csv")] == ["perhaps edited"]


def test_spcls_own_folders_among_the_images_are_no_classes(monkeypatch):
    monkeypatch.chdir(write_photos(Path("loose").absolute(), val=0))
    here = (*RECIPE, "images=.", "methods=random", "evaluations=knn,style")
    run_here(*here, report=True)
    run_here(*here, "gram_steps=3", "store=second-store")
    for out in ("answer", "."):
        spcl("evaluate", "results/quick/cells/loose/random/e1/seed0", "evaluations=style", "--out", out)
    assert all(list(Path(place).rglob("*.png")) for place in ("store", "results/quick/previous", "answer", "figures"))
    assert not run_here(*here, "gram_steps=3", "store=second-store")
    source = read_json(STUDY / "study.json")["datasets"]["loose"]["source"]
    assert (source["classes"], source["notes"]) == (["cat", "dog", "owl"], [])


def test_names_that_are_not_utf8_reach_the_report_as_text(caplog):
    caplog.set_level("ERROR", "spcl")  # pytest-xdist cannot pass on a log that has such a name
    odd = os.fsdecode(b"caf\xe9")
    write_photos(Path(odd), Path("odd-masks"), classes=(odd, "dog"))
    for split in ("train", "val"):
        for root, source in ((odd, f"{odd}/train/dog/0.png"), ("odd-masks", "odd-masks/train/dog/0.png")):
            shutil.copy(source, f"{root}/{split}/dog/{odd}.png")
    Path(odd, "train/dog", f"{odd}.jpg").touch()
    pairs = (f"images={odd}", "masks=odd-masks", "skip_unreadable=true", "methods=spcl", "epochs=2")
    run_here(*RECIPE, *pairs, "evaluations=linear,smoothgrad,cues,prototypes", report=True)
    assert r"train/dog/caf\udce9.jpg" in (STUDY / "report.html").read_text()
    cell = STUDY / "cells/caf/spcl/e2/seed0"
    assert r"val/dog/caf\udce9.png" in {row["path"] for row in read_rows(cell / "linear.csv")}
    spcl("evaluate", cell, "evaluations=knn", "--out", f"{odd}-out")
    assert r"caf\udce9" in Path(f"{odd}-out/report.html").read_text()


def test_a_class_with_no_held_out_image_is_in_the_report():
    shutil.rmtree("photos/val/owl")
    run_here(*UNTRAINED, report=True)
    assert "No held-out image is of owl" in (STUDY / "report.html").read_text()
    assert "No held-out image is of owl" in spcl("evaluate", UNTRAINED_CELL, "evaluations=knn", "--out", "out")
    assert "no score covers them" in Path("out/report.html").read_text()


def test_a_comparison_keeps_the_one_that_it_replaces_and_a_users_edits():
    run_here(*BASE)
    evaluate = ("evaluate", CELL, "evaluations=knn", "--out", "out")
    spcl(*evaluate)
    spcl(*evaluate)
    before = files_in(Path("out"), leaving_out=(".spcl-evaluate",))
    assert not Path("out/previous").exists()
    spcl(*evaluate, "knn_neighbours=1")
    assert [files_in(snapshot) for snapshot in Path("out/previous").iterdir()] == [before]
    Path("out/tables/accuracy.tex").write_text("edited")
    with pytest.raises(UserError, match=r"has tables/accuracy\.tex, which"):
        spcl(*evaluate)
    assert Path("out/tables/accuracy.tex").read_text() == "edited"
