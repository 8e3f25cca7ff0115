"""`spcl plan`: what a study would train, and what is done already."""

import json
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from spcl.config.keys import Keys
from spcl.errors import UserError
from spcl.jobs.tree import Segment
from spcl.outputs.cells import Cell, parse_cell
from spcl.plan.study import Study
from spcl.runner.targets import choose_request, choose_work
from spcl.runner.timing import GPUS, Machine, in_words, kind_of, this_machine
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


class Estimate(NamedTuple):
    hours: float
    longest_job_hours: float
    memory_gb: float
    gpu_memory_gb: float
    estimated_for: str

    def describe(self) -> str:
        on_gpu = f" and {self.gpu_memory_gb:,} GB of GPU memory" if self.gpu_memory_gb else ""
        return (
            f"They would take about {in_words(3600 * self.hours)} on {self.estimated_for}. The longest takes "
            f"{in_words(3600 * self.longest_job_hours)}, and the largest needs about {self.memory_gb:,} GB of "
            f"RAM{on_gpu}."
        )


def show_plan(keys: Keys, targets: Sequence[str], as_json: bool, gpu: str | None = None) -> None:
    """With `targets`, only the cells and jobs that they need are counted."""
    request = choose_request(keys, targets)
    work = choose_work(request, targets, remember=False) if targets else None
    plan = work.plan if work else Study.of_grids(request, remember=False)
    wanted = work.wanted_results if work else list(plan.results)
    named = {found[0] for found in map(parse_cell, wanted) if found}
    cells = {cell: names for cell, names in plan.cells.items() if cell in named}
    jobs, results = State(plan).work_left(wanted)
    estimate = estimate_time(_choose_machine(plan, gpu), jobs.values())
    tree, notes = branches(plan, cells), list(plan.notes())
    if not all(plan.datasets[cell.dataset].source.available for cell in cells):
        notes.append("imagenet100: a run needs your copy of ImageNet, as imagenet=FOLDER.")
    epochs = {key: branch.segment.end - branch.segment.start for key, branch in tree.items()}
    summary = {
        "study": plan.request.study,
        "cells": len(cells),
        "cells_done": sum(results.isdisjoint(map(cell.result, names)) for cell, names in cells.items()),
        "epochs_to_train": sum(count for key, count in epochs.items() if key in jobs),
        "epochs_done": sum(count for key, count in epochs.items() if key not in jobs),
        "epochs_without_sharing": sum(branch.segment.end * len(branch.cells) for branch in tree.values()),
        "jobs": len(jobs),
        "disk_gb": round(sum(job.cost.disk_mb for job in jobs.values()) / 1000, 2),
    }
    if as_json:
        print(json.dumps(summary | estimate._asdict() | {"notes": notes}, indent=1))
        return
    print(*draw_tree(tree, jobs), "", *notes, sep="\n")
    print(
        "{cells:,} cells, {cells_done:,} done. {epochs_to_train:,} epochs to train, {epochs_done:,} done. "
        "If cells shared no epochs, there would be {epochs_without_sharing:,}.\n"
        "{jobs:,} jobs would add about {disk_gb:,} GB to the store.".format(**summary)
    )
    if jobs:
        print(estimate.describe())


def _choose_machine(plan: Study, gpu: str | None) -> Machine:
    settings = plan.settings
    if not gpu:
        return this_machine(plan.store, settings.device, or_any=True)
    if settings.device not in ("auto", "cuda"):
        raise UserError(f"--gpu is for a study that uses one, and this has device={settings.device}. Leave out either.")
    if (name := gpu.upper().replace(" ", "")) not in GPUS:
        raise UserError(f"--gpu {gpu} is not known. Choose from {', '.join(GPUS)}. `spcl check` measures any other.")
    return Machine(name, max(settings.threads * settings.processes, NODES_CORES), settings.processes)


def estimate_time(machine: Machine, jobs: Collection[Job]) -> Estimate:
    """`jobs` are those that are left, inputs first."""
    basis = machine.describe()
    if not jobs:
        return Estimate(0, 0, 0, 0, basis)
    seconds = {job.key: machine.seconds(job) for job in jobs}
    memory_gb = max(machine.rate(job).memory_mb + job.cost.packs_mb for job in jobs) / 1000
    gpu_gb = max(machine.rate(job).gpu_mb for job in jobs) / 1000
    unseen = sum(seconds[job.key] for job in jobs if kind_of(job) not in machine.measured) / sum(seconds.values())
    if machine.measured and unseen >= LEAST_MENTIONED:
        basis += f", though {unseen:.0%} of the time is of jobs that it has not seen"
    if machine.name in GPUS and gpu_gb > GPUS[machine.name][1]:
        basis += f", whose {GPUS[machine.name][1]} GB may be too little"
    hours, longest = machine.time_to_finish(jobs, seconds) / 3600, max(seconds.values()) / 3600
    return Estimate(round(hours, 4), round(longest, 4), round(memory_gb, 1), round(gpu_gb, 1), basis)


def branches(plan: Study, cells: Iterable[Cell]) -> dict[str, Branch]:
    """The training tree, by key."""
    found: dict[str, Branch] = {}
    for cell in cells:
        parent = None
        for segment, job in plan.network(cell).training:
            found.setdefault(job.key, Branch(segment, job, parent, (cell.dataset, segment.budget, cell.seed), []))
            parent = job.key
        found[job.key].cells.append(cell)
    return found


def draw_tree(tree: Mapping[str, Branch], left: Container[str]) -> Iterator[str]:
    """`left` has the keys of the jobs that are not done."""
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
