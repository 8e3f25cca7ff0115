"""The weighted nearest-neighbour classifier of Wu et al. (2018)."""

import torch
from torch import Tensor
from torch.nn import functional as F

TEMPERATURE = 0.07
QUERIES_AT_ONCE = 512


def vote(known: Tensor, labels: Tensor, queries: Tensor, classes: int, neighbours: int) -> Tensor:
    """Scores (M, classes) for `queries` (M, D): each near row of `known` (N, D) votes exp(cosine / τ)."""
    known = F.normalize(known)
    scores = []
    for part in F.normalize(queries).split(QUERIES_AT_ONCE):
        cosines, nearest = (part @ known.T).topk(min(neighbours, len(known)))
        weights = (cosines / TEMPERATURE).exp()
        scores.append(part.new_zeros(len(part), classes).scatter_add_(1, labels[nearest], weights))
    return torch.cat(scores)
