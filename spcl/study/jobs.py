"""A unit of work, named by what makes it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

# Raise a stage's version whenever a code change alters its numbers. All that depends on it is then remade.
STAGE_VERSIONS = {
    "download": 1,
    "generate_shapes": 1,
    "index_images": 2,
    "pack_images": 1,
    "pack_views": 1,
    "extract_silhouettes": 1,
    "pack_masks": 1,
    "stylise_images": 2,
    "rank_masks": 1,
    "make_counterfactuals": 1,
    "make_cues": 2,
    "pack_ood": 1,
    "collect_samples": 1,
    "import_model": 2,
    "pretrain": 1,
    "evaluate_linear": 2,
    "evaluate_knn": 2,
    "evaluate_style": 2,
    "evaluate_smoothgrad": 2,
    "evaluate_ami": 1,
    "evaluate_cues": 2,
    "evaluate_ood": 2,
    "evaluate_prototypes": 1,
    "evaluate_fusion": 2,
}
KEY_PATTERN = "[0-9a-f]" * 20  # as a glob or a regular expression


def digest(value: Any) -> str:
    """A short name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Cost:
    """What a job asks of a cluster and of the disk."""

    threads: int = 1
    memory_mb: int = 2000
    minutes: int = 15
    gpus: int = 0
    disk_mb: float = 1


@dataclass(frozen=True, eq=False)
class Job:
    """One entry of the store. `stage` names its rule, its script and its folder.

    `settings` and `needs` decide the result, and so its key. `options` (paths, device) and `after`
    (jobs whose files it reads, but whose key adds nothing to its own) only say how to get there.
    """

    stage: str
    label: str  # for people; letters, digits and + . _ - only
    settings: Mapping[str, Any]
    needs: Mapping[str, "Job"] = field(default_factory=dict)
    after: Mapping[str, "Job"] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    cost: Cost = Cost()

    @cached_property
    def key(self) -> str:
        needs = {role: job.key for role, job in self.needs.items()}
        return digest([self.stage, STAGE_VERSIONS[self.stage], self.settings, needs])

    @property
    def inputs(self) -> dict[str, "Job"]:
        return {**self.after, **self.needs}


@dataclass(frozen=True)
class Task:
    """A job as its script sees it: `spcl.scripts.<stage>.run(task)` fills `out` and may return a summary.

    `out` outlives a failed or killed attempt, so a script can resume from the whole files that it left.
    """

    settings: Mapping[str, Any]
    options: Mapping[str, Any]  # the job's own, with `device` and `threads`
    inputs: Mapping[str, Path]  # the finished folders of `needs` and `after`, by role
    out: Path
