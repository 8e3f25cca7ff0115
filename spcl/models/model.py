"""A user's model, as every command gets it from `reading.read_model`."""

import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spcl.digests import digest
from spcl.models.history import History
from spcl.outputs.cells import TRAINING
from spcl.store.trained import TrainedCell


@dataclass(frozen=True)
class Model:
    name: str
    account: str  # tells the user what was loaded
    weights: dict[str, Tensor]
    facts: dict[str, Any]  # for `models.stored.build_pretrained`
    view: dict[str, Any]  # its own values of VIEW_KEYS, and a cell's stored_size
    history: History
    classifier: dict[str, Tensor] = field(default_factory=dict)  # its own, if that is not among `weights`
    cell: TrainedCell | None = None
    training_pack: Path | None = None  # only for a cell
    has_probe: bool = False  # whether `classifier` is a cell's linear probe
    own_keys: dict[str, str] = field(default_factory=dict)  # what its file calls each weight, less any prefix
    rest: dict[str, Tensor] = field(default_factory=dict)  # its file's other parts of the network, by those names

    @property
    def training(self) -> dict[str, Any]:
        trained = self.cell.result(TRAINING) if self.cell else None
        return trained["details"] if trained else {"collapsed": False, "training_seconds": 0}

    def fingerprint(self) -> str:
        content = hashlib.sha256()
        for name, tensor in [*self.weights.items(), *self.classifier.items()]:
            content.update(name.encode() + tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes())
        history = asdict(self.history)
        if not history["saw_retextured"]:  # like an option, it joins a key only when it is on
            del history["saw_retextured"]
        return digest([content.hexdigest(), self.facts, history, self.training_pack is None])
