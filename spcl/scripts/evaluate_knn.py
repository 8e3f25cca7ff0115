"""Classify each held-out image by its nearest labelled training images."""

from typing import Any

import torch

from spcl.data.packed import read_pack
from spcl.evaluation.knn import vote
from spcl.evaluation.leaks import find_leaks
from spcl.evaluation.predictions import accuracy, predict
from spcl.evaluation.scores import Scores
from spcl.evaluation.subject import features_of, load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    subject = load_subject(task)
    train, val = read_pack(task.inputs["train"]), read_pack(task.inputs["val"])
    labels = torch.from_numpy(train.manifest.labels).to(subject.device)
    known, queries = (features_of(subject, task, role) for role in ("train", "val"))
    votes = vote(known, labels, queries, len(train.manifest.classes), task.settings["knn_neighbours"])
    predictions = predict(votes, val.manifest)
    # Most classes get no vote at all, so a top-5 would mostly measure how ties are broken.
    scores = find_leaks(task).score(predictions, lambda rows: Scores(accuracy(rows, tops=[1])))
    write_csv(task.out / "result.csv", predictions)
    return subject.summary(scores, images=len(val))
