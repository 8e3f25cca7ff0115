"""A rerun keeps what it replaces, says where, and ends with the report up to date."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import tiny
import torch
from miniatures import write_photos
from safetensors.torch import load_file
from studies import SMALL, command, files_in, read_rows, rules_run, run_here, snakemake, spcl

from spcl.commands.evaluate.output import replacing_report
from spcl.errors import UserError
from spcl.files import read_json

QUICK = (
    "images=photos",
    "image_size=32",
    "epochs=1",
    "blend=1",
    "gram_features=untrained",
    "silhouettes=grabcut",
    "device=cpu",
    "threads=1",
)
STUDY = Path("results/quick")
CELL = STUDY / "cells/photos/random/e1/seed0"
RECIPE = (*SMALL, "images=photos", "methods=random", "epochs=1", "evaluations=linear,knn")


@pytest.fixture(scope="module")
def tuned_once(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("tuned")):
        write_photos(Path("photos"), classes=["any"], train=20, val=0)
        torch.save(tiny.classifier(classes=1).state_dict(), "best.pt")
        spcl("finetune", "best.pt", *QUICK, "--out", "tuned")
    return folder


def test_a_model_that_differs_only_in_its_head_is_kept(tuned_once, monkeypatch):
    monkeypatch.chdir(tuned_once)
    out = shutil.copytree("tuned", Path("again"))
    first = load_file(out / "model.safetensors")
    assert "previous" not in spcl("finetune", "best.pt", *QUICK, "--out", out) and not (out / "previous").exists()
    weights = torch.load("best.pt")
    torch.save(weights | {"fc.weight": -weights["fc.weight"]}, "best.pt")
    printed = spcl("finetune", "best.pt", *QUICK, "--out", out)
    (snapshot,) = out.glob("previous/*")
    assert load_file(snapshot / "model.safetensors")["fc.weight"].equal(first["fc.weight"])
    assert load_file(out / "model.safetensors")["fc.weight"].equal(-first["fc.weight"])
    assert f"moved to {snapshot.absolute()}" in printed


def test_the_order_of_a_models_metadata_is_no_difference(tmp_path):
    for metadata, snapshots in (('"a":"1","b":"2"', 0), ('"b":"2","a":"1"', 0), ('"b":"2","a":"3"', 1)):
        header = f'{{"__metadata__":{{{metadata}}}}}'.encode()
        with replacing_report(tmp_path) as draft:
            draft.mkdir()
            (draft / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
        assert len(list(tmp_path.glob("previous/*"))) == snapshots


def test_an_input_that_the_run_would_replace_is_refused(tuned_once, monkeypatch):
    monkeypatch.chdir(tuned_once)
    Path("link.safetensors").symlink_to("tuned/model.safetensors")
    Path("linked").mkdir()
    Path("linked/any").symlink_to("../tuned/figures")
    before = files_in(Path("tuned"))
    for words in (
        ("tuned/model.safetensors", *QUICK),
        ("link.safetensors", *QUICK),
        ("best.pt", *QUICK, "images=tuned/figures"),
        ("best.pt", *QUICK, "masks=linked"),
        ("best.pt", *QUICK, "test=photos,tuned/figures"),
    ):
        with pytest.raises(UserError, match="is an input of this run"):
            spcl("finetune", *words, "--out", "tuned")
    assert files_in(Path("tuned")) == before


def test_evaluate_refuses_to_score_on_its_own_figures(working_folder):
    write_photos(Path("photos"))
    torch.save(tiny.classifier().state_dict(), "best.pt")
    spcl("evaluate", "best.pt", "images=photos", "evaluations=knn", "image_size=32", "--out", "out")
    with pytest.raises(UserError, match="out/data is an input of this run"):
        spcl("evaluate", "best.pt", "images=out/data", "--out", "out")


def scores():
    rows = read_rows(STUDY / "metrics.csv")
    return {(row["seed"], row["evaluation"]): float(row["value"]) for row in rows if row["metric"] == "top1"}


def test_rerunning_one_cell_ends_with_the_report_up_to_date(working_folder):
    write_photos(Path("photos"))
    run_here(*RECIPE, "seeds=0,1", report=True)
    before = scores()
    unfinished = STUDY / "cells/photos/random/e1/seed1/knn.json"
    unfinished.unlink()

    forced = snakemake(working_folder, CELL / "linear.json", "--force")
    assert rules_run(forced) == {"evaluate_linear": 1, "named_result": 1} and not unfinished.exists()
    assert scores() == {key: value for key, value in before.items() if key != ("1", "knn")}
    (snapshot,) = STUDY.glob("previous/*")
    assert f"moved to {snapshot.absolute()}\nThe report is at {STUDY.absolute() / 'report.html'}\n" in forced.stdout

    # The target is finished, so Snakemake has nothing to do, but the new setting outdates another result.
    printed = command("spcl", "run", CELL / "linear.json", "knn_neighbours=1").stdout
    assert set(scores()) == {("0", "linear"), ("1", "linear")} and "moved to" in printed
    assert scores()["0", "linear"] == pytest.approx(read_json(CELL / "linear.json")["metrics"]["top1"])

    (CELL / "linear.json").unlink()
    run_here(targets=[str(CELL / "linear.json")])
    assert set(scores()) == {("0", "linear"), ("1", "linear")}
    page = (STUDY / "report.html").read_text()
    run_here(targets=[str(CELL / "training.json"), str(CELL / "linear.json")], retrain=[str(CELL)])
    assert set(scores()) == {("0", "linear"), ("1", "linear")}
    assert page in [file.read_text() for file in STUDY.glob("previous/*/report.html")]
