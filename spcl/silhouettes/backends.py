"""The silhouette backends by name. Only the chosen one is imported."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from spcl.errors import UserError, suggest
from spcl.silhouettes.inference import GPU_BATCH_SIZE

BACKENDS = ("tracer", "dinov2", "grabcut")

# (H, W, 3) uint8 RGB images to (H, W) uint8 masks, each of its image's size and 255 on the object.
Backend = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


def load_backend(name: str, weights: Path | None, device: torch.device) -> Backend:
    """`weights` is the folder of `tracer_b7.pth` or of DINOv2's `model.safetensors`. `grabcut` needs none."""
    if name == "tracer":
        from spcl.silhouettes.tracer import Tracer

        return Tracer(find_weights(name, weights, "tracer_b7.pth"), device)
    if name == "dinov2":
        from spcl.silhouettes.dinov2 import Dinov2

        return Dinov2(find_weights(name, weights, "model.safetensors"), device)
    if name == "grabcut":
        from spcl.silhouettes.grabcut import grabcut

        return lambda images: [grabcut(image) for image in images]
    raise UserError(f"There is no silhouette backend {name!r}. {suggest(name, BACKENDS)}")


def find_weights(name: str, folder: Path | None, file: str) -> Path:
    if folder is None or not (folder / file).is_file():
        where = "no folder was given" if folder is None else f"it is not in {folder}"
        others = " or ".join(other for other in BACKENDS if other != name)
        raise UserError(f"The {name} backend needs {file}, and {where}. Fetch it, or use {others}.")
    return folder / file


def stream_masks(backend: Backend, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield each image's mask, holding only a batch of full-size images at a time."""
    remaining = iter(images)
    while batch := list(islice(remaining, GPU_BATCH_SIZE)):
        yield from backend(batch)
