"""Optimisers, and how the learning rate and the prototype term's weight change from epoch to epoch."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from spcl.config.settings import Settings
from spcl.jobs.tree import fading_epochs
from spcl.training.soap import Soap

FINETUNE_MILESTONES = (1 / 3, 2 / 3)  # epochs 15 and 30 of 45
RISING_STEPS, FALLING_SHARE = 10, 2 / 3


def build_optimiser(weights: list[nn.Parameter], settings: Settings) -> torch.optim.Optimizer:
    """An optimiser with its state already allocated, so that checkpoints have the same keys from the first step."""
    lr, momentum, decay = settings.lr, settings.momentum, settings.weight_decay
    if settings.optimiser == "soap":
        return Soap(weights, lr, momentum, decay)
    matrices = [weight for weight in weights if weight.ndim > 1]
    vectors = [weight for weight in weights if weight.ndim <= 1]  # biases and norms
    optimiser: torch.optim.Optimizer
    groups: list[dict[str, Any]]
    if settings.optimiser == "adam":
        optimiser = torch.optim.Adam(weights, lr, (momentum, 0.999), weight_decay=decay, fused=True)
    elif settings.optimiser == "adamw":
        groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
        optimiser = torch.optim.AdamW(groups, lr, (momentum, 0.999), fused=True)
    elif settings.optimiser == "lars":
        from timm.optim import Lars  # slow to import

        # As in SimCLR, biases and batch norm get neither decay nor adaptation.
        groups = [{"params": matrices, "weight_decay": decay, "always_adapt": True}, {"params": vectors}]
        optimiser = Lars(groups, lr, momentum)
    else:
        optimiser = torch.optim.SGD(weights, lr, momentum, weight_decay=decay, fused=True)
    for weight in weights:
        if settings.optimiser in ("adam", "adamw"):
            state = {"exp_avg": torch.zeros_like(weight), "exp_avg_sq": torch.zeros_like(weight)}
            optimiser.state[weight] = state | {"step": torch.zeros((), device=weight.device)}
        else:
            optimiser.state[weight] = {"momentum_buffer": torch.zeros_like(weight)}
    return optimiser


def named_state(optimiser: torch.optim.Optimizer, weights: Mapping[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    for name, weight in weights.items():
        for part, tensor in optimiser.state[weight].items():
            yield f"{part.removesuffix('_buffer')}.{name}", tensor


def learning_rate(settings: Settings, done: int, budget: int) -> float:
    """After `done` epochs: a cosine over the budget, or in fine-tuning a tenfold fall after each third."""
    if not settings.finetune_epochs:
        return settings.lr * (1 + math.cos(math.pi * done / budget)) / 2
    epochs = min(settings.finetune_epochs, budget)
    falls = sum(done - (budget - epochs) >= max(1, round(share * epochs)) for share in FINETUNE_MILESTONES)
    return settings.lr * 0.1**falls


def warming_up(share: float, step: int, steps: int) -> float:
    """The factor on the rate, which rises in a line to 1 over this share of the steps."""
    return min(1, (step + 1) / max(1, share * steps))


def finetuning_rate(lr: float, step: int, steps: int) -> float:
    """From a trained model the rate changes every step: it rises, holds, and falls in a line to nothing."""
    return lr * min((step + 1) / RISING_STEPS, 1, (1 - step / steps) / FALLING_SHARE)


def prototype_weight(settings: Settings, done: int, budget: int) -> float:
    """1, but during a fade a straight line from 1 in the epoch before it to 0 in the epoch after."""
    fading = fading_epochs(budget, settings)
    return (fading.stop - done) / (len(fading) + 1) if done in fading else 1.0
