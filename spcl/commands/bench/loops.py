"""spcl's training loop, and a bare loop as the upper bound. Each is a function that trains one epoch."""

import copy
from collections.abc import Callable, Mapping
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
class Workload:
    """The settings, data and cores that every implementation is timed on."""

    settings: Settings
    jpegs: list[Path]
    packs: dict[str, Path]
    cores: int
    recipes: Mapping[str, Settings]  # of the methods that have their own

    @property
    def steps(self) -> int:
        return len(self.jpegs) // self.settings.batch_size


def spcl_loop(phase: str, workload: Workload, device: torch.device) -> TrainEpoch:
    packs = {name: Batches(read_pack(folder), device) for name, folder in workload.packs.items()}
    trainer = Trainer(workload.recipes.get(phase, workload.settings), 0, BUDGET, packs, device, phase=phase)

    def train_epoch() -> None:
        for _ in trainer.run_epoch(phase):
            pass

    return train_epoch


def plain_networks(settings: Settings, lr: float, device: torch.device) -> tuple[Encoder, Encoder, torch.optim.SGD]:
    """Query and key encoders and their optimiser. Batch norm is ordinary, which is cheaper than spcl's in groups."""
    query = Encoder(settings.backbone, settings.embedding_size)
    query.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    key = copy.deepcopy(query).requires_grad_(False)
    if should_compile(settings, device):
        query.compile()
        key.compile()
    optimiser = torch.optim.SGD(
        query.parameters(), lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
    )
    return query, key, optimiser


def bare_loop(workload: Workload, device: torch.device) -> TrainEpoch:
    """The two networks and the optimiser on ready tensors, with no data, augmentation, queue or momentum update."""
    settings = workload.settings
    query, key, optimiser = plain_networks(settings, 1e-3, device)
    dtype = choose_dtype(settings.precision, device)
    shape = (settings.batch_size, 3, settings.image_size, settings.image_size)
    views = [torch.randn(shape, device=device).contiguous(memory_format=torch.channels_last) for _ in range(2)]

    def train_epoch() -> None:
        for _ in range(workload.steps):
            with autocast(device, dtype):
                loss = -(key(views[0]) * query(views[1])).sum(dim=1).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    return train_epoch
