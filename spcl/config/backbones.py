"""The backbones that can be trained, by name."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from spcl.errors import nearest, suggest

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


def check_backbone(name: str) -> str:
    if name in SIZES:
        return name
    if not name.startswith(TIMM):
        raise ValueError(f"it is not known. {suggest(name, SIZES)} For a network of timm's, write {TIMM}NAME.")
    import timm  # takes seconds, but a mistyped name should not wait for the data to be packed

    architecture, dot, _ = name.removeprefix(TIMM).partition(".")
    if not timm.is_model(architecture):
        raise ValueError(f"timm has no such network. {nearest(architecture, timm.list_models())}".strip())
    if dot:
        raise ValueError(f"training starts from random weights, so name the network alone: {TIMM}{architecture}")
    return name


def create_timm_model(name: str, options: Mapping[str, Any]) -> Any:
    """A plain ViT is built to take any size that its patches tile."""
    import timm

    name = name.removeprefix(TIMM)
    is_vit = ":" not in name and timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])
    return timm.create_model(name, **{**options, "dynamic_img_size": True} if is_vit else options)


@cache
def is_transformer(backbone: str) -> bool:
    """Whether it has attention, and no batch norm."""
    if not backbone.startswith(TIMM):
        return False
    kinds = {type(module).__name__ for module in create_timm_model(backbone, {}).modules()}
    return any("Attention" in kind for kind in kinds) and not any("BatchNorm" in kind for kind in kinds)


class Architecture(NamedTuple):
    """An untrained network."""

    name: str
    side: int | None = None  # of the images that it will see
    patch_size: int | None = None

    @property
    def timm_options(self) -> dict[str, Any]:
        """What timm must be told, if the network is not as timm builds it by default."""
        if not self.name.startswith(TIMM):
            return {}
        import timm

        about = timm.models.resolve_pretrained_cfg(self.name.removeprefix(TIMM))
        is_resized = about.fixed_input_size and self.side not in (None, about.input_size[-1])
        options = {"img_size": self.side if is_resized else None, "patch_size": self.patch_size}
        return {name: value for name, value in options.items() if value}


@cache
def can_run(architecture: Architecture) -> bool:
    """A ResNet takes any image size. A transformer's patches must tile it, and some other networks have a minimum."""
    name, side, patch_size = architecture
    if not name.startswith(TIMM):
        return patch_size is None
    import torch

    assert side
    try:
        with torch.no_grad():
            create_timm_model(name, architecture.timm_options).eval()(torch.zeros(1, 3, side, side))
    except (AssertionError, RuntimeError, TypeError, ValueError):
        return False
    return True
