"""Score the linear classifier on each cue, and on the cue-conflict images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from spcl.evaluations.cues import CONFLICT, CUES, Cues
from spcl.evaluations.measures import CHANCE, UNLEAKED
from spcl.models.history import read_history
from spcl.packs.packed import Pack, read_pack
from spcl.scoring.frozen_model import FrozenModel, load_model
from spcl.scoring.leaks import DRAWN, RETEXTURED
from spcl.scoring.linear import load_classifier
from spcl.scoring.predictions import Prediction, predict
from spcl.scoring.scores import Scores
from spcl.scoring.shape_bias import withhold_guesses
from spcl.scoring.summary import score_rows, summarise
from spcl.store.entries import read_record
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    model = load_model(task)
    cues = read_pack(task.inputs["cues"])
    textures = np.load(task.inputs["cues"] / "textures.npy")
    profiled = read_record(task.inputs["cues"])["summary"].get("profiled", len(textures))
    rows = predict_cues(model, load_classifier(task.inputs["linear"], model.device), cues, textures, profiled)
    classes = len(cues.manifest.classes)
    scores = score_rows(task, rows, lambda some: score_cues(some, classes))
    history = read_history(task.inputs["encoder"])
    if history.saw_retextured:
        names = ("conflict_by_shape", "shape_bias")
        scores.flag(RETEXTURED, [name for name, value in scores.metrics.items() if value and name.endswith(names)])
    if history.saw_drawn:
        scores.flag(DRAWN, [name for name in scores.metrics if name.endswith(("top1_edges", "top1_silhouette"))])
    if history.saw_composites:
        reason = "it was trained on composites made as the swapped-background images are"
        scores.flag(reason, ["top1_swapped", f"{UNLEAKED}top1_swapped"])
    return summarise(task, scores, images=len(textures), profiled=profiled, chance=100 / classes)


def predict_cues(
    model: FrozenModel, classifier: nn.Module, cues: Pack, textures: np.ndarray, profiled: int | None = None
) -> list[Prediction]:
    """One row per cue and image. `textures` has the class that each conflict image took its texture from.

    The cues other than the conflict are scored on the first `profiled` images.
    """
    places = np.arange(len(cues)).reshape(-1, len(CUES))
    rows = {}
    for column, cue in enumerate(CUES):
        chosen = places[: None if cue == CONFLICT else profiled, column]
        manifest = replace(
            cues.manifest, paths=[cues.manifest.paths[row] for row in chosen], labels=cues.manifest.labels[chosen]
        )
        rows[cue] = predict(classifier(model.features(cues, chosen)), manifest)
    for row, texture in zip(rows[CONFLICT], textures, strict=True):
        row["texture"] = cues.manifest.classes[texture]
    return [{"cue": cue, **row} for cue in CUES for row in rows[cue]]


def score_cues(rows: Sequence[Prediction], classes: int) -> Scores:
    scores = Scores.of(Cues().measure(rows, {}))
    scores.metrics[CHANCE] = 100 / classes
    conflicts = [(row["prediction"], row["label"], row["texture"]) for row in rows if row["cue"] == CONFLICT]
    withhold_guesses(scores, conflicts, classes)
    return scores
