"""Timing the contenders. Each has a process of its own, and they take turns, so that drift meets them all."""

import logging
import multiprocessing
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import torch

from spcl.commands.bench import contenders, files
from spcl.commands.bench.contenders import Course
from spcl.config.datasets import OWN_IMAGES
from spcl.config.keys import Keys
from spcl.config.presets import Request, check_paths, check_recipe
from spcl.config.settings import Settings
from spcl.data.packed import read_manifest
from spcl.datasets.base import describe_source
from spcl.devices import choose_dtype, claim_device, keep_freed_memory
from spcl.errors import UserError, suggest
from spcl.store.provenance import processor

CONTENDERS = ("spcl", "spcl-moco", "bare", "torchvision", "lightly")
MEMORY_FIELDS = {"peak_mb": "VmHWM", "unmapped_mb": "RssAnon"}
DEFAULT_KEYS = {"preset": "paper", "image_size": 96}
log = logging.getLogger(__name__)


@dataclass
class Lane:
    speeds: list[float] = field(default_factory=list)  # images a second, in each timed epoch
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass
class Race:
    course: Course
    packing_seconds: float
    lanes: dict[str, Lane]

    def speeds(self) -> dict[str, float]:
        return {name: round(median(lane.speeds), 1) for name, lane in self.lanes.items()}

    def describe(self) -> str:
        settings, first = self.course.settings, next(iter(self.lanes.values()))
        facts, clusters = first.facts, list(settings.clusters)
        lines = [
            f"{facts['device']}, {self.course.cores} cores, {facts['precision']}, torch {torch.__version__}",
            f"{settings.backbone} at {settings.image_size} px, batch {settings.batch_size}, K = {clusters}",
            f"{len(self.course.jpegs):,} images, checked and packed with their masks in {self.packing_seconds:.1f} s",
            "",
            f"{'':12}{'images/s':>10}{'slowest':>10}{'fastest':>10}"
            f"{'peak MB':>10}{'unmapped':>10}{'GPU MB':>10}{'workers':>9}",
        ]
        for name, lane in self.lanes.items():
            speeds = "".join(f"{pick(lane.speeds):10.1f}" for pick in (median, min, max))
            memory = "".join(f"{lane.facts[name]:10.0f}" for name in (*MEMORY_FIELDS, "gpu_mb"))
            lines.append(f"{name:12}{speeds}{memory}{lane.facts.get('workers', ''):>9}")
        ending = f"Median of {len(first.speeds)} epochs, after warm-up. Memory leaves out a DataLoader's workers."
        return "\n".join([*lines, "", ending])


def race_of_keys(keys: Keys, names: Sequence[str], images: int, short_side: int, repeats: int) -> Race:
    """With `images=` and `masks=` among `keys`, on those files; otherwise on `images` generated ones."""
    request = Request(keys if "preset" in keys else DEFAULT_KEYS | keys)
    settings = request.recipe(OWN_IMAGES)
    check_paths(settings)
    if settings.images:
        if not settings.masks:
            raise UserError("S-PCL needs silhouettes, so give masks= with images=. `spcl silhouettes` makes them.")
        images = describe_source(OWN_IMAGES, settings, remember=False).pretraining_images
    settings = replace(settings, **request.scaled_values(OWN_IMAGES, images))
    check_recipe(settings, "spcl")
    if images < (least := max(settings.batch_size, *settings.clusters)):
        raise UserError(f"These settings need {least} images or more, and there are {images}. Raise --images.")
    cores = settings.threads if "threads" in keys else len(os.sched_getaffinity(0))
    return run_race(settings, names, images, short_side, repeats, cores)


def run_race(settings: Settings, names: Sequence[str], images: int, short_side: int, repeats: int, cores: int) -> Race:
    names = _choose_contenders(names)
    device = claim_device(settings.device, cores)
    with tempfile.TemporaryDirectory(prefix="spcl-bench-") as scratch, ExitStack() as stack:
        folder, masks = settings.images, settings.masks
        if folder is None:
            log.info("generating %d JPEG files", images)
            folder, masks = files.generate_jpegs(Path(scratch), images, short_side, cores)
        packs, seconds = files.pack(replace(settings, images=folder, masks=masks, store=Path(scratch, "store")), cores)
        jpegs = [folder / path for path in read_manifest(packs["images"]).paths]
        race = Race(Course(settings, jpegs, packs, cores), seconds, {name: Lane() for name in names})
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        for name, process in processes.items():
            log.info("warming up %s", name)
            race.lanes[name].facts = process.submit(_enter, name, race.course, device).result()
        for repeat in range(repeats):
            log.info("timing epoch %d of %d", repeat + 1, repeats)
            for name, process in processes.items():
                seconds, memory = process.submit(_time_entrant).result()
                race.lanes[name].speeds.append(race.course.steps * settings.batch_size / seconds)
                race.lanes[name].facts |= memory
    return race


def _choose_contenders(names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if name not in CONTENDERS:
            raise UserError(f"There is no contender {name!r}. {suggest(name, CONTENDERS)}")
    if find_spec("lightly"):
        return names or CONTENDERS
    if "lightly" in names:
        raise UserError("lightly is not installed. Run `pip install lightly`, or leave it out.")
    if not names:
        log.info("lightly is not installed, so it does not run")
    return names or [name for name in CONTENDERS if name != "lightly"]


_entrant: tuple[contenders.TrainEpoch, torch.device]  # of this process


def _enter(name: str, course: Course, device: torch.device) -> dict[str, Any]:
    global _entrant
    torch.set_num_threads(course.cores)
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    if device.type == "cuda":
        torch.cuda.set_device(device)
    facts: dict[str, Any] = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else processor(),
        "precision": str(choose_dtype(course.settings.precision, device)).removeprefix("torch."),
    }
    if name in ("torchvision", "lightly"):
        from spcl.commands.bench.peers import LightlyMoco, TorchvisionMoco

        peer = (LightlyMoco if name == "lightly" else TorchvisionMoco)(course.settings, course.jpegs, device)
        _entrant = (peer.train_epoch, device)
        facts["workers"] = _fastest_workers(peer, course.cores, device)
    elif name == "bare":
        _entrant = (contenders.bare(course, device), device)
    else:
        _entrant = (contenders.ours("moco" if name == "spcl-moco" else "spcl", course, device), device)
    _time_entrant()
    return facts


def _fastest_workers(peer: Any, cores: int, device: torch.device) -> int:
    """Try each sensible split of the cores between a DataLoader's workers and the network, and keep the best."""
    if device.type == "cuda":
        splits = {(max(1, workers), 1) for workers in (cores // 2, cores - 1, cores)}
    else:
        splits = {(0, cores), (cores // 2, cores - cores // 2), (cores // 2, cores), (cores, cores)}

    def time_split(split: tuple[int, int]) -> float:
        peer.use_workers(split[0])
        torch.set_num_threads(split[1])
        iter(peer.loader)  # starting the workers is no part of an epoch
        return _time_entrant()[0]

    time_split(max(splits))  # the first epoch also compiles, and chooses kernels
    best = min(sorted(splits), key=time_split)
    peer.use_workers(best[0])
    torch.set_num_threads(best[1])
    return best[0]


def _time_entrant() -> tuple[float, dict[str, float]]:
    train_epoch, device = _entrant
    started = time.perf_counter()
    train_epoch()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    seconds = time.perf_counter() - started
    gpu_bytes = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else 0
    return seconds, {"gpu_mb": gpu_bytes / 1e6, **_memory()}


def _memory() -> dict[str, float]:
    """From Linux: this process's peak, and what it holds now outside mapped files such as a pack."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {name: int(status[field].split()[0]) * 1024 / 1e6 for name, field in MEMORY_FIELDS.items()}
