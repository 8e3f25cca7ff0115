"""Classify each held-out image by its nearest labelled training images, weighted as by Wu et al. (2018)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from spcl.evaluations.knn import Knn
from spcl.scoring.frozen_model import load_features
from spcl.scoring.predictions import predict
from spcl.scoring.summary import score_predictions
from spcl.store.tasks import Task

TEMPERATURE = 0.07
QUERIES_AT_ONCE = 512


def run(task: Task) -> dict[str, Any]:
    known, train = load_features(task, "train")
    queries, val = load_features(task, "val")
    labels = torch.from_numpy(train.labels).to(known.device)
    votes = vote(known, labels, queries, len(train.classes), task.settings["knn_neighbours"])
    return score_predictions(task, Knn(), predict(votes, val), images=len(val))


def vote(known: Tensor, labels: Tensor, queries: Tensor, classes: int, neighbours: int) -> Tensor:
    """Scores (M, classes) for `queries` (M, D): each near row of `known` (N, D) votes exp(cosine / τ)."""
    known = F.normalize(known)
    scores = []
    for part in F.normalize(queries).split(QUERIES_AT_ONCE):
        cosines, nearest = (part @ known.T).topk(min(neighbours, len(known)))
        weights = (cosines / TEMPERATURE).exp()
        scores.append(part.new_zeros(len(part), classes).scatter_add_(1, labels[nearest], weights))
    return torch.cat(scores)
