"""Score a `torch.nn.Module` that exists only in this process."""

import copy
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spcl.commands.evaluate.command import evaluate
from spcl.config.init import read_hints
from spcl.config.settings import Settings
from spcl.datasets.categories import wnids
from spcl.errors import UserError
from spcl.models.stored import LIVE_MODULES, build_pretrained


def evaluate_module(
    module: nn.Module, out: Path, classes: Sequence[str] | None, name: str, settings: Mapping[str, Any]
) -> list[dict[str, Any]]:
    if not isinstance(module, nn.Module):
        raise UserError(
            f"Give a torch.nn.Module, not a {type(module).__name__}. `spcl evaluate` reads names and files."
        )
    keys = {key: _as_typed(value) for key, value in settings.items() if value is not None}
    hints, typed, threads = read_hints(keys, has_checkpoint=True), f"{name}#{uuid.uuid4().hex}", torch.get_num_threads()
    LIVE_MODULES[typed] = copy.deepcopy(module).cpu().float()
    tf32 = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    try:
        width = _count_outputs(typed, hints.image_size or Settings.image_size)
        classes = (wnids() if width == len(wnids()) else []) if classes is None else list(classes)
        if classes and len(classes) != width:
            raise UserError(f"The module has {width:,} outputs, and classes has {len(classes):,} names. Give one each.")
        return evaluate([typed], keys, out, replace(hints, classes=classes)).metrics
    finally:
        del LIVE_MODULES[typed]
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = tf32


def _as_typed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_typed, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@torch.no_grad()
def _count_outputs(typed: str, side: int) -> int:
    try:
        return build_pretrained(None, {"backbone": typed, "classifies": False})(torch.zeros(2, 3, side, side)).shape[1]
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"The module cannot take images of (2, 3, {side}, {side}): {error}. Give its image_size."
        ) from error
