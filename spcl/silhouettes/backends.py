"""Load a silhouette backend that `config.backends` declares. Only the chosen one is imported."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.errors import UserError
from spcl.silhouettes.inference import GPU_BATCH_SIZE

# (H, W, 3) uint8 RGB images to (H, W) uint8 masks, each of its image's size and 255 on the object.
Backend = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


def load_backend(name: str, weights: Path | None, device: torch.device) -> Backend:
    """`weights` is the folder of the file that the backend declares, if it declares one."""
    backend = SILHOUETTE_BACKENDS[name]
    file = weights / backend.weights if weights and backend.weights else None
    if backend.weights and not (file and file.is_file()):
        where = f"it is not in {weights}" if weights else "no folder was given"
        others = " or ".join(other for other in SILHOUETTE_BACKENDS if other != name)
        raise UserError(f"The {name} backend needs {backend.weights}, and {where}. Fetch it, or use {others}.")
    return pkgutil.resolve_name(backend.code)(file, device)


def stream_masks(backend: Backend, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield each image's mask, holding only a batch of full-size images at a time."""
    remaining = iter(images)
    while batch := list(islice(remaining, GPU_BATCH_SIZE)):
        yield from backend(batch)
