"""A checkpoint is one safetensors file, so it is replaced atomically and loads without running any code."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from spcl.errors import UserError
from spcl.files import check_format, replacing

FORMAT = 1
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


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
