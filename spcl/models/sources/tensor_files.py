"""The content of a checkpoint file, read without running any of its code."""

import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from spcl.errors import UserError

MOST_NESTED = 8
LOAD_ERRORS = (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError, TypeError)


class Placeholder(dict):
    """Replaces any object that the saving program pickled, such as its settings, so that none of its code runs."""

    state: Any = None

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_file(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A file's tensors and its other values, with nested keys joined by dots: `state_dict.conv1.weight`, `args.lr`."""
    try:
        saved = _read_safetensors(path) if path.suffix == ".safetensors" else _unpickle(path)
    except LOAD_ERRORS as error:
        raise UserError(
            f"{path} is damaged, or is not a checkpoint that loads without running code. Where you trust it, save its "
            "weights alone with torch.save(model.state_dict(), FILE)."
        ) from error
    content = dict(_flatten(saved, "", MOST_NESTED))
    # torch.compile adds `_orig_mod`.
    tensors = {key.replace("_orig_mod.", ""): each for key, each in content.items() if isinstance(each, Tensor)}
    if not tensors:
        raise UserError(f"{path} has no weights in a dictionary. Save a state_dict.")
    return tensors, {key: each for key, each in content.items() if not isinstance(each, Tensor)}


def _flatten(saved: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """The tensors within a pickled object are left out, since its code would be needed to use them."""
    if depth and isinstance(saved, Placeholder):
        state, saved.state = saved.state, None  # read once, since the nodes of a configuration point to their parents
        yield from (each for each in _flatten(state, prefix, depth - 1) if not isinstance(each[1], Tensor))
    if depth and isinstance(saved, Mapping):
        for key, value in saved.items():
            yield f"{prefix}{key}", value
            yield from _flatten(value, f"{prefix}{key}.", depth - 1)


def _read_safetensors(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        metadata: dict[str, Any] = file.metadata() or {}
    for key, text in metadata.items():
        with suppress(ValueError):
            metadata[key] = json.loads(text)
    return metadata | load_file(path)


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"  # MoCo's and PCL's own files are older than that format
    unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else ["argparse.Namespace"]
    stand_ins: list[Any] = [
        (_plain_dict if name == "collections.defaultdict" else Placeholder, name) for name in unsafe
    ]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, "cpu", weights_only=True)


def _plain_dict(*arguments: Any) -> dict[Any, Any]:
    return {}
