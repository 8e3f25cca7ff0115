"""The losses. Each is a mean over the batch, and all embeddings and prototypes are unit length.

Equations with no other source are from Zhao, Li and Lee, "The Benefits of Incorporating Shape Priors in
Contrastive Learning", which writes them as sums. S-PCL's loss, its equation 4, is `info_nce` plus `proto_nce` on
silhouettes' prototypes: see `training.learners.moco.Moco.forward`.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from spcl.objectives.prototypes import LEFT_OUT, Prototypes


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


def pull_to_prototypes(queries: Tensor, own: Tensor, prototypes: Prototypes, ranks: Tensor, negatives: int) -> Tensor:
    """ProtoNCE against some of one clustering's prototypes."""
    contrasted = choose_contrasted(ranks, prototypes.sizes > 0, own, negatives)
    return proto_nce(queries, prototypes.vectors, prototypes.concentrations, own, contrasted)


def sup_con(first: Tensor, second: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Khosla et al. (2020), equation 2, as a mean over the 2B views (B, D) of images with `labels` (B,).

    A view's positives are all other views of its class, and the mean over them is outside the logarithm.
    """
    views, labels = torch.cat([first, second]), torch.cat([labels, labels])
    itself = torch.eye(len(views), dtype=torch.bool, device=views.device)
    log_shares = (views @ views.T / temperature).masked_fill(itself, -torch.inf).log_softmax(dim=1)  # (2B, 2B)
    positive = (labels[:, None] == labels) & ~itself
    return -(log_shares.masked_fill(~positive, 0).sum(dim=1) / positive.sum(dim=1)).mean()


def nt_xent(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """SimCLR's loss (Chen et al. 2020, equation 1), which is SupCon with each image a class of its own."""
    return sup_con(first, second, torch.arange(len(first), device=first.device), temperature)


def byol_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    """Grill et al. (2020), equation 2, summed over both ways round. Each is (2, B, D), of any length."""
    return (2 - 2 * F.cosine_similarity(predicted, wanted.flip(0), dim=2)).sum(dim=0).mean()


def dino_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Caron et al. (2021), algorithm 1: the cross-entropy between the two views' logits (2, B, K), both ways round."""
    return -(teacher.flip(0).softmax(dim=2) * student.log_softmax(dim=2)).sum(dim=2).mean()


def heads_loss(logits: Tensor, labels: Tensor, is_real: Tensor, smoothing: float = 0) -> Tensor:
    """Cross-entropy for a classifier with heads for shape, texture and background (Sauer and Geiger 2021).

    `logits` are (B, heads, classes) and `labels` (B, heads or more). A real image trains the mean of the heads'
    logits. A counterfactual trains each head on its own label.
    """
    together = F.cross_entropy(logits.mean(dim=1), labels[:, 0], reduction="none", label_smoothing=smoothing)
    apart = F.cross_entropy(logits.transpose(1, 2), labels[:, : logits.shape[1]], reduction="none").sum(dim=1)
    return torch.where(is_real, together, apart).mean()


def evidence_loss(logits: Tensor, labels: Tensor, masks: Tensor, smoothing: float = 0.1) -> Tensor:
    """(B,), for the `logits` (B, classes, h, w) of each place: the object tells the class, and the ground tells none.

    A place that is half covered by its mask (B, 1, S, S) counts as the object's.
    """
    height, width = logits.shape[2:]
    on_object = (2 * F.adaptive_avg_pool2d(masks, (height, width))[:, 0]).clamp(max=1) * (1 - smoothing)
    own = F.cross_entropy(logits, labels[:, None, None].expand_as(on_object), reduction="none")
    return (-logits.log_softmax(dim=1).mean(dim=1)).lerp(own, on_object).mean(dim=(1, 2))
