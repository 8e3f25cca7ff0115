"""A study's jobs as Snakemake sees them: each has a marker file as its output, and a spec file to run from.

A job reads its spec and never the settings, so editing config.yaml while it waits changes nothing.
Users' paths travel in specs too, and never through a rule or a shell.
"""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from spcl.config.methods import is_trained
from spcl.outputs.curves import curves_folder
from spcl.paths import JOBS
from spcl.runner.targets import Selection
from spcl.store.execute import Spec, job_spec
from spcl.store.jobs import Job, upstream

UPDATE = "update_study"
REPORT = "write_report"


def spec_file(folder: Path, stage: str, name: str) -> Path:
    return folder / JOBS / stage / f"{name}.json"


def marker_file(folder: Path, stage: str, name: str) -> Path:
    return folder / JOBS / stage / f"{name}.done"


class JobGraph:
    """Every job behind the wanted results, finished or not. `left` has those that are to run, by key."""

    def __init__(self, selection: Selection, left: Mapping[str, Job]) -> None:
        plan, self.left = selection.plan, left
        self.folder, self.logs = plan.folder, plan.folder.absolute() / "logs"
        roots = [other for job in left.values() for other in job.inputs.values()]
        self.jobs = upstream([*roots, *(plan.results[path] for path in selection.wanted_results)]) | dict(left)
        # Cells that share a job label it differently. The first in the plan names it, whatever the targets are.
        self.labels = {key: job.label for key, job in (self.jobs | plan.jobs).items()}
        self.by_name = {(job.stage, self.name(job)): job for job in self.jobs.values()}
        self.curves: dict[str, list[str]] = {}  # the folders of the cells that each training job is part of
        for cell in plan.cells:
            for _, job in plan.network(cell).training if is_trained(cell.method) else ():
                self.curves.setdefault(job.key, []).append(str(curves_folder(plan.folder, cell)))

    def name(self, job: Job) -> str:
        return f"{self.labels[job.key]}.{job.key[:8]}"

    def marker(self, job: Job) -> Path:
        return marker_file(self.folder, job.stage, self.name(job))

    def title(self, job: Job) -> str:
        return f"{job.stage} {self.labels[job.key]}"

    def log(self, job: Job) -> Path:
        return self.logs / job.stage / f"{self.name(job)}.log"

    def spec(self, job: Job, store: Path, replaces: str | None) -> Spec:
        curves = {"curves": self.curves[job.key]} if job.key in self.curves else {}
        return job_spec(replace(job, options={**job.options, **curves}), store, replaces) | {
            "label": self.labels[job.key],
            "folder": str(self.folder),
            "marker": str(self.marker(job)),
            "cost": asdict(job.cost),
            "waits_for": sorted({str(self.marker(other)) for other in job.inputs.values() if other.key in self.left}),
        }

    def reset_markers(self) -> None:
        """After this, a marker exists exactly if its job has nothing to do, even if another study did the work."""
        for key, job in self.jobs.items():
            marker = self.marker(job)
            if key in self.left:
                marker.unlink(missing_ok=True)
            elif not marker.exists() or marker.stat().st_mtime > time.time():  # Snakemake fails on one from the future
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
