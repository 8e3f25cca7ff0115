"""A model with its preprocessing, for a user's own image files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import transforms

from spcl.augment.views import MEAN, STD, normalise
from spcl.devices import autocast
from spcl.errors import UserError
from spcl.images.decode import Unreadable, decode_image, read_bytes
from spcl.images.ranges import range_of_files
from spcl.models.inference import in_parts
from spcl.packs.transform import Transform
from spcl.parallel import map_in_order

CPU_BATCH_PIXELS = 16 * 224**2  # a CPU is fastest on batches that fit its cache
SMALLEST_BATCH, LARGEST_BATCH = 16, 128


@dataclass(frozen=True)
class FrozenEncoder:
    """A network in eval mode, from normalised images (B, 3, H, W) to outputs (B, width), such as pooled features."""

    backbone: nn.Module
    view: Transform
    pixel_range: Sequence[float] = ()  # of its training images, if they had more than 8 bits
    dtype: torch.dtype = torch.float32

    def __call__(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    @property
    def image_size(self) -> int:
        return self.view.image_size

    @property
    def transform(self) -> transforms.Compose:
        """From an RGB PIL image to the backbone's input."""
        return transforms.Compose([np.asarray, self.view, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])

    def embed(self, files: Sequence[Path | str], pixel_range: Sequence[float] = ()) -> np.ndarray:
        """Features (N, width) float32 of image files, computed on the backbone's device."""
        features = []
        for file, output in zip(files, self.stream(files, pixel_range), strict=True):
            if isinstance(output, Unreadable):
                raise UserError(f"Cannot read {file}: {output}. Replace or remove it.") from output
            features.append(output.numpy())
        return np.stack(features)

    @torch.no_grad()
    def stream(self, files: Sequence[Path | str], pixel_range: Sequence[float] = ()) -> Iterator[Tensor | Unreadable]:
        """Each file's output (width,) on the CPU, or why it cannot be read. Only a few images are in memory at a time.

        Files of more than 8 bits are scaled by `pixel_range`, else the training images' range, else one fitted to them.
        """
        device = next(self.backbone.parameters(), torch.empty(0)).device
        chosen = range_of_files(files, pixel_range or self.pixel_range)

        def read(file: Path | str) -> np.ndarray | Unreadable:
            try:
                return self.view(decode_image(read_bytes(Path(file)), chosen)[0])
            except Unreadable as error:
                return error

        def run(pixels: Tensor) -> Tensor:
            images = normalise(pixels.to(device).permute(0, 3, 1, 2) / 255)
            with autocast(device, self.dtype):
                return self.backbone(images).float().cpu()

        views = map_in_order(read, files, torch.get_num_threads(), "Images")
        fitting = int(np.clip(CPU_BATCH_PIXELS // self.image_size**2, SMALLEST_BATCH, LARGEST_BATCH))
        at_once = fitting if device.type == "cpu" else LARGEST_BATCH
        while batch := list(islice(views, at_once)):
            outputs = torch.empty(0)
            if readable := [view for view in batch if not isinstance(view, Unreadable)]:
                outputs, at_once = in_parts(run, [torch.from_numpy(np.stack(readable))], at_once)
            rows = iter(outputs)
            yield from (view if isinstance(view, Unreadable) else next(rows) for view in batch)
