"""`spcl plan`: what a study would train, and what is done already."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spcl.config.keys import Keys
from spcl.outputs.cells import Cell
from spcl.plan.study import Plan
from spcl.plan.tree import Segment
from spcl.runner.targets import choose_request
from spcl.runner.work_left import State
from spcl.store.jobs import Job


@dataclass
class Branch:
    segment: Segment
    job: Job
    parent: str | None  # its key
    root: tuple[str, int, int]  # data set, budget, seed
    cells: list[Cell]  # that end here


def show_plan(keys: Keys, as_json: bool) -> None:
    plan = Plan.of_grids(choose_request(keys, []), remember=False)
    summary = summarise_plan(plan)
    if as_json:
        print(json.dumps(summary, indent=1))
        return
    print(*draw_tree(plan), "", *summary["notes"], sep="\n")
    print(
        "{cells:,} cells, {cells_done:,} done. {epochs_to_train:,} epochs to train and {epochs_done:,} done, "
        "against {epochs_without_sharing:,} without sharing.\n"
        "{jobs:,} jobs would add about {disk_gb:,} GB to the store.".format(**summary)
    )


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


def summarise_plan(plan: Plan) -> dict[str, Any]:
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
