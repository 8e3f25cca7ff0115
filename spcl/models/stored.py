"""A network from an entry of the store that training or an import has made."""

from collections.abc import Mapping
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spcl.config.backbones import HF, TIMM, Architecture, create_timm_model
from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.models.checkpoints import load_checkpoint
from spcl.models.pretrained import OwnHead, Pretrained, ResNet, TimmModel, TransformersModel, UsersModule, runs_at
from spcl.store.entries import BACKBONE, CLASSIFIER

# The modules that `spcl.api.evaluate` is scoring, by name. Their code cannot be stored.
LIVE_MODULES: dict[str, nn.Module] = {}
TRAINED_SHARE = 0.75  # of a stored model's tensors, from the input on. In a ResNet-18 that is all but the last stage


class Start(NamedTuple):
    """The model that fine-tuning starts from."""

    folder: Path  # its entry in the store
    side: int  # of the images that it will see


def build_pretrained(
    weights: Mapping[str, Tensor] | None, facts: Mapping[str, Any], classifier: Mapping[str, Tensor] = {}
) -> Pretrained:
    """A frozen network. `weights` must have exactly its keys. Without them it is untrained."""
    name = facts["backbone"]
    kind: type[Pretrained] = TimmModel if name.startswith(TIMM) else ResNet
    if name in LIVE_MODULES:
        kind, model, weights = UsersModule, LIVE_MODULES[name], None
    elif name.startswith(HF):
        from spcl.models import from_transformers

        kind, model = TransformersModel, from_transformers.build(facts["config"], facts["classifies"])
    elif "timm_options" in facts:
        model = create_timm_model(name, facts["timm_options"])
    else:
        model = build_backbone(name)[0]
    if weights is not None:
        model.load_state_dict(weights)
    return kind(model, facts, classifier).eval().requires_grad_(False)


def build_frozen(weights: Mapping[str, Tensor], facts: Mapping[str, Any], with_own_head: bool = False) -> nn.Module:
    """From images with spcl's normalisation to features, or to logits. A backbone that spcl built is not wrapped."""
    network = build_pretrained(weights, facts)
    if with_own_head:
        return OwnHead(network)
    return network if "mean" in facts else network.model


def load_pretrained(folder: Path) -> Pretrained:
    classifier = load_checkpoint(folder / CLASSIFIER)[0] if (folder / CLASSIFIER).exists() else {}
    return build_pretrained(*load_checkpoint(folder / BACKBONE), classifier)


def load_frozen(folder: Path, with_own_head: bool = False) -> nn.Module:
    return OwnHead(load_pretrained(folder)) if with_own_head else build_frozen(*load_checkpoint(folder / BACKBONE))


def start_backbone(start: str | Architecture | Start) -> tuple[nn.Module, int]:
    """A backbone to train, and its width: an untrained one by its name, or a stored model.

    A stored model's head stays frozen, and so do its last layers, on which the head depends most.
    """
    if not isinstance(start, Start):
        return build_backbone(start)
    network = load_pretrained(start.folder)
    if not runs_at(network, start.side):
        raise UserError(f"{network.facts['backbone']} cannot take training_size={start.side}. Leave it out.")
    weights = list(network.model.requires_grad_().parameters())
    features = network(torch.zeros(1, 3, start.side, start.side))
    gradients = torch.autograd.grad(features.sum(), weights, allow_unused=True)
    body = [weight for weight, gradient in zip(weights, gradients, strict=True) if gradient is not None]
    network.requires_grad_(False)
    for weight in body[: ceil(TRAINED_SHARE * len(body))]:
        weight.requires_grad_()
    return network, features.shape[1]
