"""Fit a linear classifier on the labelled training images, and score it on the held-out ones."""

from typing import Any

from spcl.data.packed import read_pack
from spcl.evaluation.leaks import find_leaks
from spcl.evaluation.linear import fit_logistic, fit_sgd, load_classifier, save_classifier
from spcl.evaluation.predictions import accuracy, predict
from spcl.evaluation.scores import Scores
from spcl.evaluation.subject import features_of, load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    subject, settings = load_subject(task), task.settings
    train, val = read_pack(task.inputs["train"]), read_pack(task.inputs["val"])
    assert train.manifest.classes == val.manifest.classes
    if settings["probe"] == "sgd":
        schedule = (settings["probe_epochs"], settings["probe_lr"], settings["probe_batch_size"])
        classifier = fit_sgd(subject, train, *schedule, settings["seed"])
    elif settings["probe"] == "head":
        classifier = load_classifier(task.inputs["encoder"], subject.device)
    else:
        classifier = fit_logistic(
            features_of(subject, task, "train"), train.manifest.labels, len(train.manifest.classes)
        )
    save_classifier(task.out, classifier)
    predictions = predict(classifier(features_of(subject, task, "val")), val.manifest)
    scores = find_leaks(task).score(predictions, lambda rows: Scores(accuracy(rows)))
    write_csv(task.out / "result.csv", predictions)
    return subject.summary(scores, images=len(val))
