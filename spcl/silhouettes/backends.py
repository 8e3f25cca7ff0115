"""Load and run a silhouette backend that `config.backends` declares. Only the chosen one is imported."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.views import MEAN, STD
from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.devices import autocast
from spcl.errors import UserError

GPU_BATCH_SIZE = 16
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


def prepare(image: np.ndarray, side: int, device: torch.device) -> Tensor:
    """(H, W, 3) uint8 RGB to (1, 3, side, side): stretched bilinearly and ImageNet-normalised."""
    pixels = torch.from_numpy(image.copy()).to(device).permute(2, 0, 1).contiguous()[None] / 255
    pixels = F.interpolate(pixels, (side, side), mode="bilinear", antialias=True)
    mean, std = pixels.new_tensor([MEAN, STD])[..., None, None]
    return (pixels - mean) / std


def predict(
    network: nn.Module,
    images: Sequence[np.ndarray],
    side: int,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
    batch_size: int = 1,
) -> Iterator[Tensor]:
    """Yield the network's output for each image, as float32 on the CPU. `dtype` and `batch_size` are for a CPU.

    Kernels round differently at different batch sizes, which would make a mask depend on its shard. So every
    batch has one size, and the last is padded.
    """
    if device.type == "cuda":
        dtype, batch_size = torch.float16, GPU_BATCH_SIZE
    for start in range(0, len(images), batch_size):
        inputs = [prepare(image, side, device) for image in images[start : start + batch_size]]
        batch = torch.cat(inputs + inputs[-1:] * (batch_size - len(inputs)))
        with torch.no_grad(), autocast(device, dtype):
            outputs = network(batch)[: len(inputs)].float().cpu()
        # Cast to uint8, a NaN would pass for a blank mask.
        if not outputs.isfinite().all():
            raise UserError(
                "The silhouette network gave values that are not finite: its weights are damaged, or half "
                "precision overflowed. Fetch the weights again, or set device=cpu."
            )
        yield from outputs
