"""A silhouette's embedding that needs no network: which way its outline faces, and where."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

SIDE = 48  # that a silhouette is shrunk to
DIRECTIONS, GRIDS = 8, (1, 2, 4)
SHARPNESS = 4  # the power of the cosine by which an edge counts for a direction
EDGE_NUMBERS = DIRECTIONS * sum(cells**2 for cells in GRIDS) + GRIDS[-1] ** 2


def embed_edges(batches: Iterable[Tensor]) -> Tensor:
    """Unit embeddings (N, EDGE_NUMBERS) of a whole data set's masks, around their mean."""
    found = torch.cat([describe_edges(masks) for masks in batches])
    return F.normalize(found - found.mean(dim=0))


def describe_edges(masks: Tensor) -> Tensor:
    """(B, EDGE_NUMBERS) for `masks` (B, 1, S, S) in [0, 1], the same for a mask and its mirror image, as views are.

    It is a pyramid of histograms of oriented gradients (Bosch et al. 2007), and the object's share of each cell.
    """
    return (_pyramid(masks) + _pyramid(masks.flip(-1))) / 2


def _pyramid(masks: Tensor) -> Tensor:
    smooth = F.pad(F.avg_pool2d(F.pad(masks, [1] * 4, "replicate"), 3, 1), [1] * 4, "replicate")
    down, across = smooth[..., 2:, 1:-1] - smooth[..., :-2, 1:-1], smooth[..., 1:-1, 2:] - smooth[..., 1:-1, :-2]
    strength = torch.hypot(down, across)
    angles = torch.arange(DIRECTIONS, device=masks.device)[:, None, None] * (2 * math.pi / DIRECTIONS)
    cosines = (across * angles.cos() + down * angles.sin()) / (strength + 1e-6)
    finest = F.adaptive_avg_pool2d(cosines.clamp(min=0) ** SHARPNESS * strength, GRIDS[-1])
    histograms = [F.normalize(F.adaptive_avg_pool2d(finest, cells).flatten(1).sqrt()) for cells in GRIDS]
    return torch.cat([*histograms, F.adaptive_avg_pool2d(masks, GRIDS[-1]).flatten(1) / GRIDS[-1]], dim=1)
