"""An order is all that one job needs to know, in a file under results/<study>/.jobs.

Jobs read their orders and never the settings, so editing config.yaml while they wait changes nothing.
Users' paths travel in orders too, and never through a rule or a shell.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spcl.study.jobs import STAGE_VERSIONS, Job
from spcl.study.paths import JOBS
from spcl.study.targets import Wanted

Order = dict[str, Any]
UPDATE = ("update_study", "study")  # the rule and the name of that order


def order_file(folder: Path, rule: str, name: str) -> Path:
    return folder / JOBS / rule / f"{name}.json"


def job_name(job: Job) -> str:
    return f"{job.label}.{job.key[:8]}"


def marker_file(folder: Path, job: Job) -> Path:
    """What Snakemake takes for the job's output."""
    return order_file(folder, job.stage, job_name(job)).with_suffix(".done")


def update_marker(folder: Path) -> Path:
    return order_file(folder, *UPDATE).with_suffix(".done")


def store_order(job: Job, store: Path, replaces: str | None = None) -> Order:
    """The job makes its entry again if that still has the id that it `replaces`."""
    return {
        **{name: getattr(job, name) for name in ("stage", "key", "label", "settings", "options")},
        "version": STAGE_VERSIONS[job.stage],
        "store": str(store),
        "inputs": {role: [other.stage, other.key] for role, other in job.inputs.items()},
        "needs": list(job.needs),
        "replaces": replaces,
        "cost": asdict(job.cost),
    }


def draw_up_orders(
    work: Wanted,
    jobs: Mapping[str, Job],
    results: Collection[str],
    replaced: Mapping[str, str | None],
    update: Order | None,
    checks: Iterable[Job],
) -> Iterator[tuple[tuple[str, str], Order]]:
    """Orders by rule and name, inputs first, given the `jobs` and `results` that are left.

    An `update` of the study waits for the `checks`, and all that writes into the study waits for it.
    """
    plan, folder = work.plan, work.plan.folder
    updated = [str(update_marker(folder))] if update else []

    def markers(inputs: Iterable[Job]) -> list[str]:
        return sorted({str(marker_file(folder, jobs[job.key])) for job in inputs if job.key in jobs})

    last_evaluation: dict[str, Job] = {}
    for job in jobs.values():
        waits_for = list(job.inputs.values())
        if encoder := job.needs.get("encoder"):
            # In a chain, a network's evaluations make one cluster job that asks for one GPU.
            waits_for += [last_evaluation[encoder.key]] if encoder.key in last_evaluation else []
            last_evaluation[encoder.key] = job
        order = store_order(job, plan.store, replaced.get(job.key))
        yield (job.stage, job_name(job)), order | {"waits_for": markers(waits_for)}
    if update:
        yield UPDATE, update | {"waits_for": markers(checks)}
    for path in work.wanted_results:
        job = plan.results[path]
        order = {"script": "publish_result", "store": str(plan.store), "stage": job.stage, "key": job.key}
        order |= {"folder": str(folder), "path": path}
        yield ("publish_result", path.removesuffix(".json")), order | {"waits_for": markers([job]) + updated}
    for exhibit in work.wanted_exhibits:
        left = [str(folder / path) for path in exhibit.results if path in results]
        order = {"script": "write_exhibit", "folder": str(folder), "name": exhibit.name, "waits_for": left + updated}
        yield ("write_exhibit", exhibit.name), order
