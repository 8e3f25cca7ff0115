"""Training one segment of the tree, from its parent's state or from where a killed attempt left off."""

import logging
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from spcl.config.backbones import Architecture
from spcl.config.methods import DRAWN, RETEXTURED, phase_of
from spcl.config.settings import Settings
from spcl.errors import UserError
from spcl.files import write_csv, write_json
from spcl.models.backbones import build_backbone
from spcl.models.checkpoints import save_checkpoint
from spcl.models.history import read_history, write_history
from spcl.models.pretrained import Pretrained, build_network
from spcl.models.stored import read_backbone, save_network
from spcl.outputs.curves import Curves
from spcl.outputs.results import trained_on_composites
from spcl.packs.batches import Batches
from spcl.packs.packed import read_manifest, read_pack
from spcl.progress import progress
from spcl.store.entries import BACKBONE, CLASSIFIER, PROGRESS, STATE, read_record
from spcl.store.tasks import Task, as_settings
from spcl.training.assignments import ASSIGNMENTS, save_assignments
from spcl.training.learners.base import seeded_weights
from spcl.training.processes import Processes
from spcl.training.trainer import Trainer

PACKS = ("images", "masks", "counterfactuals")
TABLES = {"counterfactuals": "labels.npy", "doubts": "doubts.npy"}
log = logging.getLogger(__name__)


def save_untrained(task: Task) -> dict[str, Any]:
    """Save the untrained control: what training under this seed starts from, or `init`'s network with new weights."""
    with seeded_weights(task.settings["seed"]):
        if "init" in task.inputs:
            backbone: nn.Module = build_network(read_backbone(task.inputs["init"])[0])
        else:
            backbone = build_backbone(Architecture.of(dict(task.settings)))[0]
    return _save_backbone(task, backbone, [])


def build_trainer(task: Task, device: torch.device, processes: Processes) -> Trainer:
    settings = as_settings({**task.settings, **task.options})
    phase = task.settings["history"][-1][0]
    packs = {name: Batches(read_pack(task.inputs[name]), device) for name in PACKS if name in task.inputs}
    tables = {name: np.load(task.inputs[name] / file) for name, file in TABLES.items() if name in task.inputs}
    seed, budget = task.settings["seed"], task.settings["budget"]
    return Trainer(settings, seed, budget, packs, device, processes, phase, tables, task.inputs)


def train_segment(
    task: Task, device: torch.device, processes: Processes, abandoned: Callable[[], bool] = lambda: False
) -> dict[str, Any]:
    trainer = build_trainer(task, device, processes)
    settings, (phase, end) = trainer.settings, task.settings["history"][-1]
    if "init" in task.inputs and bool(trainer.learner.classifier()) != phase_of(phase).traits.trains_head:
        raise UserError(
            f"{type(trainer.learner).__name__}.classifier() and its trains_head disagree, so the wrong head would "
            "answer. Declare it in LEARNERS, in spcl/config/learners.py."
        )
    state = task.out / STATE
    if state.exists():
        trainer.load(state)
        log.info("resuming in epoch %d, after step %d", len(trainer.log) + 1, trainer.steps_done)
    elif parent := task.inputs.get("parent"):
        trainer.load(parent / STATE, inherited=True)
        if processes.leads and (parent / ASSIGNMENTS).exists():
            shutil.copytree(parent / ASSIGNMENTS, task.out / ASSIGNMENTS, dirs_exist_ok=True)

    curves = Curves(map(Path, task.options.get("curves", ()) if processes.leads else ()), trainer.log)
    saved_at, loaded_at = time.monotonic(), trainer.position
    with _noting_signals() as signalled, _explaining_memory(settings):
        while len(trainer.log) < end:
            left = trainer.feed.steps_per_epoch(phase_of(phase)) - trainer.steps_done
            for epoch in progress(trainer.run_epoch(phase), f"epoch {len(trainer.log) + 1}, step", left):
                if epoch.steps_done == 0 and epoch.clusterings and processes.leads:
                    last_layer = zip(settings.clusters, epoch.clusterings, strict=False)
                    save_assignments(task.out, epoch.row["epoch"], {k: each.assignments for k, each in last_layer})
                due = time.monotonic() - saved_at >= settings.checkpoint_seconds
                stop, due = processes.any(bool(signalled) or abandoned(), due)
                if (stop or due) and trainer.position != loaded_at:  # a new file is taken for progress
                    trainer.save(state)
                    saved_at = time.monotonic()
                if stop:
                    processes.any(True)  # wait for rank 0 to save: once one process exits, torchrun ends all
                    raise UserError(
                        f"Stopped by a signal, and saved in epoch {epoch.row['epoch']}. Run again to continue."
                    )
            _log_epoch(trainer, end)
            if processes.leads:
                write_json(task.out / PROGRESS, {"ends_at": time.time() + _seconds_left(trainer, end)})
            curves.add(trainer.log[-1])
        if trainer.position != loaded_at:
            trainer.save(state)
    if not processes.leads:
        return {}
    if classifier := trainer.learner.classifier():
        save_checkpoint(task.out / CLASSIFIER, classifier, {})
    if "init" in task.inputs:
        _pass_on_history(task, settings)
    summary = _save_backbone(task, trainer.objective.backbone, trainer.log)
    summary["trained_images"] = len(trainer.feed.rows)
    return summary | {"precision": str(trainer.dtype).removeprefix("torch."), "processes": processes.count}


def _pass_on_history(task: Task, settings: Settings) -> None:
    """A fine-tuned network has seen all that its `init` had."""
    phases = [phase_of(name) for name, _ in task.settings["history"]]
    views = {view for phase in phases for view in phase.views(settings)}
    init, keeps_head = task.inputs["init"], not phases[-1].traits.trains_head
    history, jobs = read_history(init), (job for each in task.inputs.values() for job in read_record(each)["jobs"])
    if keeps_head and (init / CLASSIFIER).exists():
        shutil.copyfile(init / CLASSIFIER, task.out / CLASSIFIER)
    manifest = read_manifest(task.inputs["images"])
    history = replace(
        history,
        classes=history.classes if keeps_head else manifest.classes,
        trained_on=history.trained_on + manifest.paths,
        saw_composites=history.saw_composites or trained_on_composites(jobs),
        saw_retextured=history.saw_retextured or RETEXTURED in views,
        saw_drawn=history.saw_drawn or DRAWN in views,
    )
    write_history(task.out, history)


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Record SIGTERM and SIGINT for the caller to act on, since the state can only be saved between steps."""
    received: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT)
    before = [signal.signal(number, lambda number, _: received.append(number)) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def _explaining_memory(settings: Settings) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        halved = "Set precision=auto, or lower" if settings.precision == "fp32" else "Lower"
        raise UserError(
            f"The GPU ran out of memory for {settings.backbone} at {settings.image_size} px, with batch_size="
            f"{settings.batch_size}. {halved} batch_size, which changes the recipe. In a study, gpus=N keeps it, and "
            "spreads each batch over N GPUs. nvidia-smi shows whether another program holds some of the memory."
        ) from error


def _seconds_left(trainer: Trainer, end: int) -> float:
    return (end - len(trainer.log)) * trainer.log[-1]["seconds"]


def _log_epoch(trainer: Trainer, end: int) -> None:
    row = trainer.log[-1]
    terms = f"loss {row['loss']:.3f}"
    if "info_nce" in row:
        terms = f"InfoNCE {row['info_nce']:.3f} (chance {row['info_nce_chance']:.2f})"
    if "proto_nce" in row:
        terms += f", ProtoNCE {row['proto_nce']:.3f}, cosine {row['clustered_cosine']:.2f}"
    left = tqdm.format_interval(_seconds_left(trainer, end))
    log.info(f"epoch {row['epoch']}/{trainer.budget}: {terms}, {row['images_per_second']:.0f} images/s, {left} left")
    if row["collapsed"]:
        remedy = "fewer clusters or a higher key_momentum" if "info_nce" in row else "a lower lr"
        log.warning("COLLAPSED: the embeddings are all alike. Try %s.", remedy)


def _save_backbone(task: Task, backbone: nn.Module, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Save the backbone and the log, and return the summary. Equal weights give an identical backbone file."""
    if isinstance(backbone, Pretrained):
        save_network(task.out, backbone)
    else:
        config: dict[str, Any] = {"backbone": task.settings["backbone"]}
        if options := Architecture.of(dict(task.settings)).timm_options:
            config["timm_options"] = {"num_classes": 0, **options}
        save_checkpoint(task.out / BACKBONE, backbone.state_dict(), config)
    write_csv(task.out / "result.csv", rows, ["epoch"])
    return {
        "metrics": {name: rows[-1][name] for name in ("loss", "info_nce", "proto_nce") if rows and name in rows[-1]},
        "collapsed": any(row["collapsed"] for row in rows),
        "training_seconds": sum(row["seconds"] for row in rows),
    }
