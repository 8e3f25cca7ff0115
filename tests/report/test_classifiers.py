"""A report names the classifier behind each score, and only the work that was done."""

import re
from contextlib import chdir
from pathlib import Path

import pytest
import tiny
import torch
from miniatures import write_photos
from studies import SMALL, read_rows, run_here, spcl

QUICK = ("image_size=32", "device=cpu", "threads=1")
STUDY = Path("results/quick")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("classifiers")):
        write_photos(Path("photos"), classes=("left", "right", "up"))
        write_photos(Path("sides"), classes=("left", "right"), train=3, val=0)
        write_photos(Path("birds"), classes=("goldfinch", "n01530575"), train=3, val=0)
        torch.save(tiny.classifier().state_dict(), "model.pt")
        methods = "methods=random,moco@probe=sgd,supervised@probe=head"
        keys = ("images=photos", "test=sides", "epochs=1", "probe_epochs=1", "evaluations=linear,knn,test")
        run_here(*SMALL, methods, *keys, report=True)
    return folder


@pytest.fixture(autouse=True)
def within_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def classifiers(folder, *columns):
    rows = read_rows(Path(folder, "metrics.csv"))
    assert all(row["answered_by"] for row in rows)
    return {(*map(row.get, columns), row["answered_by"]) for row in rows if row["metric"].startswith("top1")}


def test_each_score_of_a_study_names_its_classifier():
    by_method = {"random": "logistic probe", "moco@probe=sgd": "SGD probe", "supervised@probe=head": "trained head"}
    expected = {(method, name, by_method[method]) for method in by_method for name in ("linear", "test")}
    expected |= {(method, "knn", "nearest neighbours") for method in by_method}
    assert classifiers(STUDY, "method", "evaluation") == expected
    heading, *_ = table = (STUDY / "tables/test.md").read_text().splitlines()
    assert "a probe gives some" in heading
    assert re.search(r"the trained head for Supervised \(probe=head\)[.;]", "\n".join(table))
    assert "linear probe" not in (STUDY / "report.html").read_text()


def test_no_footnote_names_silhouettes_that_were_never_made():
    assert not [file.name for file in STUDY.glob("tables/*.md") if "silhouettes" in file.read_text()]


def test_the_terminal_and_the_findings_say_where_a_probe_answers():
    keys = ("images=photos", "test=sides,birds", "evaluations=test", *QUICK)
    printed = spcl("evaluate", "model.pt", *keys, "--out", "mixed")
    assert re.search(r"Top-1 on sides .*, by the logistic probe", printed)
    assert re.search(r"Top-1 on birds .*, by its own head", printed)
    assert "Scores, in percent (a probe gives some of them)" in printed
    assert "Top-1 on sides: answered by the logistic probe. Top-1 on birds: answered by its own head." in printed
    assert re.search(r"For model.pt, the top-1 on sides is .* Answered by the logistic probe\.", printed)
    assert classifiers("mixed", "metric") == {("top1_sides", "logistic probe"), ("top1_birds", "own head")}


def test_nothing_names_a_probe_that_never_ran():
    printed = spcl("evaluate", "model.pt", "images=photos", "test=birds", "evaluations=knn", *QUICK, "--out", "own")
    for text in (printed, *(file.read_text() for file in Path("own/tables").glob("*.md"))):
        assert "probe" not in text and "silhouettes" not in text


def test_a_blend_that_was_chosen_on_too_few_images_is_told():
    write_photos(Path("loose"), classes=["any"], train=20, val=0)
    keys = ("images=loose", "epochs=1", "gram_features=untrained", "silhouettes=grabcut", *QUICK)
    printed = spcl("finetune", "model.pt", *keys, "--out", "tuned")
    assert re.search("Warning: The blend of the fine-tuned model was chosen on too few images", printed)
    assert "chosen on too few images" in Path("tuned/report.html").read_text()
    assert "too few images" not in spcl("finetune", "model.pt", *keys, "blend=1", "--out", "tuned")


def test_a_cells_probe_is_not_called_its_own_head():
    spcl("evaluate", STUDY / "cells/photos/random/e1/seed0", "test=sides", "device=cpu", "--out", "cell")
    assert classifiers("cell") == {("stored probe",)}
