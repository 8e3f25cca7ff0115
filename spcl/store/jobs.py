"""A job is a unit of work. Its key is a digest of everything that decides its result."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from spcl.config.stages import ADDED_STAGES, STAGE_VERSIONS
from spcl.digests import digest, digest_module


@dataclass(frozen=True)
class Cost:
    """What a job asks of a cluster and of the disk."""

    threads: int = 1
    memory_mb: int = 2000
    minutes: int = 15
    gpus: int = 0
    disk_mb: float = 1
    work: float = 1  # the seconds that it typically takes one thread of a CPU, where `minutes` is a generous bound
    in_network: bool = False  # whether that work is a network's, which bf16 and a GPU speed up
    gpu_mb: float = 0
    packs_mb: int = 0  # that it reads in every epoch, beside `memory_mb`. Unless they fit, each epoch reads the disk

    @classmethod
    def of_images(cls, images: int, bytes_each: int, threads: int) -> "Cost":
        """For a job that decodes or draws `images`, and stores them."""
        return cls(
            max(threads, 4),
            3000 + images // 100,
            10 + images // 1500,
            disk_mb=images * bytes_each / 1e6,
            work=images * (1e-3 + 1e-8 * bytes_each),
        )


@dataclass(frozen=True, eq=False)
class Job:
    """One entry of the store. `stage` names its rule, its script and its folder."""

    stage: str
    label: str  # for people; letters, digits and + . _ - only
    settings: Mapping[str, Any]  # part of the key
    needs: Mapping[str, "Job"] = field(default_factory=dict)  # input jobs by role, whose keys are part of this one's
    after: Mapping[str, "Job"] = field(default_factory=dict)  # input jobs that `settings` and `needs` already decide
    options: Mapping[str, Any] = field(default_factory=dict)  # paths and devices, which do not change the result
    cost: Cost = Cost()
    off: Collection[str] = ()  # settings that it may read, which are at their defaults unless `settings` has them

    @cached_property
    def key(self) -> str:
        needs = {role: job.key for role, job in self.needs.items()}
        version = (
            digest_module(f"spcl.scripts.{self.stage}") if self.stage in ADDED_STAGES else STAGE_VERSIONS[self.stage]
        )
        return digest([self.stage, version, self.settings, needs])

    @property
    def inputs(self) -> dict[str, "Job"]:
        return {**self.after, **self.needs}


def upstream(jobs: Iterable[Job]) -> dict[str, Job]:
    """`jobs` and all that they read, by key, inputs first."""
    found: dict[str, Job] = {}

    def visit(job: Job) -> None:
        if job.key not in found:
            for other in job.inputs.values():
                visit(other)
            found[job.key] = job

    for job in jobs:
        visit(job)
    return found
