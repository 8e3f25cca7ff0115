"""Signs that training has collapsed, which a probe's accuracy can hide."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from spcl.objectives.prototypes import Prototypes

NEAR_CHANCE = 0.9  # InfoNCE, as a share of ln(1 + queue)
ALIKE = 0.9  # mean pairwise cosine
IDENTICAL = 0.99  # mean pairwise cosine of the keys
RISE = 0.02  # of InfoNCE, as a share of chance
EPOCHS_TO_SETTLE = 5


def mean_cosine(embeddings: Tensor) -> float:
    """The mean over all pairs of different rows of unit `embeddings` (N, D)."""
    count = len(embeddings)
    return (float(embeddings.sum(dim=0).square().sum()) - count) / max(count * (count - 1), 1)


def batch_cosine(embeddings: Tensor) -> Tensor:
    """`mean_cosine`, with no wait for the device."""
    count = len(embeddings)
    return (embeddings.detach().sum(dim=0).square().sum() - count) / (count * (count - 1))


def describe_batches(cosine: float, row: Mapping[str, Any], budget: int) -> dict[str, Any]:
    """The log's columns for an epoch's mean `batch_cosine`."""
    return {"batch_cosine": cosine, "collapsed": is_late(row, budget) and cosine > IDENTICAL}


def describe_clusterings(embeddings: Tensor, clusterings: Sequence[Prototypes]) -> dict[str, float]:
    sizes = torch.cat([prototypes.sizes for prototypes in clusterings])
    concentrations = torch.cat([prototypes.concentrations for prototypes in clusterings])
    return {
        "clustered_cosine": mean_cosine(embeddings),
        "concentration_min": float(concentrations.min()),
        "concentration_max": float(concentrations.max()),
        "empty_share": float((sizes == 0).float().mean()),
        "singleton_share": float((sizes == 1).float().mean()),
    }


def is_late(row: Mapping[str, Any], budget: int) -> bool:
    return row["epoch"] >= max(EPOCHS_TO_SETTLE, budget / 2)


def has_collapsed(row: Mapping[str, Any], earlier: Sequence[Mapping[str, Any]], budget: int) -> bool:
    """Whether an epoch's InfoNCE is near chance while its embeddings are all alike.

    Every run starts that way, so it counts only once InfoNCE has risen again, or half the budget is spent.
    The first epoch is no yardstick: its queue starts as random vectors, which are easy to tell apart.
    Keys that are all but identical count whatever InfoNCE says, since a fresh key still differs from old ones.
    """
    chance = row["info_nce_chance"]
    alike = max(row["key_cosine"], row.get("clustered_cosine", 0)) > ALIKE
    risen = any(row["info_nce"] > before["info_nce"] + RISE * chance for before in earlier[1:])
    late = is_late(row, budget)
    near_chance = row["info_nce"] > NEAR_CHANCE * chance
    return (alike and near_chance and (risen or late)) or (late and row["key_cosine"] > IDENTICAL)
