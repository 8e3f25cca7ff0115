"""Fit a linear classifier on the labelled training images, and score it on the held-out ones."""

from typing import Any

from spcl.evaluations.linear import Linear
from spcl.packs.packed import read_pack
from spcl.scoring.frozen_model import load_features, load_model
from spcl.scoring.linear import fit_logistic, fit_sgd, load_classifier, save_classifier
from spcl.scoring.predictions import predict
from spcl.scoring.summary import score_predictions
from spcl.store.entries import STATE, read_record
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    settings = task.settings
    features, val = load_features(task, "val")
    if settings["probe"] == "sgd":
        schedule = (settings["probe_epochs"], settings["probe_lr"], settings["probe_batch_size"], settings["seed"])
        # Named by the weights, which may have been trained again since an attempt was killed.
        state = task.out / f"{read_record(task.inputs['encoder'])['stamp']}.{STATE}"
        images, flip = read_pack(task.inputs["train"]), dict(settings).get("flip", True)
        classifier = fit_sgd(load_model(task), images, *schedule, state, flip)
    elif settings["probe"] == "head":
        classifier = load_classifier(task.inputs["encoder"], features.device)
    else:
        known, train = load_features(task, "train")
        classifier = fit_logistic(known, train.labels, len(train.classes))
    assert classifier.out_features == len(val.classes)
    save_classifier(task.out, classifier)
    summary = score_predictions(task, Linear(), predict(classifier(features), val), images=len(val))
    for file in task.out.glob(f"*.{STATE}"):
        file.unlink()
    return summary
