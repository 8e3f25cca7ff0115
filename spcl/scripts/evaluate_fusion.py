"""Fit one kind of probe on the photograph's features, on its silhouette's, and on both together."""

from typing import Any

import torch

from spcl.evaluations.fusion import Fusion
from spcl.packs.packed import read_pack
from spcl.scoring.frozen_model import load_features, load_model
from spcl.scoring.linear import fit_logistic
from spcl.scoring.predictions import predict
from spcl.scoring.summary import score_predictions
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    model = load_model(task)
    known, train = load_features(task, "train")
    held_out, val = load_features(task, "val")
    masks, val_masks = read_pack(task.inputs["masks"]), read_pack(task.inputs["val_masks"])
    known_masks, held_out_masks = model.features(masks, masks.manifest.labelled_rows), model.features(val_masks)
    features = {
        "both": (torch.cat([known, known_masks], dim=1), torch.cat([held_out, held_out_masks], dim=1)),
        "photograph": (known, held_out),
        "silhouette": (known_masks, held_out_masks),
    }
    rows = []
    for given, (to_fit, to_score) in features.items():
        classifier = fit_logistic(to_fit, train.labels, len(train.classes))
        rows += [{"given": given, **row} for row in predict(classifier(to_score), val)]
    return score_predictions(task, Fusion(), rows, images=len(val))
