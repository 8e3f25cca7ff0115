"""spcl from Python: a cell's encoder, and S-PCL's shape term for a training loop of your own. See docs/python.md."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import transforms

from spcl.augment.crops import whole_view
from spcl.augment.views import MEAN, STD, normalise
from spcl.data.transform import Transform
from spcl.errors import UserError
from spcl.images.decode import read_image
from spcl.images.ranges import range_of_files
from spcl.models.stored import load_frozen
from spcl.objectives.losses import choose_contrasted, proto_nce
from spcl.objectives.prototypes import Prototypes, build_prototypes
from spcl.parallel import map_in_order
from spcl.store.trained import find_cell

__all__ = ["FrozenEncoder", "Prototypes", "ShapeProtoNCE", "build_prototypes", "load_encoder", "silhouette_views"]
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
    return FrozenEncoder(load_frozen(trained.weights()), pixel_range=pixel_range, **view)


def silhouette_views(masks: Tensor, size: int) -> Tensor:
    """S-PCL's encoder input for `masks` (B, H, W) or (B, 1, H, W): bool, floats in [0, 1], or uint8 to 255."""
    masks = masks[:, None] if masks.ndim == 3 else masks
    white = 255 if masks.dtype == torch.uint8 and masks.max() > 1 else 1
    if masks.ndim != 4 or masks.shape[1] != 1 or masks.min() < 0 or masks.max() > white:
        raise UserError("Masks must be (B, H, W) or (B, 1, H, W), and bool, 0 to 1, or uint8 from 0 to 255.")
    return normalise(whole_view(masks, size).div_(white))


class ShapeProtoNCE(nn.Module):
    """Equation 3 of the S-PCL paper, as a mean over several clusterings. Add it to your own loss."""

    def __init__(
        self,
        clusters: Sequence[int] = (2000, 4000, 6000),
        temperature: float = 0.1,
        alpha: float = 10.0,
        negatives: int = 1024,
    ) -> None:
        super().__init__()
        self.clusters, self.temperature, self.alpha, self.negatives = tuple(clusters), temperature, alpha, negatives
        self.clusterings: list[Prototypes] = []

    @torch.no_grad()
    def update(self, silhouette_embeddings: Tensor, seed: int = 0) -> None:
        """Before each epoch: cluster (N, D), whose row i is the embedding of image i's silhouette."""
        if len(silhouette_embeddings) < max(self.clusters):
            raise UserError(f"{len(silhouette_embeddings)} silhouettes cannot fill {max(self.clusters)} clusters.")
        unit = F.normalize(silhouette_embeddings.detach().float()).contiguous()
        self.clusterings = [build_prototypes(unit, k, self.temperature, self.alpha, seed) for k in self.clusters]

    def forward(self, embeddings: Tensor, indices: Tensor) -> Tensor:
        """`embeddings` (B, D) are of views of the images whose rows in `update` were `indices` (B,)."""
        if not self.clusterings:
            raise UserError("Call update() with the silhouettes' embeddings before the first step.")
        queries = F.normalize(embeddings.float())
        terms = []
        self.clusterings = [Prototypes(*(part.to(queries.device) for part in each)) for each in self.clusterings]
        for each in self.clusterings:
            own = each.assignments[indices.to(queries.device)]
            filled = each.sizes > 0
            ranks = (torch.rand(len(filled), device=queries.device) + ~filled).argsort().argsort()
            contrasted = choose_contrasted(ranks, filled, own, self.negatives)
            terms.append(proto_nce(queries, each.vectors, each.concentrations, own, contrasted))
        return torch.stack(terms).mean()
