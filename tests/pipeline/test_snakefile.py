"""The real Snakefile, as a user runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tiny
import torch
from miniatures import picture, save, write_imagenet, write_imagenette, write_photos, write_stl10
from studies import SMALL, command, read_rows, rules_run, run_here, snakemake

from spcl.config.keys import parse_pairs
from spcl.config.presets import Request
from spcl.config.stages import EVALUATIONS, STAGE_VERSIONS
from spcl.files import read_json
from spcl.paths import ROOT
from spcl.plan.study import Study
from spcl.store.entries import Entry
from spcl.store.jobs import upstream

ODD = "My phötos #2 $HOME {x} 'a\" <b>"


def test_a_study_of_your_own_images_from_start_to_reruns(tmp_path):
    write_photos(tmp_path / ODD, tmp_path / f"{ODD} masks", classes=("=1+1", "<b>ünë & {0}", "$\\frac$ it's"))
    save(picture(0, (9, 9))[0], tmp_path / "art" / "Nuit étoilée.png")
    settings = [
        *SMALL,
        f"images={ODD}",
        f"masks={ODD} masks",
        "styles=art",
        "store=a {store}",
        "study=2024_01",
        "methods=spcl",
        "epochs=2",
    ]
    study = tmp_path / "results" / "2024_01"
    cell = study / "cells" / "my-photos-2-home-x-a-b" / "spcl" / "e2" / "seed0"

    assert "pretrain" in snakemake(tmp_path, "-n", "--config", *settings).stdout
    assert not (tmp_path / "results").exists() and not (tmp_path / "a {store}").exists()

    ending = snakemake(tmp_path, "--config", *settings).stdout.partition("Scores, in percent")[2]
    assert "Linear top-1" in ending and ending.endswith(f"The report is at {study / 'report.html'}\n")
    metrics = read_rows(study / "metrics.csv")
    assert list(metrics[0]) == [
        "dataset",
        "method",
        "epochs",
        "seed",
        "evaluation",
        "metric",
        "value",
        "low",
        "high",
        "flag",
        "answered_by",
    ]
    values = {(row["evaluation"], row["metric"]): float(row["value"]) for row in metrics}
    predictions = read_rows(cell / "linear.csv")
    assert values["linear", "top1"] == pytest.approx(
        100 * sum(row["label"] == row["prediction"] for row in predictions) / 9
    )
    assert values["style", "top1"] == values["style", "top1_nuit_etoilee"]
    assert {row["label"] for row in predictions} == {"'=1+1", "<b>ünë & {0}", "$\\frac$ it's"}
    provenance = json.loads((cell / "linear.json").read_text())["provenance"]
    assert (
        provenance["settings"]["clusters"] == [2, 3]
        and provenance["libraries"]["torch"]
        and provenance["hardware"]["cpu"]
    )
    page = (study / "report.html").read_text()
    assert "&lt;b&gt;" in page and 'a" <b>' not in page and "unfinished" not in page

    shutil.rmtree(tmp_path / ".snakemake")
    repeated = snakemake(tmp_path, "--config", *settings).stdout
    assert "Nothing to be done" in repeated and repeated.endswith(ending)

    (cell / "linear.json").unlink()
    again = snakemake(tmp_path, (cell / "linear.json").relative_to(tmp_path))
    assert rules_run(again) == {"evaluate_linear": 1, "named_result": 1}
    assert "already in the store" not in again.stdout
    assert "Nothing to be done" in snakemake(tmp_path, "--config", *settings).stdout

    changed = snakemake(tmp_path, "-n", "--config", *settings, "knn_neighbours=1").stdout
    assert "rule evaluate_knn" in changed and "rule pretrain" not in changed
    assert read_rows(study / "metrics.csv") == metrics


def edges_of(graph):
    """Pairs of rules, from the graph that Snakemake prints."""
    names = dict(re.findall(r'(\d+)\[label = "(\w+)', graph))
    return {(names[first], names[second]) for first, second in re.findall(r"(\d+) -> (\d+)", graph)}


@pytest.mark.slow
def test_snakemakes_own_flags_do_what_its_users_expect(working_folder):
    settings = (*SMALL, "shapes_per_class=4", "methods=spcl", "epochs=2", "silhouettes=grabcut")
    study, knn = Path("results/demo"), Path("results/demo/cells/shapes/spcl/e2/seed0/knn.json")

    def run(*flags):
        return snakemake(working_folder, *flags, "--config", *settings)

    before = edges_of(run("--rulegraph").stdout)
    assert {("extract_silhouettes", "pack_masks"), ("pretrain", "evaluate_linear")} < before
    assert ("stylise_images", "evaluate_style") in before and ("evaluate_linear", "evaluate_knn") not in before
    run_here(*settings, report=True)
    assert edges_of(run("--rulegraph").stdout) == before
    for marker in study.glob(".jobs/pretrain/*.done"):
        os.utime(marker, (time.time() + 9999,) * 2)  # newer than all that was, or will be, made from it
    summary = [line.split("\t") for line in run("--summary").stdout.splitlines() if line.startswith("results/")]
    assert {line[-1] for line in summary} == {"no update"} and "pretrain" in {line[2] for line in summary}

    first, metrics = read_json(knn), read_rows(study / "metrics.csv")
    entry = Entry(Path("store"), *first["provenance"]["entry"].split("/"))
    made_as = entry.record()["id"]
    assert "Nothing to be done" in run("-R", "pretrain", "--omit-from", "pretrain").stdout and read_json(knn) == first
    assert rules_run(run("-R", "evaluate_knn")) == {"evaluate_knn": 1, "write_report": 1, "all": 1}
    assert entry.record()["id"] != made_as and read_rows(study / "metrics.csv") == metrics
    assert [read_json(file) for file in study.glob("previous/*/cells/*/*/*/*/knn.json")] == [first]

    assert rules_run(until := run("--forceall", "--until", "index_images")) == {"generate_shapes": 1, "index_images": 1}
    assert "already in the store" not in until.stdout
    assert read_rows(study / "metrics.csv") == metrics

    settings += ("centre_crop=0.6",)
    assert set(rules_run(run("--until", "evaluate_knn"))) == {"pack_views", "extract_features", "evaluate_knn"}
    assert read_json(knn)["provenance"]["settings"]["centre_crop"] == 0.6


def test_every_rule_takes_its_inputs_from_the_stages_that_its_jobs_read(tmp_path):
    torch.save(tiny.classifier().state_dict(), tmp_path / "model.pt")
    settings = [
        *(f"init={tmp_path / 'model.pt'}", f"test={write_photos(tmp_path / 'test', None, ('cat', 'dog'), 1, 0)}"),
        *("preset=quick", "datasets=stl10", "methods=spcl-sure,supcon-shapeaug,supervised-counterfactual,distil"),
        *(f"evaluations={','.join(EVALUATIONS)}", "probe=sgd", f"store={tmp_path / 'store'}"),
        f"dist={write_photos(tmp_path / 'dist', None, ('original', 'set1', 'set2'), 1, 0)}",
    ]
    plan = Study.of_grids(Request(parse_pairs(settings)), remember=True)
    jobs = upstream(plan.results.values()).values()
    assert {job.stage for job in jobs} == set(STAGE_VERSIONS) - {"generate_shapes", "unpack_parquet"}
    drawn = edges_of(snakemake(tmp_path, "--rulegraph", "--config", *settings).stdout)
    planned = {(other.stage, job.stage) for job in jobs for other in job.inputs.values()}
    assert {edge for edge in drawn if edge[1] in STAGE_VERSIONS} == planned


@pytest.mark.slow
def test_the_paper_preset_shrunk_by_settings_makes_every_table_and_figure(tmp_path, working_folder):
    imagenet = write_imagenet(tmp_path / "imagenet", "devkit")
    save(picture(0, (9, 9))[0], tmp_path / "art" / "one.png")
    data = [
        *(f"imagenette={write_imagenette(tmp_path, train=2, val=1)}", f"stl10={write_stl10(tmp_path, 20, 10, 4)}"),
        *(f"imagenet={imagenet}", f"imagenet_classes={imagenet / 'classes.txt'}"),
    ]
    shrunk = ["backbone=small", "silhouettes=grabcut", "style_transfer=gram", "styles=art", "probe_epochs=1"]
    # Most of its jobs are alike, and run far sooner in this process. Snakemake finds them in the store.
    run_here("preset=paper", "study=ahead", *SMALL, *shrunk, *data, "evaluations=linear,style")
    snakemake(tmp_path, "--config", "preset=paper", *SMALL, *shrunk, *data)
    study = tmp_path / "results" / "paper"
    for number in range(1, 8):
        assert all((study / "tables" / f"table{number}.{suffix}").stat().st_size for suffix in ("csv", "md", "tex"))
        rows = read_rows(study / "tables" / f"table{number}.csv")
        assert len(rows) == {6: 2, 7: 6}.get(number, 5)
        assert all(value == "1" for row in rows for column, value in row.items() if column.endswith("seeds"))
        assert not [column for column in rows[0] if "published" in column]  # this is not the paper's recipe
    for number in range(2, 8):
        assert (study / "figures" / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
        assert (study / "figures" / f"figure{number}.pdf").read_bytes().startswith(b"%PDF")
    ami = read_rows(study / "cells" / "imagenet100" / "spcl+pcl" / "e3" / "seed0" / "ami.csv")
    assert [(row["epoch"], row["clustered"]) for row in ami] == [("2", "silhouettes")] * 2 + [("3", "photographs")] * 2

    (study / "tables" / "table4.tex").unlink()
    assert rules_run(snakemake(tmp_path, "results/paper/tables/table4.tex")) == {"write_table": 1}


def test_the_full_paper_preset_plans_without_imagenet_but_does_not_start(tmp_path):
    assert "rule pretrain" in snakemake(tmp_path, "-n", "--config", "preset=paper").stdout
    refused = snakemake(tmp_path, "--config", "preset=paper", check=False)
    assert refused.returncode and "--config preset=paper datasets=imagenette,stl10" in refused.stdout
    assert not (tmp_path / "results").exists()


def test_a_mistake_stops_before_any_job_without_a_traceback(tmp_path):
    refused = snakemake(tmp_path, "--config", "metods=moco", check=False)
    assert refused.returncode and refused.stdout.count("Did you mean 'methods'?") == 1
    assert "Traceback" not in refused.stdout and not (tmp_path / "results").exists()


def test_the_wheel_carries_the_workflow(tmp_path):
    installed, empty = tmp_path / "installed", tmp_path / "empty"
    empty.mkdir()
    command("pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", installed, ROOT)
    settings = ["shapes_per_class=4", "methods=random", "epochs=1", "evaluations=knn"]
    done = subprocess.run(
        [sys.executable, installed / "bin" / "spcl", "run", *settings],
        **{"cwd": empty, "env": {"PYTHONPATH": str(installed), "HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert (
        str(installed / "spcl" / "bundled" / "Snakefile") in Path(empty, "results/demo/logs/snakemake.log").read_text()
    )
    assert Path(empty, "results/demo/report.html").exists()
