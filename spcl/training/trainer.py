"""The one training loop. Every method is this loop under a different list of phases."""

import inspect
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from spcl.config.methods import phase_of
from spcl.config.settings import Settings
from spcl.devices import choose_dtype, lacks_for_compiling
from spcl.errors import UserError, some
from spcl.models.checkpoints import damaged, load_checkpoint, save_checkpoint, under
from spcl.models.convolutions import use_fast_convolutions
from spcl.objectives.prototypes import Prototypes
from spcl.packs.batches import Batches
from spcl.training import health
from spcl.training.clustering import Clusterer
from spcl.training.feed import Feed
from spcl.training.learners.base import Step, Targets, find_learner
from spcl.training.objective import Objective
from spcl.training.optimisers import (
    build_optimiser,
    finetuning_rate,
    learning_rate,
    named_state,
    prototype_weight,
    warming_up,
)
from spcl.training.processes import Processes

FEW_EPOCHS, CURVE_POINTS = 3, 40  # so few epochs make no curve, so a fine-tuning also logs some of each one's steps
log = logging.getLogger(__name__)


def should_compile(settings: Settings, device: torch.device) -> bool:
    if settings.compile != "auto" or device.type != "cuda":
        return settings.compile is True
    if lacking := lacks_for_compiling(device):
        log.warning("Training runs without compiling, and so more slowly, since that needs %s.", lacking)
    return not lacking


def distribute(module: nn.Module) -> nn.Module:
    """Each process keeps its own batch-norm statistics. Older versions of torch name that option otherwise."""
    options = inspect.signature(DistributedDataParallel).parameters
    syncing: dict[str, Any] = {
        "forward_sync_buffers" if "forward_sync_buffers" in options else "broadcast_buffers": False
    }
    return DistributedDataParallel(module, **syncing)


@dataclass
class Epoch:
    """The epoch under way. Its prototypes are saved with it, since the encoder that made them moves on."""

    row: dict[str, Any]  # its line of the log, so far
    clusterings: tuple[Prototypes, ...]
    sums: Tensor | None = None  # of the loss and each of its terms, kept on the device so that no step waits for it
    steps_done: int = 0


@dataclass
class Trainer:
    settings: Settings
    seed: int
    budget: int  # epochs of the schedule
    packs: Mapping[str, Batches]  # "images", and "masks" and "counterfactuals" where a phase needs them
    device: torch.device
    processes: Processes = field(default_factory=Processes)
    phase: str = "moco"  # chooses the networks. Any phase with the same learner can then be trained
    tables: Mapping[str, np.ndarray] = field(default_factory=dict)  # "counterfactuals": labels. "doubts": uncertainty
    inputs: Mapping[str, Path] = field(default_factory=dict)  # in fine-tuning: "init", "index", any "texture_features"

    def __post_init__(self) -> None:
        settings = self.settings
        phase = phase_of(self.phase)
        self.log: list[dict[str, Any]] = []  # a row for each finished epoch
        self.epoch: Epoch | None = None
        self.dtype = choose_dtype(settings.precision, self.device)
        classes = len(self.packs["images"].pack.manifest.classes)
        learner = find_learner(phase, "init" in self.inputs)
        self.learner = learner(phase, settings, classes, self.seed, self.dtype, self.processes, self.inputs)
        self.objective = Objective(self.learner, self.seed)
        self.objective.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        use_fast_convolutions(self.objective)
        self.feed = Feed(self.learner, self.packs, self.tables.get("counterfactuals"), self.seed)
        self.weights = self.objective.weights
        self.optimiser = build_optimiser(list(self.weights.values()), settings)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self._clusterers: dict[str, Clusterer] = {}
        self._steady: dict[str, tuple[Tensor, tuple[Prototypes, ...]]] = {}  # by source, where edges embed it
        compiles = should_compile(settings, self.device)
        self._is_cold = self.device.type != "cpu" or compiles
        self.forward: nn.Module = self.objective
        if compiles:
            self.objective.compile(fullgraph=self.processes.count == 1, dynamic=False)
        if self.processes.count > 1:
            self.forward = distribute(self.objective)
        torch.backends.cudnn.benchmark = True

    @property
    def steps_done(self) -> int:
        """The number of steps taken in the epoch under way."""
        return self.epoch.steps_done if self.epoch else 0

    @property
    def position(self) -> tuple[int, int | None]:
        """How far it has come: its finished epochs, and the steps of any that has begun."""
        return len(self.log), self.epoch.steps_done if self.epoch else None

    def run_epoch(self, phase: str) -> Iterator[Epoch]:
        """Train the next epoch, or the rest of one. Between steps, where it yields, the state can be saved."""
        clock = time.perf_counter()
        epoch = self.epoch = self.epoch or self._begin_epoch(phase)
        weight = torch.tensor(epoch.row.get("prototype_weight", 1.0), device=self.device)
        targets = Targets(phase_of(epoch.row["phase"]).info_nce, epoch.clusterings, weight)
        for step in self.steps(epoch):
            epoch.row["seconds"] += time.perf_counter() - clock
            yield epoch
            clock = time.perf_counter()
            self._log_step(self.take_step(step, targets, epoch), epoch)
            if self._is_cold:  # timed apart, since compiling falls on whichever job meets a cold cache
                weight.cpu()  # waits for the device
                epoch.row["startup_seconds"] = time.perf_counter() - clock
                self._is_cold = False
                clock = time.perf_counter()
        self._synchronise()
        epoch.row["seconds"] += time.perf_counter() - clock
        self._end_epoch(epoch)
        for pack in self.packs.values():
            pack.keep_on_device_if_it_fits()

    def take_step(self, step: Step, targets: Targets, epoch: Epoch) -> Tensor:
        """Returns this process's loss."""
        done, steps = self._steps(epoch.row["phase"], epoch.steps_done)
        for group in self.optimiser.param_groups:
            group["lr"] = self._learning_rate(done, steps)
        self.learner.progress = done / steps
        self.learner.before_step()
        loss, terms, keep = self.forward(step, targets)
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.learner.after_step(keep)
        found = torch.cat([loss.detach()[None], terms])
        epoch.sums = found if epoch.sums is None else epoch.sums + found
        epoch.steps_done += 1
        return loss.detach()

    def _log_step(self, loss: Tensor, epoch: Epoch) -> None:
        if "init" in self.inputs and self.budget <= FEW_EPOCHS:
            steps = self.feed.steps_per_epoch(phase_of(epoch.row["phase"]))
            if epoch.steps_done * CURVE_POINTS // steps > (epoch.steps_done - 1) * CURVE_POINTS // steps:
                self.processes.average_(loss)
                epoch.row["step_losses"] = f"{epoch.row.get('step_losses', '')} {loss:.4g}".lstrip()

    def steps(self, epoch: Epoch) -> Iterator[Step]:
        """The epoch's remaining steps."""
        phase = phase_of(epoch.row["phase"])
        predicted = self._clusterer(phase.prototypes) if phase.prototypes and self.objective.masks else None
        return self.feed.steps(phase, epoch.row["epoch"], epoch.clusterings, epoch.steps_done, predicted)

    def _clusterer(self, source: str) -> Clusterer:
        doubts = self.tables.get("doubts")
        made = Clusterer(source, self.settings, self.packs, self.seed, doubts, self.processes, is_reused=True)
        return self._clusterers.setdefault(source, made)

    def _steps(self, phase: str, in_this_epoch: int) -> tuple[int, int]:
        """The run's steps that are done, and all that it has."""
        each = self.feed.steps_per_epoch(phase_of(phase))
        return len(self.log) * each + in_this_epoch, self.budget * each

    def _learning_rate(self, done: int, steps: int) -> float:
        if "init" in self.inputs:
            return finetuning_rate(self.settings.lr, done, steps)
        rate = learning_rate(self.settings, len(self.log), self.budget)
        return rate * warming_up(self.settings.lr_warmup_share, done, steps)

    def _begin_epoch(self, phase: str) -> Epoch:
        settings = self.settings
        done = len(self.log)
        lr = self._learning_rate(*self._steps(phase, 0))
        row: dict[str, Any] = {"epoch": done + 1, "phase": phase, "lr": lr, "seconds": 0.0}
        source = phase_of(phase).prototypes
        if source is None:
            return Epoch(row, ())
        started = time.perf_counter()
        embeddings, clusterings = self._steady.get(source) or self._cluster(source, done + 1)
        row |= {"clustered": source, **health.describe_clusterings(embeddings, clusterings[: len(settings.clusters)])}
        row["prototype_weight"] = prototype_weight(settings, done, self.budget)
        row["prototype_weight"] *= settings.shape_weight if phase_of(phase).shape_prototypes else 1
        row["clustering_seconds"] = time.perf_counter() - started
        return Epoch(row, clusterings)

    def _cluster(self, source: str, epoch: int) -> tuple[Tensor, tuple[Prototypes, ...]]:
        """The last layer's embeddings, and all clusterings. Edges never change, so they are clustered once."""
        encoder, concentration = self.objective.embedder, self.objective.concentration
        clusterer = self._clusterer(source)
        layers = clusterer.embed(encoder, self.dtype)
        if not all(embeddings.isfinite().all() for embeddings in layers):
            raise self._diverged(epoch)
        drawn_for = epoch if encoder else 0
        found = (each for layer in layers for each in clusterer.cluster(layer, drawn_for, concentration))
        clustered = layers[0], tuple(found)
        if encoder is None:
            self._steady[source] = clustered
        return clustered

    def _synchronise(self) -> None:
        """Average batch-norm statistics and loss sums over processes, and stop if they or the weights diverged."""
        assert self.epoch is not None
        own = [buffer for name, buffer in self.learner.named_buffers() if ".running_" in name]
        if self.epoch.sums is not None:
            own.append(self.epoch.sums)
        for tensor in own:
            self.processes.average_(tensor)
        if not torch.stack([tensor.isfinite().all() for tensor in [*own, *self.weights.values()]]).all():
            raise self._diverged(self.epoch.row["epoch"])

    def _diverged(self, epoch: int) -> UserError:
        return UserError(
            f"The loss or the weights stopped being finite in epoch {epoch}, and nothing after the last good "
            f"checkpoint was saved. Lower lr (now {self.settings.lr}), or set precision=fp32."
        )

    def _end_epoch(self, epoch: Epoch) -> None:
        assert epoch.sums is not None
        row = epoch.row
        row["loss"], *terms = (epoch.sums / epoch.steps_done).tolist()
        row["images_per_second"] = epoch.steps_done * self.settings.batch_size / row["seconds"]
        self.log.append(row | self.objective.describe(terms, row, self.log, self.budget))
        self.epoch = None

    def save(self, path: Path) -> None:
        tensors = dict(self.objective.state_dict())
        tensors |= named_state(self.optimiser, self.weights)
        metadata: dict[str, Any] = {"log": self.log, "scaler": self.scaler.state_dict(), "epoch": None}
        if self.epoch:
            self._synchronise()
            metadata["epoch"] = {"row": self.epoch.row, "steps_done": self.epoch.steps_done}
            if self.epoch.sums is not None:
                tensors["sums"] = self.epoch.sums
            for index, prototypes in enumerate(self.epoch.clusterings):
                tensors |= {f"clustering{index}.{name}": tensor for name, tensor in prototypes._asdict().items()}
        if self.processes.leads:
            save_checkpoint(path, tensors, metadata)

    def load(self, path: Path, inherited: bool = False) -> None:
        """Load this run's own state, or one `inherited` from the previous segment, which may lack some heads."""
        tensors, metadata = load_checkpoint(path)
        needed = [name for name in self._tensor_names(tensors, metadata) if not inherited or ".backbone." in name]
        if missing := [name for name in needed if name not in tensors]:
            raise damaged(path, f"it lacks {some(missing)}")
        tensors = {name: tensor.to(self.device) for name, tensor in tensors.items()}
        self.objective.inherit(tensors)
        if not (inherited and self.settings.finetune_epochs):  # fine-tuning starts its optimiser afresh
            for name, tensor in named_state(self.optimiser, self.weights):
                tensor.copy_(tensors.get(name, tensor))
        if metadata["scaler"]:
            self.scaler.load_state_dict(metadata["scaler"])
        self.log = metadata["log"]
        self.epoch = None
        if metadata["epoch"]:
            count = sum(name.endswith(".assignments") for name in tensors)
            clusterings = tuple(Prototypes(**under(f"clustering{index}.", tensors)) for index in range(count))
            self.epoch = Epoch(clusterings=clusterings, sums=tensors.get("sums"), **metadata["epoch"])

    def _tensor_names(self, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> Iterator[str]:
        """The names of the tensors that a complete checkpoint with this `metadata` holds."""
        yield from self.objective.state_dict()
        yield from (name for name, _ in named_state(self.optimiser, self.weights))
        if epoch := metadata["epoch"]:
            if epoch["steps_done"]:
                yield "sums"
            least = len(self.settings.clusters) if "clustered" in epoch["row"] else 0
            begun = {name.partition(".")[0] for name in tensors if name.startswith("clustering")}
            for index in range(max(least, len(begun))):
                yield from (f"clustering{index}.{field}" for field in Prototypes._fields)
