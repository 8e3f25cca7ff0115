"""`spcl plan`: what a study would train, and what is done already."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from spcl.config.keys import Keys
from spcl.errors import UserError
from spcl.outputs.cells import Cell
from spcl.plan.study import Plan
from spcl.plan.tree import Segment
from spcl.runner.targets import choose_request
from spcl.runner.timing import GPUS, kind_of, this_machine, with_named_gpu
from spcl.runner.work_left import State
from spcl.store.jobs import Job

NODES_CORES = 16  # beside a named GPU
LEAST_MENTIONED = 0.05


@dataclass
class Branch:
    segment: Segment
    job: Job
    parent: str | None  # its key
    root: tuple[str, int, int]  # data set, budget, seed
    cells: list[Cell]  # that end here


def show_plan(keys: Keys, as_json: bool, gpu: str | None = None) -> None:
    plan = Plan.of_grids(choose_request(keys, []), remember=False)
    summary = summarise_plan(plan, gpu)
    if as_json:
        print(json.dumps(summary, indent=1))
        return
    print(*draw_tree(plan), "", *summary["notes"], sep="\n")
    print(
        "{cells:,} cells, {cells_done:,} done. {epochs_to_train:,} epochs to train and {epochs_done:,} done, "
        "against {epochs_without_sharing:,} without sharing.\n"
        "{jobs:,} jobs would add about {disk_gb:,} GB to the store.".format(**summary)
    )
    if summary["jobs"]:
        print(describe_time(summary))


def describe_time(summary: dict[str, Any]) -> str:
    on_gpu = " and {gpu_memory_gb:,} GB of its GPU's" if summary["gpu_memory_gb"] else ""
    return (
        "They would take about {0} on {estimated_for}. The longest takes {1}, and the largest needs about "
        "{memory_gb:,} GB of memory" + on_gpu + "."
    ).format(*(_in_words(summary[key]) for key in ("hours", "longest_job_hours")), **summary)


def _in_words(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1.5 else f"{60 * hours:.1f} minutes"


def estimate_time(plan: Plan, jobs: Collection[Job], gpu: str | None) -> dict[str, Any]:
    """`jobs` are those that are left, inputs first."""
    settings = plan.request.settings
    if gpu and settings.device not in ("auto", "cuda"):
        raise UserError(f"--gpu is for a study that uses one, and this has device={settings.device}. Leave out either.")
    if gpu:
        machine = with_named_gpu(gpu, max(settings.threads * settings.processes, NODES_CORES), settings.processes)
    else:
        machine = this_machine(plan.store, settings.device, or_any=True)
    seconds = {job.key: machine.seconds(job) for job in jobs}
    memory_mb, gpu_mb = (max(each) for each in zip((0, 0), *map(machine.memory_mb, jobs), strict=True))
    counted = sum(seconds[job.key] for job in jobs if kind_of(job) not in machine.measured) / (
        sum(seconds.values()) or 1
    )
    description = machine.description
    if machine.measured and counted >= LEAST_MENTIONED:
        description += f", though {counted:.0%} of the time is of jobs that it has not seen"
    if gpu and gpu_mb / 1000 > GPUS[machine.gpu][1]:
        description += f", whose {GPUS[machine.gpu][1]} GB may be too little"
    return {
        "hours": round(machine.time_to_finish(jobs, seconds) / 3600, 4) if jobs else 0,
        "longest_job_hours": round(max(seconds.values(), default=0) / 3600, 4),
        "memory_gb": round(memory_mb / 1000, 1),
        "gpu_memory_gb": round(gpu_mb / 1000, 1),
        "estimated_for": description,
    }


def branches(plan: Plan) -> dict[str, Branch]:
    """The training tree, by key."""
    found: dict[str, Branch] = {}
    for cell in plan.cells:
        jobs, parent = plan.jobs_of(cell.dataset), None
        for segment, job in zip(jobs.path(cell), jobs.training(cell), strict=True):
            found.setdefault(job.key, Branch(segment, job, parent, (cell.dataset, segment.budget, cell.seed), []))
            parent = job.key
        found[job.key].cells.append(cell)
    return found


def summarise_plan(plan: Plan, gpu: str | None = None) -> dict[str, Any]:
    state, tree = State(plan), branches(plan)
    jobs, results = state.work_left(plan.results)
    epochs = {key: branch.segment.end - branch.segment.start for key, branch in tree.items()}
    return {
        "study": plan.request.study,
        "cells": len(plan.cells),
        "cells_done": sum(results.isdisjoint(map(cell.result, names)) for cell, names in plan.cells.items()),
        "epochs_to_train": sum(count for key, count in epochs.items() if key in jobs),
        "epochs_done": sum(count for key, count in epochs.items() if key not in jobs),
        "epochs_without_sharing": sum(plan.jobs_of(cell.dataset).path(cell)[-1].end for cell in plan.cells),
        "jobs": len(jobs),
        "disk_gb": round(sum(job.cost.disk_mb for job in jobs.values()) / 1000, 2),
        **estimate_time(plan, jobs.values(), gpu),
        "notes": list(plan.notes()),
    }


def draw_tree(plan: Plan) -> Iterator[str]:
    tree, (left, _) = branches(plan), State(plan).work_left(plan.results)
    children: dict[Any, list[Branch]] = defaultdict(list)
    for branch in tree.values():
        children[branch.parent or branch.root].append(branch)

    def draw(parent: Any, indent: str) -> Iterator[str]:
        for branch in children[parent]:
            segment, last = branch.segment, branch is children[parent][-1]
            span = f" {segment.start}–{segment.end}" if segment.end else ""
            methods = ", ".join(dict.fromkeys(cell.method for cell in branch.cells))
            ends = f"  → {methods}" if methods and segment.end else ""
            done = "" if branch.job.key in left else "  (done)"
            name = segment.phase if segment.end else methods
            yield f"{indent}{'└─' if last else '├─'} {name}{span}{ends}{done}"
            yield from draw(branch.job.key, indent + ("   " if last else "│  "))

    for dataset, budget, seed in sorted({branch.root for branch in tree.values() if not branch.parent}):
        yield f"{dataset}, {budget} epochs, seed {seed}"
        yield from draw((dataset, budget, seed), "")
