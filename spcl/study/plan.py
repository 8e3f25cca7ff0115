"""A study's plan: its cells, and the job behind each of its results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

from spcl.errors import UserError, suggest
from spcl.study.cells import TRAINING, Cell, data_result
from spcl.study.jobs import Job
from spcl.study.keys import Keys, to_settings
from spcl.study.paintings import Painting, choose_paintings
from spcl.study.paths import RESULTS
from spcl.study.planner import Planner
from spcl.study.presets import OWN_IMAGES, Request, check_paths, check_recipe
from spcl.study.settings import Settings
from spcl.study.sources import Source, describe_source

# Keys that say where a data set is. A study remembers them for each, so tomorrow's run need not repeat them.
LOCATION_KEYS = {
    OWN_IMAGES: ("images", "masks"),
    "imagenet100": ("imagenet", "imagenet_classes", "imagenet_split"),
    "imagenette": ("imagenette",),
    "stl10": ("stl10",),
    "shapes": (),
}


@dataclass
class Dataset:
    source: Source
    location: Keys  # as the user typed it
    recipe: Settings
    scaled: Keys  # the preset's values that were made to fit


class Plan:
    def __init__(self, request: Request, paintings: list[Painting], remember: bool) -> None:
        """An empty plan. `remember` allows a cache of file digests in the store; without it nothing is written."""
        self.request, self.paintings, self.remember = request, paintings, remember
        self.folder = RESULTS / request.study
        self.datasets: dict[str, Dataset] = {}
        self.cells: dict[Cell, list[str]] = {}  # the names of each cell's results
        self.warnings: list[str] = []
        self._planners: dict[str, Planner] = {}

    @classmethod
    def of_grids(cls, request: Request, remember: bool) -> "Plan":
        check_paths(request.settings)
        grids = request.grids()
        plan = cls(request, choose_paintings(request.settings), remember)
        kinds = dict.fromkeys(kind for kinds, _ in grids for kind in kinds)
        names = {kind: plan.add_dataset(kind, request.keys) for kind in kinds}
        if len(plan.datasets) < len(names):
            raise UserError(f"Your folder and a built-in data set are both named {names[OWN_IMAGES]}. Give one.")
        for chosen, grid in grids:
            for kind, method in product(chosen, grid.methods):
                check_recipe(plan.datasets[names[kind]].recipe, kind, method)
            for cell in product([names[kind] for kind in chosen], grid.methods, grid.epochs, grid.seeds):
                plan.add_cell(Cell(*cell), grid.evaluations)
        return plan

    def add_dataset(self, kind: str, keys: Keys, source: Source | None = None) -> str:
        """Add a data set, located by `keys`. It is read from disk unless its `source` is remembered."""
        location = {key: keys[key] for key in LOCATION_KEYS[kind] if key in keys}
        placing = {*LOCATION_KEYS[OWN_IMAGES], *LOCATION_KEYS[kind]}
        others = {key: value for key, value in self.request.keys.items() if key not in placing}
        request = Request(others | location | {"preset": self.request.preset})
        recipe = request.recipe(kind)
        source = source or describe_source(None if kind == OWN_IMAGES else kind, recipe, self.remember)
        scaled = request.scaled_values(kind, source.pretraining_images)
        self.datasets[source.name] = Dataset(source, location, replace(recipe, **scaled), scaled)
        methods = {cell.method for cell in self.cells if cell.dataset == source.name}
        self._planners[source.name] = Planner(source, self.datasets[source.name].recipe, self.paintings, methods)
        return source.name

    def add_cell(self, cell: Cell, evaluations: Iterable[str]) -> None:
        planner = self._planners[cell.dataset] = self.planner_for(cell)
        names = self.cells.setdefault(cell, [TRAINING])
        names += [name for name in evaluations if name not in names and planner.can_evaluate(cell, name)]

    def add_named(self, cell: Cell, name: str) -> None:
        """Add a result that a user named by its path, and say why if there can be no such result."""
        if cell.dataset not in self.datasets:
            raise UserError(f"{self.folder} has no data set {cell.dataset!r}. {suggest(cell.dataset, self.datasets)}")
        evaluations = [] if name == TRAINING else [name]
        to_settings(
            {"methods": cell.method, "epochs": cell.epochs, "seeds": cell.seed, "evaluations": evaluations or "knn"}
        )
        if not self.planner(cell.dataset).can_evaluate(cell, name):
            reason = "clusters nothing" if self.datasets[cell.dataset].source.labelled else "has no labels"
            raise UserError(f"{cell.folder} {reason}, so it has no {name} result.")
        check_recipe(self.datasets[cell.dataset].recipe, self.datasets[cell.dataset].source.kind, cell.method)
        self.add_cell(cell, evaluations)

    def planner(self, dataset: str) -> Planner:
        return self._planners[dataset]

    def planner_for(self, cell: Cell) -> Planner:
        """The data set's planner as it would be with `cell` in the study."""
        planner = self._planners[cell.dataset]
        if cell.method in planner.methods:
            return planner
        return Planner(planner.source, planner.settings, self.paintings, planner.methods | {cell.method})

    @cached_property
    def results(self) -> dict[str, Job]:
        """By path within the study's folder. Read it only once every cell is added."""
        results: dict[str, Job] = {}
        for cell, names in self.cells.items():
            planner = self.planner(cell.dataset)
            results |= {cell.result(name): planner.result(cell, name) for name in names}
            samples = ["images"]
            samples += ["silhouettes"] * any(phase.needs_silhouettes for phase in planner.phases(cell))
            samples += ["styles"] * bool({"style", "smoothgrad"} & set(names))
            for name in samples:
                if data_result(cell.dataset, name) not in results:
                    results[data_result(cell.dataset, name)] = planner.samples(name)
        return results

    @property
    def store(self) -> Path:
        return self.request.settings.store

    def notes(self) -> Iterator[str]:
        """What a user might not expect of this plan."""
        yield from self.warnings
        for name, dataset in self.datasets.items():
            source, recipe, planner = dataset.source, dataset.recipe, self.planner(name)
            yield from (f"{name}: {note}" for note in source.notes)
            if dataset.scaled:
                values = recipe.pick(*dataset.scaled).items()
                typed = " ".join(f"{key}={str(value).replace(' ', '')}" for key, value in values)
                yield f"{name}: scaled to its {source.pretraining_images:,} pretraining images: {typed}"
            if not source.labelled:
                yield f"{name}: the images have no class folders, so it is pretrained and every evaluation is skipped."
            if recipe.tuning:
                yield f"{name}: tuning is on, so scores are on a held-out part of the training images."
            cells = [cell for cell in self.cells if cell.dataset == name and cell.method not in ("random", "moco")]
            if short := {cell.epochs for cell in cells if not any(phase.prototypes for phase in planner.phases(cell))}:
                yield (
                    f"{name}: at {', '.join(map(str, sorted(short)))} epochs some methods are still MoCo "
                    f"(warmup_epochs={recipe.warmup_epochs}, switch_epoch={recipe.switch_epoch})."
                )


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
