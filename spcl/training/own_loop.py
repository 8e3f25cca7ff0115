"""The losses of `spcl.api`, for a user's own model and training loop. See docs/python.md."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.crops import whole_view
from spcl.augment.views import MEAN, STD, normalise
from spcl.config.keys import to_settings
from spcl.config.methods import DRAWN, RETEXTURED, VIEWS
from spcl.devices import autocast
from spcl.errors import UserError
from spcl.models.encoder import projection
from spcl.models.pretrained import NetworkConfig, Outputs, Pretrained, recording
from spcl.objectives import edges
from spcl.objectives.losses import pull_to_prototypes
from spcl.objectives.prototypes import Prototypes, build_prototypes
from spcl.store.downloads import plan_download
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs
from spcl.styles.features import load_features
from spcl.styles.retexture import Retexture
from spcl.training.learners.base import outputs_of
from spcl.training.learners.distil import Distillation, crops_for
from spcl.training.terms import CONCENTRATION, MaskTerm


def load_retexture(store: Path | str = "store") -> Retexture:
    """The views of `distil`. Its 47 MB of weights are downloaded into `store` once."""
    download = plan_download("texture_features")
    run_jobs([download], Path(store), torch.get_num_threads())
    return Retexture(load_features(Entry(Path(store), download.stage, download.key).folder))


class Pooling(Pretrained):
    """Any module. Its maps are what it pools last, if it pools."""

    def run(self, images: Tensor) -> Outputs:
        pools = (part for part in self.model.modules() if isinstance(part, nn.AdaptiveAvgPool2d))
        with recording([nn.Identity(), *pools][-1]) as pool:
            found = super().run(images)
        return found._replace(maps=pool["inputs"][0]) if pool else found


class DistilLoss(nn.Module):
    """The views and the loss of `distil`. It holds `model`, and a frozen copy of it as it is now."""

    def __init__(
        self,
        model: nn.Module,
        *,
        has_head: bool,
        image_size: int = 224,
        crop_scale: float = 0.55,
        views: Sequence[str] = VIEWS,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        store: Path | str = "store",
    ) -> None:
        super().__init__()
        from spcl.models.sources.from_timm import TimmModel  # slow to import

        own, wrapper = getattr(model, "pretrained_cfg", {}), TimmModel if hasattr(model, "forward_head") else Pooling
        keys = {"mean": mean or own.get("mean", MEAN), "std": std or own.get("std", STD), "views": views}
        settings = to_settings(keys | {"image_size": image_size, "crop_scale": crop_scale})
        config: NetworkConfig = {"backbone": type(model).__name__, "mean": settings.mean, "std": settings.std}
        self.student = wrapper(model, {**config, "classifies": has_head, "ignore_head": not has_head})
        self.teacher = copy.deepcopy(self.student).eval().requires_grad_(False)
        self.kinds, self.views = settings.views, crops_for(settings.views, settings)
        self.retexture = load_retexture(store) if RETEXTURED in self.kinds else None

    def forward(self, images: Tensor, masks: Tensor | None = None) -> Tensor:
        """`images` are (B, 3, H, W) in [0, 1]. Random choices come from torch's generator."""
        if images.ndim != 4 or images.shape[1] != 3 or images.min() < 0 or images.max() > 1:
            raise UserError("Images must be (B, 3, H, W) from 0 to 1. The loss normalises them itself.")
        device, sizes = images.device, np.tile(images.shape[2:], (len(images), 1))
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        parameters = torch.from_numpy(self.views.draw(sizes, sizes, rng)).to(device)
        seeds = torch.from_numpy(rng.integers(2**31, size=len(images))).to(device) if DRAWN in self.kinds else None
        masks = torch.zeros_like(images[:, :1]) if masks is None else _as_masks(masks)
        # The caller's autocast holds for the networks alone, as views and losses need float32.
        dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32
        teacher, student = (partial(outputs_of, each, dtype) for each in (self.teacher, self.student))
        loss = Distillation(self.views, self.retexture, teacher, student, student)
        modes = {part: part.training for part in self.student.modules()}
        self.student.eval()
        try:
            with autocast(device, torch.float32):
                return loss(255 * images.float(), parameters, 255 * masks, seeds, slice(None)).loss
        finally:
            for part, mode in modes.items():
                part.training = mode

    def train(self, mode: bool = True) -> "DistilLoss":
        """The copy is never trained, and the model follows its owner."""
        super().train(mode).student.model.train(mode)
        return self


def silhouette_views(masks: Tensor, size: int) -> Tensor:
    """S-PCL's encoder input for `masks` (B, H, W) or (B, 1, H, W): bool, floats in [0, 1], or uint8 to 255."""
    return normalise(whole_view(_as_masks(masks), size))


def _as_masks(masks: Tensor) -> Tensor:
    """(B, 1, H, W) in [0, 1]."""
    masks = masks[:, None] if masks.ndim == 3 else masks
    white = 255 if masks.dtype == torch.uint8 and masks.max() > 1 else 1
    if masks.ndim != 4 or masks.shape[1] != 1 or masks.min() < 0 or masks.max() > white:
        raise UserError("Masks must be (B, H, W) or (B, 1, H, W), and bool, 0 to 1, or uint8 from 0 to 255.")
    return masks.float() / white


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
        for count in self.clusters:
            for part in Prototypes._fields:
                self.register_buffer(f"{part}{count}", torch.empty(0))

    @property
    def clusterings(self) -> list[Prototypes]:
        found = (Prototypes(*(getattr(self, f"{part}{k}") for part in Prototypes._fields)) for k in self.clusters)
        return [each for each in found if len(each.vectors)]

    @torch.no_grad()
    def update(self, silhouette_embeddings: Tensor, seed: int = 0) -> None:
        """Before each epoch: cluster (N, D), whose row i is the embedding of image i's silhouette."""
        if len(silhouette_embeddings) < max(self.clusters):
            raise UserError(f"{len(silhouette_embeddings)} silhouettes cannot fill {max(self.clusters)} clusters.")
        unit = F.normalize(silhouette_embeddings.detach().float()).contiguous()
        for count in self.clusters:
            for part, tensor in build_prototypes(unit, count, self.temperature, self.alpha, seed)._asdict().items():
                self._replace(f"{part}{count}", tensor)

    def forward(self, embeddings: Tensor, indices: Tensor) -> Tensor:
        """`embeddings` (B, D) are of views of the images whose rows in `update` were `indices` (B,)."""
        if not self.clusterings:
            raise UserError("Call update() before the first step.")
        queries, device, terms = F.normalize(embeddings.float()), embeddings.device, []
        for each in self.to(device).clusterings:
            ranks = (torch.rand(len(each.sizes), device=device) + (each.sizes == 0)).argsort().argsort()
            terms.append(pull_to_prototypes(queries, each.assignments[indices.to(device)], each, ranks, self.negatives))
        return torch.stack(terms).mean()

    def _replace(self, name: str, tensor: Tensor) -> None:
        setattr(self, name, tensor.to(getattr(self, name).device, copy=True))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """The buffers take the shapes of the saved ones. A state from before 0.7.0 has none."""
        for name, own in list(self.named_buffers()):
            self._replace(name, state.setdefault(prefix + name, own))
        super()._load_from_state_dict(state, prefix, *rest)


class ShapeLoss(nn.Module):
    """The shape term of `simclr-shape`: a pull to prototypes of the masks' edges, and each view's mask predicted."""

    def __init__(self, width: int, clusters: Sequence[int] = (25, 50, 100), mask_weight: float = 8.0) -> None:
        super().__init__()
        self.head, self.pull = projection(width, edges.EDGE_NUMBERS), ShapeProtoNCE(clusters, CONCENTRATION)
        self.masks, self.mask_weight = MaskTerm(width) if mask_weight else None, mask_weight

    def update(self, masks: Sequence[Tensor] | Tensor, seed: int = 0) -> None:
        """Once, before training: cluster the whole masks of all images, in their order. They may differ in size."""
        small = torch.cat([whole_view(_as_masks(mask[None]), edges.SIDE) for mask in masks])
        self.pull.update(edges.embed_edges(small.split(256)), seed)

    def forward(self, maps: Tensor, indices: Tensor, masks: Tensor | None = None) -> Tensor:
        """For one view of the images at `indices` (B,): its last `maps` (B, width, h, h), and its own `masks`."""
        with autocast(maps.device, torch.float32):
            loss = self.pull(self.head(maps.float().mean(dim=(2, 3)) if maps.ndim == 4 else maps.float()), indices)
            if self.masks is None:
                return loss
            if masks is None or maps.ndim != 4 or maps.shape[2] != maps.shape[3]:
                raise UserError("Give square maps (B, width, h, h) and each view's mask, or set mask_weight=0.")
            whole = maps.new_tensor([0, 0, 1, 1], dtype=torch.float32).expand(len(maps), 4)
            return loss + self.mask_weight * self.masks.errors(maps, _as_masks(masks), whole).mean()
