"""The content of a checkpoint file, read without running any of its code."""

import json
import pickle
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch._weights_only_unpickler import get_globals_in_pkl

from spcl.errors import UserError
from spcl.models.pretrained import RUN_ERRORS

MOST_NESTED = 8
LOAD_ERRORS = (SafetensorError, pickle.UnpicklingError, EOFError, LookupError, struct.error, *RUN_ERRORS)


class _LikeDict(type):
    """torch's safe loader fills only a class that equals `dict`. A placeholder adds no code to filling one."""

    __hash__ = type.__hash__

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is dict


class Placeholder(dict, metaclass=_LikeDict):
    """Replaces any object that the saving program pickled, such as its settings, so that none of its code runs."""

    state: Any = None
    __class__: Any = list  # so that the loader will also append to it, as to a deque or a subclass of list
    __hash__ = object.__hash__  # type: ignore[assignment]  # it may be a key, as an enum is

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, items: Any) -> None:
        pass

    append = extend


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
    with torch.serialization.safe_globals([(Placeholder, name) for name in _classes_named(path)]):
        return torch.load(path, "cpu", weights_only=True)


def _classes_named(path: Path) -> Iterable[str]:
    """torch's own safe classes keep their meaning, whether or not they are among these."""
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            return torch.serialization.get_unsafe_globals_in_checkpoint(path)
        file.seek(0)  # before torch 1.6, the content was the fourth of several pickles
        return [get_globals_in_pkl(file) for _ in range(4)][-1]
