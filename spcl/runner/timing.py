"""How long jobs take, and how much memory.

A job has one figure of work, `Cost.work`, and a machine has one rate for each kind of job. `spcl check` measures the
rates. Without that, they follow from the machine's threads or its GPU.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from spcl import hardware
from spcl.files import read_versioned, write_json
from spcl.jobs.costs import OPERATIONS_A_SECOND
from spcl.store.jobs import Job

FORMAT = 1
MEASUREMENTS = "speeds.json"  # in the store
START_SECONDS, REPORT_SECONDS = 2.5, 8
# What tells one kind of job from another of its stage. Within a kind, time grows with the work.
NETWORK_KEYS = ("backbone", "patch_size", "image_size", "precision", "probe", "probe_batch_size")
KIND_KEYS = (
    *NETWORK_KEYS,
    *("batch_size", "batch_norm_groups", "optimiser", "embedding_size", "queue_size", "stored_size"),
    *("shape_embedding", "mask_weight", "colour_weight", "backend", "style_transfer", "of", "split"),
)
BF16_SPEEDUP = 2.2  # matches measured runs
# The makers' figures for half precision, in billions of operations a second, and memory in GB.
GPUS = {
    "T4": (65e3, 16),
    "V100": (125e3, 32),
    "RTX4090": (165e3, 24),
    "A100": (312e3, 80),
    "L40S": (362e3, 48),
    "H100": (989e3, 80),
}
GPU_EFFICIENCY, USUAL_GPU = 0.1, "A100"  # guesses, since no GPU has been measured


class Rate(NamedTuple):
    """What one kind of job takes on one machine."""

    fixed_seconds: float
    seconds_for_work: float  # for each unit of `Cost.work`
    memory_mb: float  # without the packs that it reads
    gpu_mb: float


def takes_gpu(job: Job) -> bool:
    """Whether it runs on a GPU where there is one."""
    return job.options.get("device", "cpu") != "cpu"


def kind_of(job: Job) -> str:
    settings = {**job.needs.get("encoder", job).settings, **job.settings}
    keys = KIND_KEYS if "encoder" not in job.needs else NETWORK_KEYS
    phase = [name for name, _ in job.settings.get("history", ())][-1:]
    machine = [job.cost.threads, job.cost.gpus, job.options.get("compile")]
    return json.dumps([job.stage, job.label.partition(".")[0], *phase, *map(settings.get, keys), *machine])


@dataclass(frozen=True)
class Machine:
    name: str  # of its GPU, or else of its CPU
    cores: int
    gpus: int = 0
    measured: Mapping[str, Rate] = field(default_factory=dict)  # by kind

    @property
    def known_gpu(self) -> str | None:
        return next((each for each in reversed(GPUS) if each in self.name.replace(" ", "")), None)

    def describe(self) -> str:
        size = f"{self.gpus} × {self.name}" if self.gpus else f"{self.cores} core(s) of {self.name}"
        if self.measured:
            return f"{size}, as `spcl check` measured"
        guess = f", taken to be like the {USUAL_GPU}" if self.gpus and not self.known_gpu else ""
        return f"{size}, from a count of operations (a rough guess){guess}"

    def threads(self, job: Job) -> int:
        return min(job.cost.threads, self.cores)

    def rate(self, job: Job) -> Rate:
        cost, on_gpu = job.cost, self.gpus and takes_gpu(job)
        gpu_mb = cost.gpu_mb if on_gpu else 0
        if found := self.measured.get(kind_of(job)):
            return found._replace(gpu_mb=found.gpu_mb or gpu_mb)  # torchrun's workers are not measured
        speed: float = self.threads(job)
        if cost.in_network and on_gpu:
            speed = max(1, cost.gpus) * GPU_EFFICIENCY * GPUS[self.known_gpu or USUAL_GPU][0] / OPERATIONS_A_SECOND
        elif cost.in_network and hardware.has_bf16():
            speed *= BF16_SPEEDUP
        return Rate(START_SECONDS, 1 / speed, cost.memory_mb, gpu_mb)

    def seconds(self, job: Job) -> float:
        rate = self.rate(job)
        return rate.fixed_seconds + rate.seconds_for_work * job.cost.work

    def time_to_finish(self, jobs: Iterable[Job], seconds: Mapping[str, float]) -> float:
        """Of `jobs`, inputs first: the longest chain, or the time that they keep the cores or the GPUs busy."""
        ends: dict[str, float] = {}
        of_cores = of_gpus = 0.0
        for job in jobs:
            own = seconds.get(job.key, 0)
            ends[job.key] = own + max((ends.get(each.key, 0) for each in job.inputs.values()), default=0)
            of_cores += own * self.threads(job) / self.cores
            of_gpus += own * max(1, job.cost.gpus) / self.gpus if self.gpus and takes_gpu(job) else 0
        return max([of_cores, of_gpus, *ends.values()]) + REPORT_SECONDS


def this_machine(store: Path, device: str, cores: int | None = None, or_any: bool = False) -> Machine:
    """With `or_any`, measurements count even if they are of another machine, as a cluster's node is to its login."""
    gpus = [] if device == "cpu" else [gpu.name for gpu in hardware.nvidia_gpus()]
    if device == "mps":
        gpus = [f"{hardware.processor()} GPU"]
    machine = Machine(gpus[0] if gpus else hardware.processor(), cores or hardware.cores(), len(gpus))
    if not (store / MEASUREMENTS).exists():
        return machine
    saved = read_versioned(store / MEASUREMENTS, FORMAT)
    measured = {kind: Rate(*each) for kind, each in saved["kinds"].items()}
    if saved["name"] == machine.name:
        return replace(machine, measured=measured)
    if or_any and saved["gpus"] and not gpus and device != "cpu":
        return Machine(saved["name"], saved["cores"], saved["gpus"], measured)
    return machine


def save_measurements(store: Path, machine: Machine, measured: Mapping[str, Rate]) -> None:
    """They join those of the same machine, and replace another's."""
    about = {"format": FORMAT, "name": machine.name, "cores": machine.cores, "gpus": machine.gpus}
    write_json(store / MEASUREMENTS, about | {"kinds": {**machine.measured, **measured}})


def in_words(seconds: float) -> str:
    """No more exactly than it is known."""
    if seconds < 55:
        return f"{max(1, round(seconds / 10)) * 10} seconds"
    if seconds < 90:
        return "1 minute"
    if seconds < 90 * 60:
        return f"{round(seconds / 60)} minutes"
    return f"{round(seconds / 3600)} hours" if seconds < 72 * 3600 else f"{round(seconds / 86400):,} days"
