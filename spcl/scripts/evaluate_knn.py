"""Classify each held-out image by its nearest labelled training images."""

from typing import Any

import torch

from spcl.evaluation.frozen_model import load_features
from spcl.evaluation.knn import vote
from spcl.evaluation.predictions import accuracy, predict
from spcl.evaluation.scores import Scores
from spcl.evaluation.summary import score_rows, summarise
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    known, train = load_features(task, "train")
    queries, val = load_features(task, "val")
    labels = torch.from_numpy(train.labels).to(known.device)
    votes = vote(known, labels, queries, len(train.classes), task.settings["knn_neighbours"])
    # Most classes get no vote at all, so a top-5 would mostly measure how ties are broken.
    scores = score_rows(task, predict(votes, val), lambda rows: Scores(accuracy(rows, tops=[1])))
    return summarise(task, scores, images=len(val))
