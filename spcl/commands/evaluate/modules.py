"""Score a `torch.nn.Module` that exists only in this process."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spcl.commands.evaluate.command import evaluate
from spcl.errors import UserError
from spcl.models.sources.from_module import lend


def evaluate_module(
    module: nn.Module, out: Path, classes: Sequence[str] | None, name: str, settings: Mapping[str, Any]
) -> list[dict[str, Any]]:
    if not isinstance(module, nn.Module):
        raise UserError(
            f"Give a torch.nn.Module, not a {type(module).__name__}. `spcl evaluate` reads names and files."
        )
    keys = {key: _as_typed(value) for key, value in settings.items() if value is not None}
    keys |= {"classes": list(classes)} if classes else {}
    threads = torch.get_num_threads()
    tf32 = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    try:
        with lend(module, name, may_classify=classes is None or len(classes) > 0) as argument:
            return evaluate([argument], keys, out).metrics
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = tf32


def _as_typed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_typed, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
