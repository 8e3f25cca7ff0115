"""Our own contenders, and the ceiling. Each is a function that sets up, and returns one that trains an epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from spcl.config.settings import Settings
from spcl.data.batches import Batches
from spcl.data.packed import read_pack
from spcl.devices import autocast, choose_dtype
from spcl.models.encoder import Encoder
from spcl.training.trainer import Trainer, should_compile

TrainEpoch = Callable[[], None]
BUDGET = 400  # so long that the learning rate stays near its start


@dataclass(frozen=True)
class Course:
    """What every contender is given."""

    settings: Settings
    jpegs: list[Path]
    packs: dict[str, Path]
    cores: int

    @property
    def steps(self) -> int:
        return len(self.jpegs) // self.settings.batch_size


def ours(phase: str, course: Course, device: torch.device) -> TrainEpoch:
    packs = {name: Batches(read_pack(folder), device) for name, folder in course.packs.items()}
    trainer = Trainer(course.settings, 0, BUDGET, packs, device)

    def train_epoch() -> None:
        for _ in trainer.run_epoch(phase):
            pass

    return train_epoch


def plain_encoder(settings: Settings, device: torch.device) -> Encoder:
    """With ordinary batch norm, which is cheaper than ours in groups."""
    encoder = Encoder(settings.backbone, settings.embedding_size)
    return encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def bare(course: Course, device: torch.device) -> TrainEpoch:
    """The two networks and the optimiser on ready tensors, with no data, augmentation, queue or momentum update."""
    settings = course.settings
    query, key = plain_encoder(settings, device), plain_encoder(settings, device).requires_grad_(False)
    if should_compile(settings, device):
        query.compile()
        key.compile()
    dtype = choose_dtype(settings.precision, device)
    optimiser = torch.optim.SGD(
        query.parameters(), 1e-3, settings.momentum, weight_decay=settings.weight_decay, fused=True
    )
    shape = (settings.batch_size, 3, settings.image_size, settings.image_size)
    views = [torch.randn(shape, device=device).contiguous(memory_format=torch.channels_last) for _ in range(2)]

    def train_epoch() -> None:
        for _ in range(course.steps):
            with autocast(device, dtype):
                loss = -(key(views[0]) * query(views[1])).sum(dim=1).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    return train_epoch
