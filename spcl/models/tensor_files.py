"""The tensors in a checkpoint file, read without running any of its code."""

import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from spcl.errors import UserError

MOST_NESTED = 4
LOAD_ERRORS = (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError, TypeError)


class Placeholder(dict):
    """Replaces any object that the saving program pickled, such as its settings, so that none of its code runs."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        pass


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A file's tensors, with the keys of nested dictionaries joined by dots: `state_dict.conv1.weight`."""
    try:
        saved: Any = load_file(path) if path.suffix == ".safetensors" else _unpickle(path)
    except LOAD_ERRORS as error:
        raise UserError(
            f"{path} is damaged, or is not a checkpoint that loads without running code. Where you trust it, save its "
            "weights alone with torch.save(model.state_dict(), FILE)."
        ) from error
    if not (tensors := dict(_flatten(saved, "", MOST_NESTED))):
        raise UserError(f"{path} has no weights in a dictionary. Save a state_dict.")
    return {key.replace("_orig_mod.", ""): each for key, each in tensors.items()}  # as torch.compile leaves them


def _flatten(saved: Any, prefix: str, depth: int) -> Iterator[tuple[str, Tensor]]:
    if depth == 0 or not isinstance(saved, Mapping):
        return
    for key, value in saved.items():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        yield from _flatten(value, f"{prefix}{key}.", depth - 1)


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
