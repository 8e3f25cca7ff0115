"""The settings that describe a user's model, and what planning knows of the one that a study starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spcl.config.backbones import TIMM
from spcl.config.groups import CHECKPOINT_KEYS
from spcl.config.keys import Keys, to_settings, without_unset
from spcl.errors import UserError


@dataclass(frozen=True)
class Hints:
    """The user's options for the models. All but `image_size` supply what a checkpoint or a module does not record."""

    backbone: str | None = None
    prefix: str | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    image_size: int | None = None
    classes: Sequence[str] | None = None


@dataclass(frozen=True)
class InitModel:
    """A study saves it as JSON."""

    typed: str
    hints: dict[str, Any]
    name: str
    account: str
    fingerprint: str
    backbone: str
    classes: list[str]  # of its own head, or none if nothing names them
    view: dict[str, Any]  # its values of VIEW_KEYS
    outputs: int = 0  # how many classes its trained head tells apart, or 0 without one


def is_checkpoint(typed: str) -> bool:
    return Path(typed).expanduser().is_file()


def read_hints(given: Keys, has_checkpoint: bool) -> Hints:
    keys = {key: value for key, value in without_unset(given).items() if key in (*CHECKPOINT_KEYS, "image_size")}
    if {"mean", "std"} & set(keys) and not has_checkpoint:
        raise UserError("mean= and std= are for a checkpoint. Any other model brings its own, so leave them out.")
    if ("mean" in keys) != ("std" in keys):
        raise UserError("Give both mean= and std=, as in mean=0.5 std=0.5.")
    backbone = keys.get("backbone")
    if str(backbone).startswith(TIMM):  # it may have a tag, which a backbone to train from nothing may not
        del keys["backbone"]
    settings = to_settings(keys)
    mean, std = list(settings.mean), list(settings.std)
    if mean and std and not (0 <= min(mean) <= max(mean) <= 1 and 0 < min(std) <= max(std) <= 1):
        raise UserError(
            "mean= and std= are for pixels of 0 to 1, and std= is above 0. Divide those for 0 to 255 by 255."
        )
    return Hints(
        backbone, given.get("prefix"), mean or None, std or None, keys.get("image_size") and settings.image_size
    )
