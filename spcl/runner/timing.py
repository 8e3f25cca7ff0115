"""How long jobs take, and how much memory: as `spcl check` measured, or else from a count of their operations."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spcl import hardware
from spcl.errors import UserError
from spcl.files import read_versioned, write_json
from spcl.store.jobs import Cost, Job

FORMAT = 1
MEASUREMENTS = "speeds.json"  # in the store
START_SECONDS, REPORT_SECONDS = 2.5, 8
# What tells one kind of job from another of its stage. Within a kind, time grows with the count of operations.
NETWORK_KEYS = ("backbone", "patch_size", "image_size", "precision", "probe", "probe_batch_size")
KIND_KEYS = (
    *NETWORK_KEYS,
    *("batch_size", "batch_norm_groups", "optimiser", "embedding_size", "queue_size", "stored_size"),
    *("shape_embedding", "mask_weight", "colour_weight", "backend", "style_transfer", "of", "split"),
)


class Speed(NamedTuple):
    operations: float  # billions a second
    passes: float  # a second, of a network that costs nothing


# Of one thread of an AMD EPYC. The second matches measured runs, and the first is about half of it.
THREAD, THREAD_WITH_BF16 = Speed(90, 6_000), Speed(200, 12_000)
# The makers' figures for half precision, in billions of operations a second, and memory in GB.
GPUS = {
    "T4": (65e3, 16),
    "V100": (125e3, 32),
    "RTX4090": (165e3, 24),
    "A100": (312e3, 80),
    "L40S": (362e3, 48),
    "H100": (989e3, 80),
}
GPU_EFFICIENCY, GPU_PASSES, USUAL_GPU = 0.15, 60_000, "A100"  # guesses, since no GPU has been measured


class Measured(NamedTuple):
    fixed_seconds: float
    seconds_for_work: float  # for each unit of `work`
    memory_mb: float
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


def work(cost: Cost, speed: Speed = THREAD) -> float:
    """The seconds of one thread that grow with the job's size."""
    return cost.operations / speed.operations + cost.passes / speed.passes + cost.seconds


@dataclass(frozen=True)
class Machine:
    description: str  # says where its figures come from
    cores: int
    gpus: int = 0
    gpu: str = USUAL_GPU
    measured: Mapping[str, Measured] = field(default_factory=dict)  # by kind

    def threads(self, job: Job) -> int:
        return min(job.cost.threads, self.cores)

    def seconds(self, job: Job) -> float:
        cost = job.cost
        if found := self.measured.get(kind_of(job)):
            return found.fixed_seconds + found.seconds_for_work * (work(cost) or 1)
        if self.gpus and takes_gpu(job):
            return START_SECONDS + work(cost, Speed(GPU_EFFICIENCY * GPUS[self.gpu][0], GPU_PASSES)) / max(1, cost.gpus)
        return START_SECONDS + work(cost, THREAD_WITH_BF16 if hardware.has_bf16() else THREAD) / self.threads(job)

    def memory_mb(self, job: Job) -> tuple[float, float]:
        """The host's and the GPU's. A measurement on a few images lacks the packs, which stay in memory if they can."""
        counted = job.cost.gpu_mb if self.gpus and takes_gpu(job) else 0
        if found := self.measured.get(kind_of(job)):
            return found.memory_mb + job.cost.packs_mb, found.gpu_mb or counted  # torchrun's workers are not measured
        return job.cost.memory_mb + job.cost.packs_mb, counted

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


def describe_hardware(device: str) -> tuple[str, int]:
    """What a job that starts here runs on, and how many GPUs there are."""
    gpus = [] if device == "cpu" else hardware.nvidia_gpus()
    if device == "mps":
        return f"{hardware.processor()} GPU", 1
    return gpus[0].name if gpus else hardware.processor(), len(gpus)


def this_machine(store: Path, device: str, cores: int | None = None, or_any: bool = False) -> Machine:
    """With `or_any`, measurements count even if they are of another machine, as a cluster's node is to its login."""
    (name, gpus), cores = describe_hardware(device), cores or hardware.cores()
    saved = read_versioned(store / MEASUREMENTS, FORMAT) if (store / MEASUREMENTS).exists() else None
    if saved and (saved["name"] == name or (or_any and saved["gpus"] and not gpus and device != "cpu")):
        if saved["name"] != name:
            name, cores, gpus = saved["name"], saved["cores"], saved["gpus"]
        measured = {kind: Measured(*each) for kind, each in saved["kinds"].items()}
        return Machine(f"{_sized(name, cores, gpus)}, as `spcl check` measured", cores, gpus, measured=measured)
    like = next((each for each in reversed(GPUS) if each in name.replace(" ", "")), USUAL_GPU)
    taken_for = f", taken to be like the {like}" if gpus and like not in name.replace(" ", "") else ""
    return Machine(f"{_sized(name, cores, gpus)}, from a count of operations{taken_for}", cores, gpus, like)


def with_named_gpu(typed: str, cores: int, gpus: int) -> Machine:
    name = typed.upper().replace(" ", "")
    if name not in GPUS:
        raise UserError(f"--gpu {typed} is not known. Choose from {', '.join(GPUS)}. `spcl check` measures any other.")
    return Machine(f"{_sized(name, cores, gpus)}, from a count of operations", cores, gpus, name)


def save_measurements(store: Path, device: str, measured: Mapping[str, Measured]) -> None:
    """They join those of the same machine, and replace another's."""
    name, gpus = describe_hardware(device)
    kinds = {**this_machine(store, device).measured, **measured}
    write_json(
        store / MEASUREMENTS, {"format": FORMAT, "name": name, "cores": hardware.cores(), "gpus": gpus, "kinds": kinds}
    )


def _sized(name: str, cores: int, gpus: int) -> str:
    return f"{gpus} × {name}" if gpus else f"{cores} core(s) of {name}"
