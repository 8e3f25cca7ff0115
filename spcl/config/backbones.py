"""The backbones that can be trained, by name."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from spcl.errors import nearest

TIMM, HF = "timm:", "hf:"


class Size(NamedTuple):
    operations: float  # billions, for one 224 px image's forward pass
    parameters: float  # millions, with the projection head
    width: int = 2048  # of its features


SIZES = {
    "small": Size(0.4, 0.35, 128),
    "resnet18": Size(3.6, 11.6, 512),
    "resnet34": Size(7.4, 21.7, 512),
    "resnet50": Size(8.2, 28.3),
    "resnet101": Size(15.6, 47.3),
    "resnet152": Size(23.0, 62.9),
    "resnext50_32x4d": Size(8.5, 27.7),
    "resnext101_32x8d": Size(32.8, 91.5),
    "resnext101_64x4d": Size(30.9, 86.1),
    "wide_resnet50_2": Size(22.8, 71.6),
    "wide_resnet101_2": Size(45.5, 129.6),
}


def size_of(backbone: str) -> Size:
    """A network from timm or transformers is assumed to be large, unless it has the name of one of ours."""
    return SIZES.get(backbone.removeprefix(TIMM).partition(".")[0], SIZES["resnext101_32x8d"])


def _with_torch(name: str) -> Any:
    """Only timm and torchvision know their other networks, so planning for one takes the seconds to import them."""
    return pkgutil.resolve_name(f"spcl.models.{name}")


def check_backbone(name: str) -> str:
    if name.startswith(TIMM):
        _with_torch("sources.from_timm").check_untrained(name.removeprefix(TIMM))
    elif name not in SIZES and name not in (others := _with_torch("sources.from_torchvision").names()):
        hint = nearest(name, [*SIZES, *others]) or "Choose small, or a classifier of torchvision's."
        raise ValueError(f"it is not known. {hint} For a network of timm's, write {TIMM}NAME.")
    return name


def is_transformer(backbone: str) -> bool:
    return backbone not in SIZES and _with_torch("backbones").is_transformer(backbone)


class Architecture(NamedTuple):
    """The network that training starts from."""

    name: str
    side: int | None = None  # of the images that it will see
    patch_size: int | None = None
    stored: Path | None = None  # the store's folder of a trained model. Without one it is untrained

    @classmethod
    def of(cls, settings: Mapping[str, Any], stored: Path | None = None) -> Self:
        """An untrained network's job has the sizes only if they shape its weights."""
        return cls(settings["backbone"], settings.get("image_size"), settings.get("patch_size"), stored)

    @property
    def timm_options(self) -> dict[str, Any]:
        """What timm must be told, if the network is not as timm builds it by default."""
        return _with_torch("sources.from_timm").options_for(self) if self.name.startswith(TIMM) else {}


def can_run(architecture: Architecture) -> bool:
    """A ResNet takes any image size. A transformer's patches must tile it, and some other networks have a minimum."""
    if architecture.patch_size and not architecture.name.startswith(TIMM):
        return False
    return architecture.name in SIZES or _with_torch("backbones").can_run(architecture)
