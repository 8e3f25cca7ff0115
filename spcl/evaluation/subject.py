"""The frozen network under test, and how it looks at images."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spcl.augment.crops import centre_view, whole_view
from spcl.data.batches import Batches
from spcl.data.packed import Pack, read_pack
from spcl.devices import choose_dtype, claim_device
from spcl.errors import UserError
from spcl.models.inference import View, embed
from spcl.models.stored import load_frozen
from spcl.study.jobs import Task
from spcl.study.store import read_record


@dataclass(frozen=True)
class Subject:
    backbone: nn.Module
    image_size: int
    centre_crop: float
    device: torch.device
    training: dict[str, Any]  # what a score should be read with: whether training collapsed, and its time
    precision: str = "auto"

    @property
    def dtype(self) -> torch.dtype:
        return choose_dtype(self.precision, self.device)

    def features(self, pack: Pack, rows: np.ndarray | None = None, whole: bool = False) -> Tensor:
        """Pooled features (N, width) of central views, or of `whole` images."""
        central: View = partial(centre_view, size=self.image_size, fraction=self.centre_crop)
        view = (lambda pixels, _: whole_view(pixels, self.image_size)) if whole else central
        features = embed(self.backbone, Batches(pack, self.device), view, self.dtype, rows)
        if not features.isfinite().all():
            raise UserError("The network's features are not finite, so it cannot be scored. Train it with a lower lr.")
        return features

    def summary(self, metrics: dict[str, float], **details: Any) -> dict[str, Any]:
        return {"metrics": metrics, **details, **self.training}


def load_subject(task: Task, with_own_head: bool = False) -> Subject:
    device = claim_device(task.options["device"], task.options["threads"])
    backbone = load_frozen(task.inputs["encoder"], with_own_head)
    backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trained = read_record(task.inputs["encoder"])["summary"]
    training = {name: trained[name] for name in ("collapsed", "training_seconds")}
    return Subject(backbone, task.settings["image_size"], task.settings["centre_crop"], device, training)


_latest: dict[str, tuple[Any, Tensor]] = {}  # by role


def labelled_features(subject: Subject, task: Task, role: str) -> Tensor:
    """Of the labelled images in the input "train" or "val". Jobs that follow each other in one process share them."""
    made_from = (read_record(task.inputs["encoder"])["id"], task.inputs[role], subject.image_size, subject.centre_crop)
    if role not in _latest or _latest[role][0] != made_from:
        pack = read_pack(task.inputs[role])
        _latest[role] = made_from, subject.features(pack, pack.manifest.labelled_rows)
    return _latest[role][1].to(subject.device)
