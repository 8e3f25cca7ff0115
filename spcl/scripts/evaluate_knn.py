"""Classify each held-out image by its nearest labelled training images."""

from typing import Any

import torch

from spcl.data.packed import read_pack
from spcl.evaluation.knn import vote
from spcl.evaluation.predictions import accuracy, predict
from spcl.evaluation.subject import labelled_features, load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    subject = load_subject(task)
    train, val = read_pack(task.inputs["train"]), read_pack(task.inputs["val"])
    labels = torch.from_numpy(train.manifest.labels[train.manifest.labelled_rows]).to(subject.device)
    known, queries = (labelled_features(subject, task, role) for role in ("train", "val"))
    scores = vote(known, labels, queries, len(train.manifest.classes), task.settings["knn_neighbours"])
    predictions = predict(scores, val.manifest)
    write_csv(task.out / "result.csv", predictions)
    # Most classes get no vote at all, so a top-5 would mostly measure how ties are broken.
    return subject.summary(accuracy(predictions, tops=[1]), images=len(val))
