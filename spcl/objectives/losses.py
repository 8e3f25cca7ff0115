"""The losses of Zhao, Li and Lee, "The Benefits of Incorporating Shape Priors in Contrastive Learning".

Each is a mean over the batch, where the paper writes a sum. All vectors are unit length.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from spcl.objectives.prototypes import LEFT_OUT


def info_nce(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Equation 1: `queries` (B, D) are v, `keys` (B, D) their positives v′, and `negatives` (Q, D) the queue."""
    positive = (queries * keys).sum(dim=1, keepdim=True)
    logits = torch.cat([positive, queries @ negatives.T], dim=1) / temperature  # (B, 1 + Q)
    return -logits.log_softmax(dim=1)[:, 0].mean()


def proto_nce(
    queries: Tensor, prototypes: Tensor, concentrations: Tensor, own: Tensor, contrasted: Tensor | None = None
) -> Tensor:
    """Equation 2 (ProtoNCE), and equation 3 (ShapeProtoNCE) when the prototypes are of silhouettes.

    `prototypes` (K, D) are c or s, `concentrations` (K,) are φ, and `own` (B,) is each query's cluster p.
    `contrasted` (B, K) says which prototypes enter each denominator; by default all do. Each counts once,
    as in the paper. PCL's code counts a prototype again for every image of the batch that shares it.
    A query whose cluster is LEFT_OUT adds zero to the mean.
    """
    logits = queries @ prototypes.T / concentrations  # (B, K)
    if contrasted is not None:
        logits = logits.masked_fill(~contrasted, -torch.inf)
    return F.cross_entropy(logits, own, ignore_index=LEFT_OUT, reduction="sum") / len(own)


def choose_contrasted(ranks: Tensor, filled: Tensor, own: Tensor, negatives: int) -> Tensor:
    """(B, K): each query's own prototype, and the `negatives` others of lowest rank, or all that exist.

    `ranks` (K,) orders the clusters, those that are `filled` (K,) first. An empty one is never chosen.
    """
    limit = negatives + (ranks[own] < negatives).long()  # (B,), one more where a query's own is among them
    is_own = torch.arange(len(ranks), device=own.device) == own[:, None]
    return is_own | (filled & (ranks < limit[:, None]))
