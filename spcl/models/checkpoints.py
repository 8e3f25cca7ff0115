"""A checkpoint is one safetensors file, so it is replaced atomically and loads without running any code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from spcl.errors import UserError
from spcl.files import check_format, replacing

FORMAT = 2  # format 1 has no checksum


def save_checkpoint(path: Path, tensors: dict[str, Tensor], metadata: dict[str, Any]) -> None:
    # Copies, since safetensors refuses tensors that share memory, as those of a layer that a network uses twice do.
    tensors = {name: each.detach().to("cpu", copy=True).contiguous() for name, each in tensors.items()}
    about = {"format": FORMAT, **metadata, "checksum": _checksum(tensors, metadata)}
    with replacing(path) as scratch:
        # Written by Python, so that a full disk is an OSError like any other.
        scratch.write_bytes(save(tensors, {"spcl": json.dumps(about)}))


def load_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            metadata = json.loads((file.metadata() or {})["spcl"])
    except (FileNotFoundError, SafetensorError, KeyError, ValueError) as error:
        raise damaged(path, str(error)) from error
    version = metadata.pop("format")
    check_format(version, FORMAT, path)
    if version > 1 and metadata.pop("checksum", None) != _checksum(tensors, metadata):
        raise damaged(path, "its content does not match its checksum")
    return tensors, metadata


def damaged(path: Path, why: str, folder: Path | None = None) -> UserError:
    return UserError(
        f"The checkpoint {path} is truncated or damaged ({why}). "
        f"Delete the folder {folder or path.parent} and run again, to redo that job alone."
    )


def _checksum(tensors: dict[str, Tensor], metadata: dict[str, Any]) -> str:
    content = hashlib.sha256(json.dumps(metadata).encode())
    for name, tensor in sorted(tensors.items()):
        content.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        content.update(tensor.flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
