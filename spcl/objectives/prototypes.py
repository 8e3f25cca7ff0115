"""From embeddings to prototypes and their concentrations."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from spcl.objectives.kmeans import kmeans

LEFT_OUT = -1  # the assignment of an image that was not clustered
CLIP_PERCENTILES = (0.1, 0.9)
LEAST_SPREAD = 1e-4  # below this, distances between unit vectors are rounding error
LEAST_SHARE_OF_TEMPERATURE = 0.1


class Prototypes(NamedTuple):
    vectors: Tensor  # (K, D), unit length
    concentrations: Tensor  # (K,)
    sizes: Tensor  # (K,) images in each cluster
    assignments: Tensor  # (N,) each image's cluster


def build_prototypes(embeddings: Tensor, count: int, temperature: float, alpha: float, seed: int) -> Prototypes:
    """Cluster unit `embeddings` (N, D) into `count` prototypes."""
    return from_clustering(embeddings, *kmeans(embeddings, count, seed), temperature, alpha)


def from_clustering(
    embeddings: Tensor, centroids: Tensor, assignments: Tensor, temperature: float, alpha: float
) -> Prototypes:
    """φ is a cluster's mean distance to its centroid over ln(Z + α), for Z images (Li et al. 2021).

    From PCL's code: clusters of one or none take the largest φ; φ is clipped to its 10th–90th percentile
    and scaled to a mean of τ; only then are the centroids normalised. The two floors are ours: identical
    silhouettes, such as blank ones, would make φ zero.
    """
    sizes = torch.bincount(assignments, minlength=len(centroids))
    distances = centroids[assignments].sub_(embeddings).norm(dim=1)
    totals = centroids.new_zeros(len(centroids)).index_add_(0, assignments, distances)
    spreads = totals / sizes.clamp(min=1) / torch.log(sizes.clamp(min=2) + alpha)
    spreads = torch.where(sizes > 1, spreads, (spreads * (sizes > 1)).max()).clamp(min=LEAST_SPREAD)
    spreads = spreads.clamp(*(spreads.quantile(share) for share in CLIP_PERCENTILES))
    concentrations = temperature * (spreads / spreads.mean()).clamp(min=LEAST_SHARE_OF_TEMPERATURE)
    return Prototypes(F.normalize(centroids, dim=1), concentrations, sizes, assignments)
