"""The jobs that gather pictures of what a comparison's models were trained on, and of where they differ."""

from collections.abc import Sequence
from dataclasses import replace

from spcl.datasets.test_sets import HELD_OUT, TEST_ROLE
from spcl.evaluations.base import showing_errors
from spcl.plan.rows import PlanRow
from spcl.store.jobs import Job

TRAINING_VIEWS = "training_views"


def changes_path(before: int, after: int) -> str:
    return f"data/changes_{before + 1}_{after + 1}.json"


def compared(count: int, is_finetuning: bool) -> list[tuple[int, int]]:
    """The places of the rows before and after: the fine-tuned model against each other, or else the first two."""
    return [(place, count - 1) for place in range(count - 1)] if is_finetuning else [(0, 1)][: count - 1]


def plan_galleries(rows: Sequence[PlanRow]) -> dict[str, Job]:
    """By the paths of their results."""
    last, jobs = rows[-1].network, {}
    for before, after in compared(len(rows), bool(last.training)):
        if job := _changes(rows[before], rows[after]):
            jobs[changes_path(before, after)] = job
    if last.training:
        training = last.training[-1].job
        settings = {"of": TRAINING_VIEWS, **training.settings}
        job = replace(training, stage="collect_samples", label=f"{last.label}.views", settings=settings)
        jobs |= last.data.by_path({TRAINING_VIEWS: replace(job, cost=replace(training.cost, work=1))})
    return jobs


def _changes(before: PlanRow, after: PlanRow) -> Job | None:
    needs: dict[str, Job] = {}
    for name in (name for name in showing_errors() if name in before.names and name in after.names):
        job = after.results[name]
        packs = {role: pack for role, pack in job.inputs.items() if role.startswith(TEST_ROLE)}
        needs |= {f"before_{name}": before.results[name], f"after_{name}": job}
        needs |= packs or {TEST_ROLE + HELD_OUT: job.inputs["val"]}
    return Job("collect_samples", f"{before.network.label}.changes", {"of": "changes"}, needs) if needs else None
