"""Classify each held-out image by its nearest labelled training images."""

from typing import Any

import torch

from spcl.evaluation.frozen_model import load_features
from spcl.evaluation.knn import vote
from spcl.evaluation.predictions import predict
from spcl.evaluation.summary import score_predictions
from spcl.evaluations.knn import Knn
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    known, train = load_features(task, "train")
    queries, val = load_features(task, "val")
    labels = torch.from_numpy(train.labels).to(known.device)
    votes = vote(known, labels, queries, len(train.classes), task.settings["knn_neighbours"])
    return score_predictions(task, Knn(), predict(votes, val), images=len(val))
