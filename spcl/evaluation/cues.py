"""The classifier that was fitted on original images, scored with one cue kept or removed at a time."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from spcl.config.cues import CONFLICT, CUES
from spcl.data.packed import Pack
from spcl.evaluation.frozen_model import FrozenModel
from spcl.evaluation.predictions import Prediction, accuracy, predict
from spcl.evaluation.scores import Scores
from spcl.evaluation.shape_bias import score_conflicts


def predict_cues(model: FrozenModel, classifier: nn.Module, cues: Pack, textures: np.ndarray) -> list[Prediction]:
    """One row per cue and image. `textures` has the class that each conflict image took its texture from."""
    scored = predict(classifier(model.features(cues)), cues.manifest)
    rows = {cue: scored[place :: len(CUES)] for place, cue in enumerate(CUES)}
    for row, texture in zip(rows[CONFLICT], textures, strict=True):
        row["texture"] = cues.manifest.classes[texture]
    return [{"cue": cue, **row} for cue in CUES for row in rows[cue]]


def score_cues(rows: Sequence[Prediction], classes: int) -> Scores:
    by_cue = {cue: [row for row in rows if row["cue"] == cue] for cue in CUES}
    scores = Scores({f"top1_{cue}": accuracy(by_cue[cue])["top1"] for cue in CUES if cue != CONFLICT})
    conflicts = [(row["prediction"], row["label"], row["texture"]) for row in by_cue[CONFLICT]]
    scores.add(score_conflicts(conflicts, classes))
    return scores
