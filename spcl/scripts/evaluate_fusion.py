"""Fit one kind of probe on the photograph's features, on its silhouette's, and on both together."""

from typing import Any

import torch

from spcl.data.packed import read_pack
from spcl.evaluation.linear import fit_logistic
from spcl.evaluation.predictions import accuracy, predict
from spcl.evaluation.subject import labelled_features, load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task

PROBES = {"top1": "both", "top1_photograph": "photograph", "top1_silhouette": "silhouette"}


def run(task: Task) -> dict[str, Any]:
    subject = load_subject(task)
    train, masks, val, val_masks = (read_pack(task.inputs[role]) for role in ("train", "masks", "val", "val_masks"))
    labelled = train.manifest.labelled_rows
    features = {
        "photograph": (labelled_features(subject, task, "train"), labelled_features(subject, task, "val")),
        "silhouette": (subject.features(masks, labelled, whole=True), subject.features(val_masks, whole=True)),
    }
    features["both"] = tuple(torch.cat(pair, dim=1) for pair in zip(*features.values(), strict=True))  # type: ignore[assignment]
    rows, metrics = [], {}
    for metric, given in PROBES.items():
        known, held_out = features[given]
        classifier = fit_logistic(known, train.manifest.labels[labelled], len(train.manifest.classes))
        predictions = predict(classifier(held_out), val.manifest)
        rows += [{"given": given, **row} for row in predictions]
        metrics[metric] = accuracy(predictions)["top1"]
    write_csv(task.out / "result.csv", rows)
    return subject.summary(metrics | {"gain": metrics["top1"] - metrics["top1_photograph"]}, images=len(val))
