"""What `spcl plan` and `spcl status` say of a study."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spcl.study.cells import TRAINING, Cell
from spcl.study.jobs import Job
from spcl.study.plan import Plan, upstream
from spcl.study.state import State
from spcl.study.tree import Stretch


@dataclass
class Branch:
    stretch: Stretch
    job: Job
    parent: str | None  # its key
    root: tuple[str, int, int]  # data set, budget, seed
    cells: list[Cell]  # that end here


def branches(plan: Plan) -> dict[str, Branch]:
    """The training tree, by key."""
    found: dict[str, Branch] = {}
    for cell in plan.cells:
        planner, parent = plan.planner(cell.dataset), None
        for stretch, job in zip(planner.path(cell), planner.training(cell), strict=True):
            found.setdefault(job.key, Branch(stretch, job, parent, (cell.dataset, stretch.budget, cell.seed), []))
            parent = job.key
        found[job.key].cells.append(cell)
    return found


def summarise(plan: Plan) -> dict[str, Any]:
    state, tree = State(plan), branches(plan)
    jobs, results = state.work_left(plan.results)
    epochs = {key: branch.stretch.end - branch.stretch.start for key, branch in tree.items()}
    return {
        "study": plan.request.study,
        "cells": len(plan.cells),
        "cells_done": sum(results.isdisjoint(map(cell.result, names)) for cell, names in plan.cells.items()),
        "epochs_to_train": sum(count for key, count in epochs.items() if key in jobs),
        "epochs_done": sum(count for key, count in epochs.items() if key not in jobs),
        "epochs_without_sharing": sum(plan.planner(cell.dataset).path(cell)[-1].end for cell in plan.cells),
        "jobs": len(jobs),
        "disk_gb": round(sum(job.cost.disk_mb for job in jobs.values()) / 1000, 2),
        "notes": list(plan.notes()),
    }


def draw_tree(plan: Plan) -> Iterator[str]:
    tree, (left, _) = branches(plan), State(plan).work_left(plan.results)
    children: dict[Any, list[Branch]] = defaultdict(list)
    for branch in tree.values():
        children[branch.parent or branch.root].append(branch)

    def draw(parent: Any, indent: str) -> Iterator[str]:
        for branch in children[parent]:
            stretch, last = branch.stretch, branch is children[parent][-1]
            span = f" {stretch.start}–{stretch.end}" if stretch.end else ""
            methods = ", ".join(dict.fromkeys(cell.method for cell in branch.cells))
            ends = f"  → {methods}" if methods and stretch.end else ""
            done = "" if branch.job.key in left else "  (done)"
            yield f"{indent}{'└─' if last else '├─'} {stretch.phase}{span}{ends}{done}"
            yield from draw(branch.job.key, indent + ("   " if last else "│  "))

    for dataset, budget, seed in sorted({branch.root for branch in tree.values() if not branch.parent}):
        yield f"{dataset}, {budget} epochs, seed {seed}"
        yield from draw((dataset, budget, seed), "")


def statuses(plan: Plan) -> Iterator[tuple[Cell, str, str]]:
    """Each cell as done, running, failed or waiting, with the job or log that says why."""
    state = State(plan)
    for cell, names in sorted(plan.cells.items()):
        jobs, results = state.work_left(map(cell.result, names))
        entries = {job: state.entry(job) for job in upstream(jobs.values()).values() if job.key in jobs}
        running = [job for job, entry in entries.items() if entry.is_running()]
        failed = [entry.failure for entry in entries.values() if entry.failure.exists()]
        if not results:
            trained = state.result(cell.result(TRAINING))
            yield cell, "done", "collapsed" if trained and trained["details"]["collapsed"] else ""
        elif running:
            yield cell, "running", f"{running[0].stage} {running[0].label}"
        elif failed:
            yield cell, "failed", failed[0].read_text(encoding="utf-8")
        else:
            yield cell, "waiting", ""
