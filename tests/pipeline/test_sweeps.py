"""Sweeps, TensorBoard's curves and transformers, in whole studies."""

import shlex
from pathlib import Path

import pytest
import torch
from browser import check_in_a_browser
from miniatures import write_photos
from studies import SMALL, read_rows, run_here, spcl
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spcl import api
from spcl.files import read_json
from spcl.outputs.curves import Curves
from spcl.outputs.staleness import answer_file

OWN = ("images=photos", "masks=masks", "study=s", "evaluations=linear", *SMALL)
STUDY = Path("results/s")


@pytest.fixture(autouse=True)
def photos(working_folder):
    write_photos(Path("photos"), Path("masks"), train=10)


def curve(method, name="loss"):
    events = EventAccumulator(str(STUDY / "tensorboard/photos" / method / "e3/seed0")).Reload()
    return {event.step: event.value for event in events.Scalars(name)}


def logged(method, name="loss"):
    rows = read_rows(STUDY / "cells/photos" / method / "e3/seed0/training.csv")
    return {int(row["epoch"]): pytest.approx(float(row[name])) for row in rows if row[name]}


def test_a_sweep_has_its_table_and_figure_and_the_command_for_its_best_values():
    ran = run_here(*OWN, "methods=spcl", "sweep_shape_weight=0.5,1", "tuning=true", report=True)
    assert ran["pretrain"] == 1 + 2 * 2
    scores = {
        row["method"]: float(row["value"])
        for row in read_rows(STUDY / "metrics.csv")
        if (row["evaluation"], row["metric"]) == ("linear", "top1")
    }
    assert list(scores) == ["spcl@shape_weight=0.5", "spcl@shape_weight=1"]
    (line,) = read_rows(STUDY / "tables/sweep_shape_weight.csv")
    assert [float(line[name[5:]]) for name in scores] == pytest.approx(list(scores.values()), abs=0.06)
    assert (STUDY / "figures/sweep_shape_weight.png").exists()

    command = next(
        line for line in answer_file(STUDY, "report").read_text().splitlines() if line.startswith("spcl run")
    )
    assert max(scores, key=scores.get).partition("@")[2] in shlex.split(command)
    assert run_here(*shlex.split(command)[2:], "device=cpu")["pretrain"] == 3
    saved = read_json(Path("results/s-best/study.json"))
    assert not saved["datasets"]["photos"]["recipe"]["tuning"] and len(saved["cells"]) == 1
    check_in_a_browser(STUDY / "report.html")


def test_a_swept_method_meets_its_baseline_under_the_same_values():
    run_here(*OWN, "methods=random,simclr,simclr-shape", "sweep_lr=0.01,0.02", "shape_weight=3", report=True)
    pairs = [(row["Method"], row["Against"]) for row in read_rows(STUDY / "tables/variants.csv")]
    assert pairs == [(f"SimCLR, shape (lr={lr})", f"SimCLR (lr={lr})") for lr in (0.01, 0.02)]
    assert "Set tuning=true" in answer_file(STUDY, "report").read_text()
    ran = run_here(*OWN, "methods=simclr", "sweep_lr=0.03", "shape_weight=3", report=True)
    assert ran["pretrain"] == 1 and "lr=0.01" in read_rows(STUDY / "tables/sweep_lr.csv")[0]


def test_every_cell_has_its_whole_curve_while_it_trains_and_no_stale_one(monkeypatch):
    seen, add = [], Curves.add

    def watch(self, *rows):
        add(self, *rows)
        if len(rows) == 1 and rows[0]["epoch"] == 1:
            seen.append([list(curve(method)) for method in ("moco", "spcl")])

    monkeypatch.setattr(Curves, "add", watch)
    run_here(*OWN, "methods=moco,spcl")
    assert seen[0] == [[1], [1]]  # from the warm-up that both share
    assert curve("spcl") == logged("spcl") and curve("spcl", "proto_nce") == logged("spcl", "proto_nce")


def test_curves_follow_the_results_that_a_study_has():
    run_here(*OWN, "methods=simclr,supcon")
    first = curve("simclr")
    run_here(*OWN, "methods=simclr", "lr=0.001")
    assert curve("simclr") == logged("simclr") != first
    assert not list((STUDY / "tensorboard/photos/supcon").rglob("events*"))
    assert not run_here(*OWN, "methods=simclr")["pretrain"] and curve("simclr") == first


@pytest.mark.parametrize("keys", [(), ("shape_embedding=network",)])
def test_a_transformer_trains_with_dino_and_the_shape_term_and_loads_again(keys):
    vit = ("backbone=timm:test_vit", "patch_size=4", "methods=random,dino-shape")
    run_here(*OWN, *vit, *keys, "evaluations=linear,prototypes,ami")
    cell = STUDY / "cells/photos/dino-shape/e3/seed0"
    assert read_json(cell / "training.json")["provenance"]["settings"]["optimiser"] == "adamw"
    assert sum(int(row["size"]) for row in read_rows(cell / "prototypes.csv")) == 30
    encoder = api.load_encoder(cell)
    assert encoder.backbone.pos_embed.shape[1] == 1 + 4 * 4 and encoder(torch.zeros(2, 3, 16, 16)).shape == (2, 64)
    spcl("export", cell, "vit.safetensors")
    spcl("evaluate", "vit.safetensors", "images=photos", "evaluations=linear", "--out", "scored")
    scores = [row["value"] for row in read_rows("scored/metrics.csv") if row["metric"] == "top1"]
    assert float(scores[0]) == pytest.approx(read_json(cell / "linear.json")["metrics"]["top1"])


def test_the_shape_term_and_a_sweep_start_from_a_given_model():
    run_here(*OWN, "methods=moco")
    init = ("study=tuned", f"init={STUDY}/cells/photos/moco/e3/seed0", "evaluations=linear,prototypes")
    ran = run_here(*OWN, *init, "methods=simclr-shape,spcl", "sweep_blend=0.5,1", report=True)
    assert (ran["pretrain"], ran["blend_weights"], ran["evaluate_prototypes"]) == (6, 2, 2)


def test_the_best_values_are_never_chosen_on_a_test_set_and_keep_their_own_floors():
    write_photos(Path("sketches"), train=2, val=0)
    swept = ("methods=random,supervised,simclr", "sweep_image_size=16,32", "colour_weight=1", "test=sketches")
    run_here(*OWN, *swept, "tuning=true", "epochs=1", report=True)
    *_, chosen, command = answer_file(STUDY, "report").read_text().partition("\n\nWarning")[0].splitlines()
    assert chosen.startswith("By linear top-1, the best values are supervised@image_size=")
    methods = next(word for word in shlex.split(command) if word.startswith("methods="))[8:].split(",")
    sizes = [{each[-2:] for each in methods if each.startswith("random") == is_floor} for is_floor in (True, False)]
    assert sizes[0] == sizes[1]


def test_methods_with_their_own_best_values_are_compared_and_called_no_sweep():
    run_here(*OWN, "methods=supervised@lr=0.01,supervised-shape@lr=0.02@shape_embedding=network", report=True)
    assert [row["Against"] for row in read_rows(STUDY / "tables/variants.csv")] == ["Supervised (lr=0.01)"]
    assert "tuning=true" not in answer_file(STUDY, "report").read_text()
