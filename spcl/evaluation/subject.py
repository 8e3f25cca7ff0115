"""The frozen network under test, and how it looks at images."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spcl.augment.crops import centre_view
from spcl.data.batches import Batches
from spcl.data.packed import UNLABELLED, Pack
from spcl.devices import choose_dtype, claim_device
from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.models.inference import embed
from spcl.study.jobs import Task
from spcl.study.store import BACKBONE, read_record
from spcl.training.checkpoints import load_checkpoint


@dataclass(frozen=True)
class Subject:
    backbone: nn.Module
    width: int
    image_size: int
    centre_crop: float
    device: torch.device
    training: dict[str, Any]  # what a score should be read with: whether training collapsed, and its time

    @property
    def dtype(self) -> torch.dtype:
        return choose_dtype("auto", self.device)

    def features(self, pack: Pack, rows: np.ndarray | None = None) -> Tensor:
        """Pooled features (N, width) of central views."""
        view = partial(centre_view, size=self.image_size, fraction=self.centre_crop)
        features = embed(self.backbone, Batches(pack, self.device), view, self.dtype, rows)
        if not features.isfinite().all():
            raise UserError("The network's features are not finite, so it cannot be scored. Train it with a lower lr.")
        return features

    def summary(self, metrics: dict[str, float], **details: Any) -> dict[str, Any]:
        return {"metrics": metrics, **details, **self.training}


def load_backbone(folder: Path) -> tuple[nn.Module, int]:
    weights, facts = load_checkpoint(folder / BACKBONE)
    backbone, width = build_backbone(facts["backbone"])
    backbone.load_state_dict(weights)
    return backbone.eval().requires_grad_(False), width


def load_subject(task: Task) -> Subject:
    device = claim_device(task.options["device"], task.options["threads"])
    backbone, width = load_backbone(task.inputs["encoder"])
    backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trained = read_record(task.inputs["encoder"])["summary"]
    training = {name: trained[name] for name in ("collapsed", "training_seconds")}
    return Subject(backbone, width, task.settings["image_size"], task.settings["centre_crop"], device, training)


def labelled_rows(pack: Pack) -> np.ndarray:
    return np.flatnonzero(pack.manifest.labels != UNLABELLED)
