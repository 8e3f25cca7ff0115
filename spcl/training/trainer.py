"""The one training loop. Every method is this loop under a different list of phases."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from spcl.data.batches import Batches
from spcl.devices import choose_dtype
from spcl.errors import UserError
from spcl.models.inference import embed
from spcl.objectives.prototypes import Prototypes, build_prototypes
from spcl.study.methods import PHASES
from spcl.study.settings import Settings
from spcl.training import health
from spcl.training.checkpoints import load_checkpoint, save_checkpoint, under
from spcl.training.learner import Learner, Step
from spcl.training.processes import Processes
from spcl.training.prototype_sources import SOURCES
from spcl.training.randomness import derived_seed, generator


def should_compile(settings: Settings, device: torch.device) -> bool:
    return device.type == "cuda" if settings.compile == "auto" else settings.compile


@dataclass
class Epoch:
    """The epoch under way. Its prototypes are saved with it, since the encoder that made them moves on."""

    row: dict[str, Any]  # its line of the log, so far
    clusterings: tuple[Prototypes, ...]
    sums: Tensor  # of the loss and each of its terms, kept on the device so that no step waits for it
    steps_done: int = 0


@dataclass
class Trainer:
    settings: Settings
    seed: int
    budget: int  # epochs of the cosine schedule
    packs: Mapping[str, Batches]  # "images", and "masks" where a phase needs them
    device: torch.device
    processes: Processes = field(default_factory=Processes)

    def __post_init__(self) -> None:
        settings = self.settings
        self.log: list[dict[str, Any]] = []  # a row for each finished epoch
        self.epoch: Epoch | None = None
        self.dtype = choose_dtype(settings.precision, self.device)
        self.learner = Learner(settings, self.seed, self.dtype, self.processes)
        self.learner.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.weights = dict(self.learner.query_encoder.named_parameters())
        self.optimiser = torch.optim.SGD(
            self.weights.values(), settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
        )
        for weight in self.weights.values():  # so that the state has one form from the first step on
            self.optimiser.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self._is_cold = self.device.type == "cuda" or should_compile(settings, self.device)
        self.forward: nn.Module = self.learner
        if should_compile(settings, self.device):
            self.learner.compile(fullgraph=self.processes.count == 1, dynamic=False)
        if self.processes.count > 1:
            self.forward = DistributedDataParallel(self.learner, broadcast_buffers=False)
        torch.backends.cudnn.benchmark = True

    @property
    def steps_per_epoch(self) -> int:
        return len(self.packs["images"]) // self.settings.batch_size

    def run_epoch(self, phase: str) -> Iterator[Epoch]:
        """Train the next epoch, or the rest of one. Between steps, where it yields, the state can be saved."""
        clock = time.perf_counter()
        epoch = self.epoch = self.epoch or self._begin_epoch(phase)
        for group in self.optimiser.param_groups:
            group["lr"] = epoch.row["lr"]
        for step in self.steps(epoch):
            epoch.row["seconds"] += time.perf_counter() - clock
            yield epoch
            clock = time.perf_counter()
            self.take_step(step, epoch)
            if self._is_cold:  # compiling is no cost of a method, and falls on whichever job meets a cold cache
                epoch.sums.cpu()  # waits for the device
                epoch.row["startup_seconds"] = time.perf_counter() - clock
                self._is_cold, clock = False, time.perf_counter()
        self._synchronise()
        epoch.row["seconds"] += time.perf_counter() - clock
        self._end_epoch(epoch)

    def take_step(self, step: Step, epoch: Epoch) -> None:
        self.learner.follow_query_encoder()
        loss, terms, keys = self.forward(step, epoch.clusterings, PHASES[epoch.row["phase"]].info_nce)
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.learner.enqueue(keys)
        epoch.sums += torch.cat([loss.detach()[None], terms])
        epoch.steps_done += 1

    def steps(self, epoch: Epoch) -> Iterator[Step]:
        """The epoch's remaining steps. All its random choices are drawn first, and go to the device at once."""
        images, number = self.packs["images"], epoch.row["epoch"]
        steps, batch_size = self.steps_per_epoch, self.settings.batch_size
        rng = generator(self.seed, "batches", number)
        order = rng.permutation(len(images))[: steps * batch_size]
        sizes = images.pack.manifest.sizes[order]
        tables: list[np.ndarray] = [
            self.learner.views.draw(sizes, rng).reshape(steps, batch_size, -1) for _ in ("query", "key")
        ]
        tables.append(rng.random((steps, batch_size)).argsort(axis=1))
        for prototypes in epoch.clusterings:
            filled = prototypes.sizes.cpu().numpy() > 0
            ranks = np.full((steps, len(filled)), len(filled), np.int32)
            ranks[:, filled] = rng.permuted(np.tile(np.arange(filled.sum(), dtype=np.int32), (steps, 1)), axis=1)
            tables.append(ranks)
        first = epoch.steps_done
        choices = zip(*(torch.from_numpy(table[first:]).to(self.device) for table in tables), strict=True)
        batches = images.fetch(list(order.reshape(steps, batch_size)[first:]))
        for (rows, pixels), (query_views, key_views, shuffle, *orders) in zip(batches, choices, strict=True):
            yield Step(rows, pixels, query_views, key_views, shuffle, tuple(orders))

    def _begin_epoch(self, phase: str) -> Epoch:
        done = len(self.log)
        lr = self.settings.lr * (1 + math.cos(math.pi * done / self.budget)) / 2
        row: dict[str, Any] = {"epoch": done + 1, "phase": phase, "lr": lr, "seconds": 0.0}
        clusterings: tuple[Prototypes, ...] = ()
        if source := PHASES[phase].prototypes:
            started = time.perf_counter()
            embeddings = self._embed(source)
            if not embeddings.isfinite().all():
                raise self._diverged(done + 1)
            clusterings = tuple(self._cluster(embeddings, count, done + 1) for count in self.settings.clusters)
            row |= {"clustered": source, **health.describe_clusterings(embeddings, clusterings)}
            row["clustering_seconds"] = time.perf_counter() - started
        return Epoch(row, clusterings, torch.zeros(2 + len(clusterings), device=self.device))

    def _embed(self, name: str) -> Tensor:
        source, processes = SOURCES[name], self.processes
        pack = self.packs[source.pack]
        rows = source.donors(len(pack), self.seed) if source.donors else np.arange(len(pack))
        padded = np.resize(rows, len(rows) + -len(rows) % processes.count)
        mine = padded[processes.share(len(padded))]
        embeddings = embed(self.learner.key_encoder, pack, partial(source.view, self.settings), self.dtype, mine)
        return processes.gather(embeddings)[: len(rows)]

    def _cluster(self, embeddings: Tensor, count: int, epoch: int) -> Prototypes:
        seed = derived_seed(self.seed, f"clusters {count}", epoch)
        prototypes = build_prototypes(
            embeddings, count, self.settings.temperature, self.settings.concentration_alpha, seed
        )
        for tensor in prototypes:  # sums on a GPU differ in their last bits, and all must share one clustering
            self.processes.take_leaders_(tensor)
        return prototypes

    def _synchronise(self) -> None:
        """Agree on what each process kept for itself, and refuse to go on from numbers that are not finite."""
        assert self.epoch is not None
        statistics = [buffer for name, buffer in self.learner.named_buffers() if ".running_" in name]
        for tensor in [self.epoch.sums, *statistics]:
            self.processes.average_(tensor)
        tensors = [self.epoch.sums, *statistics, *self.weights.values()]
        if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
            raise self._diverged(self.epoch.row["epoch"])

    def _diverged(self, epoch: int) -> UserError:
        return UserError(
            f"The loss or the weights stopped being finite in epoch {epoch}, and nothing after the last good "
            f"checkpoint was saved. Lower lr (now {self.settings.lr}), or set precision=fp32."
        )

    def _end_epoch(self, epoch: Epoch) -> None:
        row = epoch.row
        row["loss"], row["info_nce"], *terms = (epoch.sums / epoch.steps_done).tolist()
        if terms:
            row["proto_nce"] = sum(terms) / len(terms)
            row |= {f"proto_nce_k{count}": term for count, term in zip(self.settings.clusters, terms, strict=True)}
        row["info_nce_chance"] = math.log(1 + self.settings.queue_size)
        row["key_cosine"] = health.mean_cosine(self.learner.queue)
        row["images_per_second"] = epoch.steps_done * self.settings.batch_size / row["seconds"]
        row["collapsed"] = health.has_collapsed(row, self.log, self.budget)
        self.log.append(row)
        self.epoch = None

    def save(self, path: Path) -> None:
        tensors = {f"learner.{name}": tensor for name, tensor in self.learner.state_dict().items()}
        tensors |= {f"momentum.{name}": buffer for name, buffer in self._momentum().items()}
        facts: dict[str, Any] = {"log": self.log, "scaler": self.scaler.state_dict(), "epoch": None}
        if self.epoch:
            self._synchronise()
            facts["epoch"] = {"row": self.epoch.row, "steps_done": self.epoch.steps_done}
            tensors["sums"] = self.epoch.sums
            for index, prototypes in enumerate(self.epoch.clusterings):
                tensors |= {f"clustering{index}.{name}": tensor for name, tensor in prototypes._asdict().items()}
        if self.processes.leads:
            save_checkpoint(path, tensors, facts)

    def load(self, path: Path) -> None:
        tensors, facts = load_checkpoint(path)
        tensors = {name: tensor.to(self.device) for name, tensor in tensors.items()}
        self.learner.load_state_dict(under("learner.", tensors))
        for name, buffer in self._momentum().items():
            buffer.copy_(tensors[f"momentum.{name}"])
        if facts["scaler"]:
            self.scaler.load_state_dict(facts["scaler"])
        self.log, self.epoch = facts["log"], None
        if facts["epoch"]:
            count = len(tensors["sums"]) - 2
            clusterings = tuple(Prototypes(**under(f"clustering{index}.", tensors)) for index in range(count))
            self.epoch = Epoch(clusterings=clusterings, sums=tensors["sums"], **facts["epoch"])

    def _momentum(self) -> dict[str, Tensor]:
        return {name: self.optimiser.state[weight]["momentum_buffer"] for name, weight in self.weights.items()}
