"""A checkpoint is one safetensors file, so it is replaced atomically and loads without running any code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from spcl.errors import UserError
from spcl.files import check_format, replacing

FORMAT = 1
EXPORT = "spcl_export"  # the key of an exported file's metadata
STATE = "state.safetensors"
ASSIGNMENTS = "assignments"  # a folder with epoch<n>.npz, which holds an array k<K> for each clustering


def save_checkpoint(path: Path, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    contiguous = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as scratch:
        # Written by Python, so that a full disk is an OSError like any other.
        scratch.write_bytes(save(contiguous, {"spcl": json.dumps({"format": FORMAT, **facts})}))


def load_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            facts = json.loads(file.metadata()["spcl"])
    except SafetensorError as error:
        raise UserError(
            f"The checkpoint {path} is truncated or damaged ({error}). "
            f"Delete the folder {path.parent} and run again, to redo that job alone."
        ) from error
    check_format(facts.pop("format"), FORMAT, path)
    return tensors, facts


def read_export_facts(path: Path) -> dict[str, Any]:
    """What `spcl export` wrote into a file beside the weights. Of any other file, nothing."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads((file.metadata() or {}).get(EXPORT, "{}"))
    except SafetensorError:
        return {}


def save_assignments(folder: Path, epoch: int, by_count: dict[int, Tensor]) -> None:
    """Each image's cluster at each K. They are signed, since an image that was left out has -1."""
    arrays: dict[str, Any] = {
        f"k{count}": each.cpu().numpy().astype(np.min_scalar_type(-count)) for count, each in by_count.items()
    }
    with replacing(folder / ASSIGNMENTS / f"epoch{epoch}.npz") as scratch:
        np.savez(scratch, **arrays)


def load_assignments(folder: Path, epoch: int) -> dict[int, np.ndarray]:
    with np.load(folder / ASSIGNMENTS / f"epoch{epoch}.npz") as arrays:
        return {int(name[1:]): each.astype(np.int64) for name, each in arrays.items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
