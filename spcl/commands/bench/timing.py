"""Time each implementation in a process of its own. On a CPU they take turns, so that drift affects all alike."""

import logging
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from math import nan
from pathlib import Path
from statistics import median
from typing import Any

import torch

from spcl import hardware
from spcl.commands.bench import files
from spcl.config.datasets import OWN_IMAGES
from spcl.config.keys import Keys
from spcl.config.presets import Request, check_paths, check_recipe
from spcl.config.settings import Settings
from spcl.datasets.base import describe_source
from spcl.devices import choose_dtype, claim_device, keep_freed_memory, memory_mb, peak_memory_mb, wait_for
from spcl.errors import UserError, suggest
from spcl.packs.batches import Batches
from spcl.packs.packed import read_manifest, read_pack
from spcl.paths import require_folder
from spcl.training.trainer import Trainer

# Ours, by the phase that each trains.
OURS = {"spcl": "spcl", "spcl-moco": "moco", "spcl-simclr-shape": "simclr-shape", "spcl-simclr": "simclr"}
CONTENDERS = (*OURS, "bare", "torchvision", "lightly")
DEFAULT_KEYS = {"preset": "paper", "image_size": 96}
BUDGET = 400  # so long that the learning rate stays near its start
log = logging.getLogger(__name__)


@dataclass
class Timings:
    speeds: list[float] = field(default_factory=list)  # images a second, in each timed epoch
    about: dict[str, Any] = field(default_factory=dict)  # its device, precision, workers and memory


@dataclass
class Benchmark:
    """The settings, data and cores that every implementation is timed on, and the timings."""

    settings: Settings
    recipes: Mapping[str, Settings]  # of the methods that have their own
    cores: int
    jpegs: list[Path]
    packs: dict[str, Path]
    packing_seconds: float
    timings: dict[str, Timings] = field(default_factory=dict)

    @property
    def steps(self) -> int:
        return len(self.jpegs) // self.settings.batch_size

    def speeds(self) -> dict[str, float]:
        return {name: round(median(timing.speeds), 1) for name, timing in self.timings.items()}

    def describe(self) -> str:
        settings, first = self.settings, next(iter(self.timings.values()))
        clusters = list(settings.clusters)
        lines = [
            f"{first.about['device']}, {self.cores} cores, {first.about['precision']}, torch {torch.__version__}",
            f"{settings.backbone} at {settings.image_size} px, batch {settings.batch_size}, K = {clusters}",
            f"{len(self.jpegs):,} images, checked and packed with their masks in {self.packing_seconds:.1f} s",
            "",
            f"{'':18}{'images/s':>10}{'slowest':>10}{'fastest':>10}"
            f"{'peak MB':>10}{'unmapped':>10}{'GPU MB':>10}{'workers':>9}",
        ]
        for name, timing in self.timings.items():
            speeds = "".join(f"{pick(timing.speeds):10.1f}" for pick in (median, min, max))
            memory = "".join(f"{timing.about[name]:10.0f}" for name in ("peak_mb", "unmapped_mb", "gpu_mb"))
            lines.append(f"{name:18}{speeds}{memory}{timing.about.get('workers', ''):>9}")
        found = self.speeds()
        for term, learner in (("spcl", "spcl-moco"), ("spcl-simclr-shape", "spcl-simclr")):
            if {term, learner} <= set(found):
                lines += ["", f"The shape term costs {1 - found[term] / found[learner]:.0%} of {learner}'s speed."]
        ending = f"Median of {len(first.speeds)} epochs, after warm-up. Memory leaves out a DataLoader's workers."
        return "\n".join([*lines, "", ending])


def benchmark_from_keys(keys: Keys, names: Sequence[str], images: int, short_side: int, repeats: int) -> Benchmark:
    """Run on the files that `images=` and `masks=` in `keys` name, or else on `images` generated ones."""
    request = Request(keys if "preset" in keys else DEFAULT_KEYS | keys)
    settings = request.recipe(OWN_IMAGES)
    check_paths(settings)
    if request.sweeps:
        raise UserError("spcl bench times one recipe, so it takes no sweep. Run it for each value.")
    if settings.images:
        require_folder(settings.images, "images")  # the peers read a folder
        if not settings.masks:
            raise UserError("S-PCL needs silhouettes, so give masks= with images=. `spcl silhouettes` makes them.")
        images = describe_source(OWN_IMAGES, settings, remember=False).pretraining_images
    settings = request.scaled_recipe(OWN_IMAGES, images)
    check_recipe(settings, "spcl")
    if images < (least := max(settings.batch_size, *settings.clusters)):
        raise UserError(f"These settings need {least} images or more, and there are {images}. Raise --images.")
    cores = settings.threads if "threads" in keys else hardware.cores()
    recipes = {phase: request.scaled_recipe(OWN_IMAGES, images, phase) for phase in OURS.values()}
    return run_benchmark(settings, names, images, short_side, repeats, cores, recipes)


def run_benchmark(
    settings: Settings,
    names: Sequence[str],
    images: int,
    short_side: int,
    repeats: int,
    cores: int,
    recipes: Mapping[str, Settings] = {},
) -> Benchmark:
    names = _choose_contenders(names)
    device = claim_device(settings.device, cores)
    with tempfile.TemporaryDirectory(prefix="spcl-bench-") as scratch:
        folder, masks = settings.images, settings.masks
        if folder is None:
            log.info("generating %d JPEG files", images)
            folder, masks = files.generate_jpegs(Path(scratch), images, short_side, cores)
        packs, seconds = files.pack(replace(settings, images=folder, masks=masks, store=Path(scratch, "store")), cores)
        jpegs = [folder / path for path in read_manifest(packs["images"]).paths]
        benchmark = Benchmark(settings, recipes, cores, jpegs, packs, seconds)
        # Each keeps its packs and its activations on a GPU, which would not hold them all.
        for group in [[name] for name in names] if device.type == "cuda" else [names]:
            _take_turns(group, benchmark, device, repeats)
    return benchmark


def _take_turns(names: Sequence[str], benchmark: Benchmark, device: torch.device, repeats: int) -> None:
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        for name, process in processes.items():
            log.info("warming up %s", name)
            benchmark.timings[name] = Timings(about=process.submit(_set_up, name, benchmark, device).result())
        for repeat in range(repeats):
            log.info("timing epoch %d of %d", repeat + 1, repeats)
            for name, process in processes.items():
                seconds, memory = process.submit(_time_epoch).result()
                benchmark.timings[name].speeds.append(benchmark.steps * benchmark.settings.batch_size / seconds)
                benchmark.timings[name].about |= memory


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


_worker: tuple[Callable[[], None], torch.device]  # what this worker process times


def _set_up(name: str, benchmark: Benchmark, device: torch.device) -> dict[str, Any]:
    global _worker
    torch.set_num_threads(benchmark.cores)
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    if device.type == "cuda":
        torch.cuda.set_device(device)
    about: dict[str, Any] = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else hardware.processor(),
        "precision": str(choose_dtype(benchmark.settings.precision, device)).removeprefix("torch."),
    }
    if name in OURS:
        _worker = (_our_loop(OURS[name], benchmark, device), device)
    elif name == "bare":
        from spcl.commands.bench.peers import Bare  # here, so that torchvision adds nothing to our own memory

        _worker = (Bare(benchmark.settings, benchmark.steps, device).train_epoch, device)
    else:
        from spcl.commands.bench.peers import LightlyMoco, TorchvisionMoco

        peer = (LightlyMoco if name == "lightly" else TorchvisionMoco)(benchmark.settings, benchmark.jpegs, device)
        _worker = (peer.train_epoch, device)
        about["workers"] = _fastest_workers(peer, benchmark.cores, device)
    _time_epoch()
    return about


def _our_loop(phase: str, benchmark: Benchmark, device: torch.device) -> Callable[[], None]:
    packs = {name: Batches(read_pack(folder), device) for name, folder in benchmark.packs.items()}
    trainer = Trainer(benchmark.recipes.get(phase, benchmark.settings), 0, BUDGET, packs, device, phase=phase)

    def train_epoch() -> None:
        for _ in trainer.run_epoch(phase):
            pass

    return train_epoch


def _fastest_workers(peer: Any, cores: int, device: torch.device) -> int:
    """Try each sensible split of the cores between a DataLoader's workers and the network, and keep the best."""
    if device.type == "cuda":
        splits = {(max(1, workers), 1) for workers in (cores // 2, cores - 1, cores)}
    else:
        splits = {(0, cores), (cores // 2, cores - cores // 2), (cores // 2, cores), (cores, cores)}

    def use(workers: int, threads: int) -> None:
        peer.use_workers(workers)
        torch.set_num_threads(threads)

    def time_split(split: tuple[int, int]) -> float:
        use(*split)
        iter(peer.loader)  # starting the workers is no part of an epoch
        return _time_epoch()[0]

    time_split(max(splits))  # the first epoch also compiles, and chooses kernels
    best = min(sorted(splits), key=time_split)
    use(*best)
    return best[0]


def _time_epoch() -> tuple[float, dict[str, float]]:
    train_epoch, device = _worker
    started = time.perf_counter()
    train_epoch()
    wait_for(device)
    seconds = time.perf_counter() - started
    gpu_bytes = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else 0
    # Unmapped memory is what it holds now, outside files such as a pack.
    return seconds, {"gpu_mb": gpu_bytes / 1e6, "peak_mb": peak_memory_mb(), "unmapped_mb": memory_mb("RssAnon") or nan}
