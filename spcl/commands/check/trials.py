"""The jobs that stand for a study's: one of each kind, on a sample, for a few steps."""

from collections.abc import Iterator
from dataclasses import replace

from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.config.methods import is_trained
from spcl.config.settings import ALL, Settings
from spcl.config.sweeps import values_of, with_values
from spcl.datasets.base import Source
from spcl.jobs.costs import OPERATIONS_A_SECOND
from spcl.outputs.cells import Cell
from spcl.plan.cell_jobs import StudyDataset
from spcl.plan.rows import PlanRow, why_not
from spcl.plan.study import Study
from spcl.runner.timing import kind_of
from spcl.store.jobs import Job, upstream

EPOCHS = 3  # the first warms up, and the others are timed
STEPS_AN_EPOCH, LEAST_IMAGES = 4, 768
SILHOUETTES, GRAM_STEPS = 16, 60


def images_needed(jobs: StudyDataset) -> int:
    most = max(recipe.batch_size for recipe in jobs.recipes.values())
    return min(jobs.source.pretraining_images, max(LEAST_IMAGES, STEPS_AN_EPOCH * most))


def plan_trials(plan: Study, dataset: str, sample: Source) -> dict[str, Job]:
    """By key, inputs first."""
    by_kind: dict[str, Job] = {}
    for job in _all_trials(plan, plan.datasets[dataset], sample):
        by_kind.setdefault(kind_of(job), job)
    return upstream(by_kind.values())


def _all_trials(plan: Study, real: StudyDataset, sample: Source) -> Iterator[Job]:
    def shrunk(recipe: Settings) -> Settings:
        most = max(2, sample.pretraining_images // 4)
        return replace(
            recipe,
            clusters=tuple(sorted({min(count, most) for count in recipe.clusters})),
            gram_steps=min(recipe.gram_steps, GRAM_STEPS),
            warmup_epochs=0,
            switch_epoch=EPOCHS,
            finetune_epochs=0,
            probe_epochs=1,
            tuning=False,
            smoothgrad_images=(),
            sample=ALL,
        )

    settings, paintings = shrunk(real.settings), real.paintings[:1]
    empty = StudyDataset(sample, settings, paintings, real.folders, request=real.request, location={})
    for cell, names in plan.cells.items():
        if cell.dataset != real.source.name:
            continue
        phases = [segment.phase for segment, _ in real.network(cell).training] if is_trained(cell.method) else []
        for method in [with_values(phase, values_of(cell.method)) for phase in phases] or [cell.method]:
            trial = Cell(sample.name, method, EPOCHS, 0)
            jobs = empty.with_method(method, shrunk(real.recipes[cell.method]))
            network = jobs.network(trial)
            row = PlanRow(trial.folder, network, [name for name in names if not why_not(network, name)])
            yield from (row.results | row.training_pictures | row.pictures).values()
    for job in plan.jobs.values():
        if job.stage == "extract_silhouettes" and job.after["index"].label == sample.name:
            yield _few_silhouettes(jobs, job)


def _few_silhouettes(jobs: StudyDataset, real: Job) -> Job:
    """The sample has masks of its own, since making all of its silhouettes could take an hour."""
    images, index = jobs.train, jobs.index
    shards = max(1, jobs.source.pretraining_images // SILHOUETTES)
    operations = SILHOUETTE_BACKENDS[real.settings["backend"]].operations * jobs.source.pretraining_images / shards
    return replace(
        real,
        settings={**real.settings, "shard": 0, "shards": shards},
        needs={"train": images} | {role: job for role, job in real.needs.items() if role == "weights"},
        after={"index": index},
        options={**real.options, **index.options},
        cost=replace(real.cost, work=operations / OPERATIONS_A_SECOND),
    )
