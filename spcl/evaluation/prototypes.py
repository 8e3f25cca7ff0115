"""The class purity of shape prototypes, and their stability between epochs."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from sklearn.metrics import adjusted_rand_score

from spcl.data.packed import UNLABELLED
from spcl.objectives.prototypes import LEFT_OUT


def commonest_class(labels: np.ndarray) -> tuple[int, float] | None:
    """The commonest class among a cluster's labelled images, and its percentage of them."""
    counts = np.bincount(labels[labels != UNLABELLED])
    return (int(counts.argmax()), 100 * float(counts.max() / counts.sum())) if len(counts) else None


def purity(assignments: np.ndarray, labels: np.ndarray) -> float | None:
    """The percentage of labelled, clustered images that are of their cluster's commonest class."""
    kept = (labels != UNLABELLED) & (assignments != LEFT_OUT)
    clusters = [labels[kept & (assignments == cluster)] for cluster in np.unique(assignments[kept])]
    return 100 * float(sum(np.bincount(each).max() for each in clusters) / kept.sum()) if clusters else None


def best_overlap(members: np.ndarray, earlier: np.ndarray) -> float:
    """The IoU of a cluster, `members` (N,) bool, with the most similar one among `earlier` assignments (N,)."""
    sizes = np.bincount(earlier[earlier != LEFT_OUT])
    shared = np.bincount(earlier[members & (earlier != LEFT_OUT)], minlength=len(sizes))
    return float((shared / (members.sum() + sizes - shared)).max())


def stabilities(epochs: Sequence[np.ndarray]) -> list[float]:
    """The adjusted Rand index of each epoch's assignments with those of the epoch before."""
    pairs = pairwise(epochs)
    return [float(adjusted_rand_score(a[kept], b[kept])) for a, b in pairs if (kept := np.minimum(a, b) >= 0).any()]
