"""Cross-entropy for a classifier with heads for shape, texture and background (Sauer and Geiger 2021)."""

import torch
from torch import Tensor
from torch.nn import functional as F


def heads_loss(logits: Tensor, labels: Tensor, is_real: Tensor) -> Tensor:
    """The mean over images, for `logits` (B, heads, classes) and `labels` (B, heads or more).

    A real image trains the mean of the heads' logits. A counterfactual trains each head on its own label.
    """
    together = F.cross_entropy(logits.mean(dim=1), labels[:, 0], reduction="none")
    apart = F.cross_entropy(logits.transpose(1, 2), labels[:, : logits.shape[1]], reduction="none").sum(dim=1)
    return torch.where(is_real, together, apart).mean()
