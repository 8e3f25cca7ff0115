"""The classifier that was fitted on original images, scored with one cue kept or removed at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from spcl.data.packed import Pack
from spcl.evaluation.predictions import Row, accuracy, predict
from spcl.evaluation.subject import Subject
from spcl.study.cues import CONFLICT, CUES


def shape_bias(trials: Iterable[tuple[str, str, str]]) -> float | None:
    """Of the answers that match a conflict image's shape or its texture, the percentage that match its shape.

    Each trial is (answer, shape, texture). Those whose shape and texture agree are no conflict, and are dropped.
    """
    matches = [answer == shape for answer, shape, texture in trials if shape != texture and answer in (shape, texture)]
    return 100 * sum(matches) / len(matches) if matches else None


def score_cues(
    subject: Subject, classifier: nn.Module, cues: Pack, textures: np.ndarray
) -> tuple[list[Row], dict[str, float]]:
    """`textures` has the class that lent each conflict image its texture."""
    scored = predict(classifier(replace(subject, centre_crop=1).features(cues)), cues.manifest)
    rows = {cue: scored[place :: len(CUES)] for place, cue in enumerate(CUES)}
    for row, texture in zip(rows[CONFLICT], textures, strict=True):
        row["texture"] = cues.manifest.classes[texture]
    metrics: Mapping[str, Any] = {
        **{f"top1_{cue}": accuracy(rows[cue])["top1"] for cue in CUES if cue != CONFLICT},
        "conflict_by_shape": accuracy(rows[CONFLICT])["top1"],
        "conflict_by_texture": 100 * np.mean([row["prediction"] == row["texture"] for row in rows[CONFLICT]]).item(),
        "shape_bias": shape_bias((row["prediction"], row["label"], row["texture"]) for row in rows[CONFLICT]),
    }
    table = [{"cue": cue, **row} for cue in CUES for row in rows[cue]]
    return table, {name: value for name, value in metrics.items() if value is not None}
