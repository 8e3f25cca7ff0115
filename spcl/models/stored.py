"""A network in an entry of the store that training or an import has made."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn

from spcl.config.backbones import TIMM, Architecture
from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.models.checkpoints import load_checkpoint, save_checkpoint
from spcl.models.pretrained import RUN_ERRORS, NetworkConfig, Pretrained, build_network
from spcl.store.entries import BACKBONE, CLASSIFIER

TRAINED_SHARE = 0.75  # of a stored model's tensors, from the input on. In a ResNet-18 that is all but the last stage


def save_network(folder: Path, network: Pretrained) -> None:
    """A head that is kept apart is not saved."""
    save_checkpoint(folder / BACKBONE, network.weights(), dict(network.config))


def read_backbone(folder: Path) -> tuple[NetworkConfig, dict[str, Tensor]]:
    weights, config = load_checkpoint(folder / BACKBONE)
    return cast(NetworkConfig, config), weights


def read_classifier(folder: Path) -> dict[str, Tensor]:
    return load_checkpoint(folder / CLASSIFIER)[0] if (folder / CLASSIFIER).exists() else {}


def load_pretrained(folder: Path) -> Pretrained:
    return build_network(*read_backbone(folder), read_classifier(folder))


def is_bare(config: NetworkConfig) -> bool:
    """Whether it is a backbone as spcl builds one, with no head and with spcl's normalisation."""
    return "mean" not in config and ":" not in config["backbone"].removeprefix(TIMM)


def has_projection(config: NetworkConfig, classes: Sequence[str]) -> bool:
    """Before 0.7.0, the projection of timm's CLIP models was stored as if it were a head."""
    logits = config.get("timm_options", {}).get("num_classes")
    if classes or not logits:
        return False
    from spcl.models.sources import from_timm

    return from_timm.is_projection(config["backbone"].removeprefix(TIMM), logits)


def feature_extractor(network: Pretrained) -> nn.Module:
    """From images with spcl's normalisation to features. A bare backbone is not wrapped."""
    return network.model if is_bare(network.config) else network


def start_backbone(start: str | Architecture, trained_share: float = TRAINED_SHARE) -> tuple[nn.Module, int]:
    """A backbone to train, and its width: an untrained one, or a stored model.

    A stored model's head stays frozen, and by default so do its last layers, on which the head depends most.
    """
    if isinstance(start, str) or start.stored is None:
        return build_backbone(start)
    assert start.side
    network = load_pretrained(start.stored)
    weights = list(network.model.requires_grad_().parameters())
    try:
        features = network(torch.zeros(1, 3, start.side, start.side))
    except RUN_ERRORS as error:
        raise UserError(
            f"{network.config['backbone']} cannot take training_size={start.side}. Leave it out."
        ) from error
    gradients = torch.autograd.grad(features.sum(), weights, allow_unused=True)
    body = [weight for weight, gradient in zip(weights, gradients, strict=True) if gradient is not None]
    network.requires_grad_(False)
    for weight in body[: ceil(trained_share * len(body))]:
        weight.requires_grad_()
    return network, features.shape[1]
