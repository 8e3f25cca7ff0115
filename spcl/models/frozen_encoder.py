"""A cell's backbone with its preprocessing, for a user's own images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms

from spcl.augment.views import MEAN, STD
from spcl.images.decode import read_image
from spcl.images.ranges import range_of_files
from spcl.models.stored import feature_extractor, load_pretrained
from spcl.packs.transform import Transform
from spcl.parallel import map_in_order
from spcl.store.trained import find_cell

BATCH_SIZE = 64


@dataclass(frozen=True)
class FrozenEncoder:
    """A cell's backbone in eval mode, from normalised images (B, 3, H, W) to pooled features (B, width)."""

    backbone: nn.Module
    image_size: int
    centre_crop: float
    pixel_range: Sequence[float] = ()  # of its training images, if they had more than 8 bits
    interpolation: str = "bilinear"
    crop_mode: str = "center"

    def __call__(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    @property
    def transform(self) -> transforms.Compose:
        """From an RGB PIL image to the backbone's input."""
        view = Transform(self.image_size, self.centre_crop, self.interpolation, self.crop_mode)
        return transforms.Compose([np.asarray, view, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])

    @torch.no_grad()
    def embed(self, files: Sequence[Path | str], pixel_range: Sequence[float] = ()) -> np.ndarray:
        """Features (N, width) float32 of image files, computed on the backbone's device.

        Files of more than 8 bits are scaled by `pixel_range`, else the training images' range, else one fitted to them.
        """
        device = next(self.backbone.parameters()).device
        transform = self.transform
        chosen = range_of_files(files, pixel_range or self.pixel_range)

        def view(file: Path | str) -> Tensor:
            return transform(Image.fromarray(read_image(Path(file), chosen)))

        views = map_in_order(view, files, torch.get_num_threads(), "Embedding")
        features = []
        while batch := list(islice(views, BATCH_SIZE)):
            features.append(self.backbone(torch.stack(batch).to(device)).cpu().numpy())
        return np.concatenate(features)


def load_encoder(cell: Path | str) -> FrozenEncoder:
    """`cell` is a folder such as results/demo/cells/shapes/spcl/e6/seed0."""
    trained = find_cell(cell)
    pixel_range = trained.dataset["source"].get("pixel_range", ())
    view = asdict(Transform.of(trained.view))
    return FrozenEncoder(feature_extractor(load_pretrained(trained.weights())), pixel_range=pixel_range, **view)
