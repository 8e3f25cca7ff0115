"""The backbones that can be trained, by name."""

from functools import cache
from typing import NamedTuple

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


@cache
def takes_size(backbone: str, side: int) -> bool:
    """A ResNet takes any image size. A transformer takes only its own, and some other networks have a minimum."""
    if not backbone.startswith(TIMM):
        return True
    import timm
    import torch

    try:
        with torch.no_grad():
            timm.create_model(backbone.removeprefix(TIMM), num_classes=0).eval()(torch.zeros(1, 3, side, side))
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True
