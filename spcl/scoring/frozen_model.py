"""The frozen network under test, and its preprocessing."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.config.settings import AUTO
from spcl.devices import choose_dtype, claim_device, forbid_tf32
from spcl.errors import UserError
from spcl.models.inference import embed
from spcl.models.pretrained import OwnHead, Pretrained
from spcl.models.stored import feature_extractor, load_pretrained
from spcl.packs.batches import Batches
from spcl.packs.packed import Manifest, Pack, read_manifest
from spcl.packs.transform import Transform
from spcl.store.tasks import Task

LOGITS = "val_logits.npy"


@dataclass(frozen=True)
class FrozenModel:
    backbone: nn.Module
    transform: Transform
    device: torch.device
    precision: str = AUTO

    @property
    def dtype(self) -> torch.dtype:
        """fp32 unless another is asked for, since lower precision flips some close predictions."""
        return torch.float32 if self.precision == AUTO else choose_dtype(self.precision, self.device)

    def view(self, squares: Tensor, cropped: bool = False) -> Tensor:
        """Square images (B, C, S, S) uint8 as floats of the network's size: whole, or `cropped` as a file would be."""
        transform = self.transform if cropped else replace(self.transform, centre_crop=1)
        views = squares.float()
        side = transform.scaled_side
        if side != views.shape[-1]:
            mode = "bilinear" if transform.interpolation == "bilinear" else "bicubic"  # torch antialiases only these
            views = F.interpolate(views, side, mode=mode, antialias=True).clamp_(0, 255)
        before = transform.margin(side)
        return F.pad(views, (-before, transform.image_size - side + before) * 2)

    def features(self, pack: Pack, rows: np.ndarray | None = None, cropped: bool = False) -> Tensor:
        """Pooled features (N, width) of a pack of squares."""
        batches = Batches(pack, self.device)
        features = embed(self.backbone, batches, lambda pixels, _: self.view(pixels, cropped), self.dtype, rows)
        if not features.isfinite().all():
            raise UserError("The network's features are not finite, so it cannot be scored. Train it with a lower lr.")
        return features


def load_model(task: Task, with_own_head: bool = False) -> FrozenModel:
    device = scoring_device(task)
    network = load_network(task.inputs["encoder"], device)
    backbone = OwnHead(network) if with_own_head else feature_extractor(network)
    return FrozenModel(backbone, Transform.of(task.settings), device, dict(task.settings).get("precision", AUTO))


def load_network(folder: Path, device: torch.device) -> Pretrained:
    return load_pretrained(folder).place(device)


def load_features(task: Task, split: str) -> tuple[Tensor, Manifest]:
    """The features (N, width) of "train" or "val", with their images' paths and labels."""
    features = np.load(task.inputs[f"{split}_features"] / f"{split}.npy")
    return torch.tensor(features, device=scoring_device(task)), read_manifest(task.inputs[split])


def scoring_device(task: Task) -> torch.device:
    forbid_tf32()
    return claim_device(task.options["device"], task.options["threads"])
