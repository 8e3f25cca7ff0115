"""Losses over two views of each image in a batch. All vectors are unit length."""

import torch
from torch import Tensor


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
