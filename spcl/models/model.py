"""A user's model with its tensors, as a source reads it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.errors import UserError, first_line
from spcl.models.history import History
from spcl.models.pretrained import RUN_ERRORS, NetworkConfig, Pretrained, build_network
from spcl.packs.duplicates import thumbnail
from spcl.packs.packed import read_pack
from spcl.parallel import map_in_order
from spcl.store.trained import TrainedCell


@dataclass(frozen=True)
class Model:
    name: str
    summary: str  # tells the user what was loaded
    config: NetworkConfig
    weights: dict[str, Tensor]
    history: History = field(default_factory=History)
    view: dict[str, Any] = field(default_factory=lambda: Settings().pick(*VIEW_KEYS))  # and a cell's stored_size
    classifier: dict[str, Tensor] = field(default_factory=dict)  # its head, if that is not among `weights`
    cell: TrainedCell | None = None
    training_pack: Path | None = None  # the store's folder of images that spcl trained it on
    has_probe: bool = False  # whether `classifier` is a cell's linear probe
    revision: str | None = None  # see `store.hub`
    pixel_range: Sequence[float] = ()  # of its training images, if they had more than 8 bits
    own_keys: dict[str, str] = field(default_factory=dict)  # what its file calls each weight, less any prefix
    rest: dict[str, Tensor] = field(default_factory=dict)  # its file's other parts of the network, by those names

    def build(self) -> Pretrained:
        return build_network(self.config, self.weights, self.classifier)

    @torch.no_grad()
    def count_logits(self, side: int | None = None) -> int:
        """0 without a trained head. This also checks that the model runs on images of this `side`."""
        network, side = self.build(), side or self.view["image_size"]
        try:
            logits = network.raw_outputs(torch.zeros(2, 3, side, side)).logits
        except RUN_ERRORS as error:
            reason = first_line(error)
            raise UserError(f"{self.name} cannot take image_size={side} ({reason}). Give its own size.") from error
        return 0 if logits is None else logits.shape[1]

    def thumbnails(self, threads: int) -> np.ndarray | None:
        """Of all the training images that are known, by which near copies of them are found."""
        known = [] if self.history.thumbnails is None else list(self.history.thumbnails)
        if self.training_pack:
            pack = read_pack(self.training_pack)
            rows = range(len(pack))
            known += map_in_order(lambda row: thumbnail(pack.image(row)), rows, threads, "Indexing its training images")
        return np.stack(known) if known else None

    def content(self) -> list[Any]:
        """All that decides its scores, as JSON."""
        tensors = hashlib.sha256()
        for name, tensor in [*self.weights.items(), *self.classifier.items()]:
            tensors.update(name.encode() + tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes())
        history = vars(self.history).copy()
        if self.history.thumbnails is not None:
            history["thumbnails"] = hashlib.sha256(self.history.thumbnails.tobytes()).hexdigest()
        for name in ("saw_retextured", "saw_drawn", "signatures"):
            if not history[name]:  # like an option, it joins a key only when it is on
                del history[name]
        return [tensors.hexdigest(), self.config, history, self.training_pack is None]
