"""Networks between an initial model and its fine-tuned self (Wortsman et al. 2022), or a little beyond it."""

import copy

import torch

from spcl.models.pretrained import Pretrained


@torch.no_grad()
def blend(initial: Pretrained, trained: Pretrained, amount: float) -> Pretrained:
    """0 gives the weights of `initial`, and 1 those of `trained`. A head that is kept apart is `trained`'s."""
    blended = copy.deepcopy(trained)
    for weight, start in zip(blended.model.parameters(), initial.model.parameters(), strict=True):
        weight.copy_(start.lerp(weight, amount))
    return blended
