"""A frozen network, from an entry of the store that training or an import has made."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from spcl.augment.views import MEAN, STD
from spcl.models.backbones import build_backbone
from spcl.study.networks import TIMM
from spcl.study.store import BACKBONE
from spcl.training.checkpoints import load_checkpoint

HISTORY = "history.json"  # of an imported model: the `classes` that it tells apart, and the images it was `trained_on`


class Pretrained(nn.Module):
    """One of timm's models, for images with our normalisation. It gives features, or with its head logits."""

    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float], with_head: bool) -> None:
        super().__init__()
        self.model, self.with_head = model, with_head
        ours_mean, ours_std, its_mean, its_std = torch.tensor([MEAN, STD, mean, std])[..., None, None]
        self.scale, self.shift = nn.Buffer(ours_std / its_std), nn.Buffer((ours_mean - its_mean) / its_std)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.model.forward_features(images * self.scale + self.shift)
        return self.model.forward_head(maps, pre_logits=not self.with_head).flatten(1)


def build_frozen(weights: Mapping[str, Tensor], facts: Mapping[str, Any], with_own_head: bool = False) -> nn.Module:
    """Every weight must be there, and no other."""
    if "mean" in facts:
        import timm

        model = timm.create_model(facts["backbone"].removeprefix(TIMM), num_classes=facts["outputs"])
        model.load_state_dict(weights)
        network: nn.Module = Pretrained(model, facts["mean"], facts["std"], with_own_head)
    else:
        network = build_backbone(facts["backbone"])[0]
        network.load_state_dict(weights)
    return network.eval().requires_grad_(False)


def load_frozen(folder: Path, with_own_head: bool = False) -> nn.Module:
    return build_frozen(*load_checkpoint(folder / BACKBONE), with_own_head)
