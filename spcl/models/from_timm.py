"""timm's models: their weights, the preprocessing that they were made for, and other input sizes."""

from collections.abc import Mapping
from typing import Any

import timm
import torch
from torch import Tensor

from spcl.config.backbones import TIMM
from spcl.data.transform import FILTERS
from spcl.errors import UserError, nearest


def download(name: str) -> Any:
    if ":" not in name and not timm.is_model_pretrained(name):
        hint = nearest(name, timm.list_pretrained()) or "timm.list_pretrained() names those that it has."
        raise UserError(f"timm has no pretrained model {name!r}. {hint}")
    try:
        return timm.create_model(name, pretrained=True)
    except Exception as error:  # the hub's own errors, its HTTP client's and timm's share no base
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot get the weights of {TIMM}{name} ({reason}). Check the network, or give a checkpoint file."
        ) from error


def describe(name: str) -> dict[str, Any]:
    """timm's configuration of NAME.TAG, or of NAME's default tag. Nothing is downloaded."""
    if not timm.is_model(name) or (
        "." in name and name not in timm.models.get_arch_pretrained_cfgs(name.split(".")[0])
    ):
        raise UserError(f"timm has no model {name!r}. {nearest(name, timm.list_models(include_tags=True))}".strip())
    return timm.models.resolve_pretrained_cfg(name).to_dict()


def full_name(about: Mapping[str, Any]) -> str:
    return ".".join(filter(None, (about["architecture"], about.get("tag"))))


def read_transform(about: Mapping[str, Any]) -> dict[str, Any]:
    """The preprocessing in a timm configuration, as spcl's settings."""
    config = timm.data.resolve_data_config(pretrained_cfg=about)
    channels, height, width = config["input_size"]
    if channels != 3 or height != width or config["interpolation"] not in FILTERS:
        raise UserError(
            f"{TIMM}{full_name(about)} takes {channels} × {height} × {width} by {config['interpolation']} resizing, "
            f"and spcl shows square colour images, by {' or '.join(FILTERS)}."
        )
    return {"image_size": height, "centre_crop": config["crop_pct"]} | {
        key: config[key] for key in ("interpolation", "crop_mode")
    }


def resize(
    name: str, about: Mapping[str, Any], weights: dict[str, Tensor], options: dict[str, Any], side: int
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights and `create_model`'s options for another input size. timm resamples position embeddings."""
    if about.get("fixed_input_size"):
        options = options | {"img_size": side}
    own_weights = {"state_dict": dict(weights), "num_classes": options["num_classes"]}
    try:
        model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=own_weights, **options)
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, side, side))
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"timm cannot run {TIMM}{name} at image_size={side}. Its own is {about['input_size'][-1]}: leave it out."
        ) from error
    return model.state_dict(), options
