"""A study from Python, without Snakemake."""

import subprocess
import sys
from pathlib import Path

import pytest
from studies import SMALL, files_in, read_rows, snakemake

from spcl import api
from spcl.config.keys import parse_pairs
from spcl.errors import UserError
from spcl.files import read_json
from spcl.training import segment

PAIRS = (*SMALL, "shapes_per_class=4", "methods=moco", "epochs=1", "evaluations=knn", "seeds=0")
STUDY = Path("results/demo")


def contents(folder):
    """A study's results and tables, less the times that they record."""
    names = files_in(folder, leaving_out=(".jobs", "logs", "tensorboard"))
    results = {name: read_json(folder / name) for name in names if name.startswith("cells/") and name.endswith(".json")}
    scores = {name: (each["key"], each["metrics"], each["provenance"]["stamp"]) for name, each in results.items()}
    rows = {name: data for name, data in names.items() if name.endswith(("knn.csv", "accuracy.csv"))}
    metrics = [row for row in read_rows(folder / "metrics.csv") if "seconds" not in row["metric"]]
    return sorted(names), scores, rows, metrics


def test_a_study_in_one_process_has_the_snakefiles_results_and_report(working_folder):
    Path("scheduled").mkdir()
    snakemake(working_folder / "scheduled", "--config", *PAIRS)
    settings = parse_pairs(PAIRS) | {"seeds": [0], "epochs": 1}
    program = f"import sys; sys.modules['snakemake'] = None; import spcl.api; print(spcl.api.run_study(**{settings}))"
    printed = subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True).stdout
    assert printed.endswith(f"The report is at {STUDY.absolute() / 'report.html'}\n{STUDY}\n")
    found = contents(STUDY)
    assert all(found) and found == contents("scheduled" / STUDY)
    assert "Nothing to be done" in snakemake(working_folder, "--config", *PAIRS).stdout


def test_a_failed_study_reports_what_finished_and_can_be_run_again(working_folder, monkeypatch):
    settings = parse_pairs(PAIRS) | {"methods": ["random", "simclr"]}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(segment, "Trainer", lambda *_: 1 / 0)
        api.run_study(**settings)
    assert {row["method"] for row in read_rows(STUDY / "metrics.csv")} == {"random"}
    api.run_study(STUDY.absolute() / "cells/shapes/simclr/e1/seed0/knn.json")
    assert {row["method"] for row in read_rows(STUDY / "metrics.csv")} == {"random", "simclr"}
    with pytest.raises(UserError, match="needs a process for each GPU"):
        api.run_study(**settings | {"gpus": 2})
