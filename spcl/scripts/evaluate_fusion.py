"""Fit one kind of probe on the photograph's features, on its silhouette's, and on both together."""

from collections.abc import Sequence
from typing import Any

import torch

from spcl.data.packed import read_pack
from spcl.evaluation.leaks import find_leaks
from spcl.evaluation.linear import fit_logistic
from spcl.evaluation.predictions import Row, accuracy, predict
from spcl.evaluation.scores import Scores
from spcl.evaluation.subject import features_of, load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task

PROBES = {"top1": "both", "top1_photograph": "photograph", "top1_silhouette": "silhouette"}


def run(task: Task) -> dict[str, Any]:
    subject = load_subject(task)
    train, masks, val, val_masks = (read_pack(task.inputs[role]) for role in ("train", "masks", "val", "val_masks"))
    features = {
        "photograph": (features_of(subject, task, "train"), features_of(subject, task, "val")),
        "silhouette": (subject.features(masks, masks.manifest.labelled_rows), subject.features(val_masks)),
    }
    features["both"] = tuple(torch.cat(pair, dim=1) for pair in zip(*features.values(), strict=True))  # type: ignore[assignment]
    rows = []
    for given in PROBES.values():
        known, held_out = features[given]
        classifier = fit_logistic(known, train.manifest.labels, len(train.manifest.classes))
        rows += [{"given": given, **row} for row in predict(classifier(held_out), val.manifest)]
    scores = find_leaks(task).score(rows, _measure)
    write_csv(task.out / "result.csv", rows)
    return subject.summary(scores, images=len(val))


def _measure(rows: Sequence[Row]) -> Scores:
    metrics = {name: accuracy([row for row in rows if row["given"] == given])["top1"] for name, given in PROBES.items()}
    return Scores(metrics | {"gain": metrics["top1"] - metrics["top1_photograph"]})
