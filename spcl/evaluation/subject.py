"""The frozen network under test, and how it looks at images."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.data.batches import Batches
from spcl.data.packed import Pack, read_pack
from spcl.data.transform import Transform
from spcl.devices import claim_device, forbid_tf32
from spcl.errors import UserError
from spcl.evaluation.scores import Scores
from spcl.models.inference import embed
from spcl.models.stored import load_frozen
from spcl.study.jobs import Task
from spcl.study.store import read_record


@dataclass(frozen=True)
class Subject:
    backbone: nn.Module
    transform: Transform
    device: torch.device
    training: dict[str, Any]  # what a score should be read with: whether training collapsed, and its time

    def view(self, squares: Tensor, cropped: bool = False) -> Tensor:
        """Square images (B, C, S, S) uint8 as floats of the network's size: whole, or `cropped` as a file would be."""
        transform = self.transform if cropped else replace(self.transform, centre_crop=1)
        views, side = squares.float(), transform.scaled_side
        if side != views.shape[-1]:
            views = F.interpolate(views, side, mode=transform.interpolation, antialias=True).clamp_(0, 255)
        before = transform.margin(side)
        return F.pad(views, (-before, transform.image_size - side + before) * 2)

    def features(self, pack: Pack, rows: np.ndarray | None = None, cropped: bool = False) -> Tensor:
        """Pooled features (N, width) of a pack of squares, in fp32, since less changes some close answers."""
        batches = Batches(pack, self.device)
        features = embed(self.backbone, batches, lambda pixels, _: self.view(pixels, cropped), torch.float32, rows)
        if not features.isfinite().all():
            raise UserError("The network's features are not finite, so it cannot be scored. Train it with a lower lr.")
        return features

    def summary(self, scores: Scores, **details: Any) -> dict[str, Any]:
        return {"metrics": scores.metrics, "flags": scores.flags, **details, **self.training}


def load_subject(task: Task, with_own_head: bool = False) -> Subject:
    device = claim_device(task.options["device"], task.options["threads"])
    forbid_tf32()
    backbone = load_frozen(task.inputs["encoder"], with_own_head)
    backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trained = read_record(task.inputs["encoder"])["summary"]
    training = {name: trained[name] for name in ("collapsed", "training_seconds")}
    return Subject(backbone, Transform.of(task.settings), device, training)


_latest: dict[str, tuple[Any, Tensor]] = {}  # by role


def features_of(subject: Subject, task: Task, role: str) -> Tensor:
    """Of the views in the input "train" or "val". Jobs that follow each other in one process share them."""
    made_from = (read_record(task.inputs["encoder"])["id"], task.inputs[role])
    if role not in _latest or _latest[role][0] != made_from:
        _latest[role] = made_from, subject.features(read_pack(task.inputs[role]))
    return _latest[role][1].to(subject.device)
