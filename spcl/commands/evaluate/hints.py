"""The keys and options of `spcl evaluate` that describe its models, where a study's keys describe its own."""

import re
from collections.abc import Sequence
from math import isfinite
from pathlib import Path

from spcl.config.backbones import TIMM
from spcl.config.keys import Keys, to_settings, without_unset
from spcl.errors import UserError
from spcl.models.reading import Hints

CHECKPOINT_KEYS = ("backbone", "mean", "std")


def read_hints(typed: Sequence[str], given: Keys, prefix: str | None) -> Hints:
    keys = without_unset(given)
    if {"mean", "std"} & set(keys) and not any(Path(each).expanduser().is_file() for each in typed):
        raise UserError("mean= and std= are for a checkpoint. A cell and timm:NAME bring their own, so leave them out.")
    if ("mean" in keys) != ("std" in keys):
        raise UserError("Give both mean= and std=, as in mean=0.5 std=0.5.")
    mean, std = (_read_channels(key, keys[key]) if key in keys else None for key in ("mean", "std"))
    if mean and std and not (0 <= min(mean) <= max(mean) <= 1 and 0 < min(std) <= max(std) <= 1):
        raise UserError(
            "mean= and std= are for pixels of 0 to 1, and std= is above 0. Divide those for 0 to 255 by 255."
        )
    backbone = keys.get("backbone")
    if backbone and not backbone.startswith(TIMM):
        to_settings({"backbone": backbone})
    image_size = to_settings({"image_size": keys["image_size"]}).image_size if "image_size" in keys else None
    return Hints(backbone, prefix, mean, std, image_size)


def _read_channels(key: str, text: str) -> list[float]:
    try:
        values = [float(word) for word in re.findall(r"[^,\s\[\]()]+", text)]
    except ValueError:
        values = []
    if len(values) not in (1, 3) or not all(map(isfinite, values)):
        raise UserError(f"{key}={text}: give one number, or three for red, green and blue, as in {key}=0.5,0.5,0.5.")
    return values * (3 // len(values))
