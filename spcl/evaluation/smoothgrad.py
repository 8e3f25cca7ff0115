"""SmoothGrad (Smilkov et al. 2017): which pixels the true class's logit is sensitive to."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

COPIES_AT_ONCE = 25


def smoothgrad(
    logits: Callable[[Tensor], Tensor], image: Tensor, label: int, samples: int, noise: float, rng: np.random.Generator
) -> Tensor:
    """The mean gradient (3, H, W) over `samples` copies of `image`, in [0, 1], with noise of σ = `noise`."""
    total = torch.zeros_like(image)
    for start in range(0, samples, COPIES_AT_ONCE):
        draws = rng.standard_normal((min(COPIES_AT_ONCE, samples - start), *image.shape), np.float32)
        copies = (image + noise * torch.from_numpy(draws).to(image.device)).requires_grad_()
        total += torch.autograd.grad(logits(copies)[:, label].sum(), copies)[0].sum(dim=0)
    return total / samples
