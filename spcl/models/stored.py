"""A frozen network, from an entry of the store that training or an import has made."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from spcl.config.backbones import TIMM
from spcl.models.backbones import build_backbone
from spcl.models.checkpoints import load_checkpoint
from spcl.models.normalisation import Renormalise
from spcl.store.entries import BACKBONE


class Pretrained(nn.Module):
    """A timm model that returns features, or logits if `with_head`."""

    def __init__(self, model: Any, with_head: bool) -> None:
        super().__init__()
        self.model, self.with_head = model, with_head

    def forward(self, images: Tensor) -> Tensor:
        return self.model.forward_head(self.model.forward_features(images), pre_logits=not self.with_head).flatten(1)


def build_frozen(weights: Mapping[str, Tensor], facts: Mapping[str, Any], with_own_head: bool = False) -> nn.Module:
    """A frozen network for images with spcl's normalisation. `weights` must have exactly its keys."""
    if "timm_options" in facts:
        import timm

        model = timm.create_model(facts["backbone"].removeprefix(TIMM), **facts["timm_options"])
        model.load_state_dict(weights)
        network: nn.Module = Pretrained(model, with_own_head)
    else:
        network = build_backbone(facts["backbone"])[0]
        network.load_state_dict(weights)
    if "mean" in facts:
        network = nn.Sequential(Renormalise(facts["mean"], facts["std"]), network)
    return network.eval().requires_grad_(False)


def load_frozen(folder: Path, with_own_head: bool = False) -> nn.Module:
    return build_frozen(*load_checkpoint(folder / BACKBONE), with_own_head)
