"""A study's plan: its cells, and the job behind each of its results."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from spcl.config.datasets import OWN_IMAGES
from spcl.config.groups import SPCL_OPTIONS
from spcl.config.keys import Keys, to_settings
from spcl.config.methods import Phase, is_spcl, is_trained, phases_of
from spcl.config.presets import Request, check_paths, check_recipe
from spcl.config.set_aside import least_to_tune
from spcl.config.stages import EVALUATIONS
from spcl.config.sweeps import PREFIX, values_of, with_values
from spcl.datasets.base import Source, describe_source, find_dataset
from spcl.datasets.folder import OwnImages
from spcl.datasets.paintings import Painting, choose_paintings
from spcl.errors import UserError, suggest
from spcl.evaluations.base import find_evaluation
from spcl.jobs.network import Network
from spcl.outputs.cells import TRAINING, Cell
from spcl.paths import RESULTS, slug
from spcl.plan.cell_jobs import StudyDataset
from spcl.plan.dataset_names import choose_name, known_datasets
from spcl.plan.init import with_init
from spcl.plan.resplit import mark_resplit
from spcl.plan.rows import Plan, PlanRow, choose_evaluations, fingerprint_folders, plan_result, require_all, why_not
from spcl.store.jobs import Job


class Study(Plan):
    def __init__(self, request: Request, paintings: list[Painting], folders: dict[str, Any], remember: bool) -> None:
        """An empty plan. `remember` allows a cache of file digests in the store; without it nothing is written."""
        self.request, self.paintings, self.folders, self.remember = request, paintings, folders, remember
        self.folder, self.settings = RESULTS / request.study, request.settings
        self.datasets: dict[str, StudyDataset] = {}
        self.cells: dict[Cell, list[str]] = {}  # the names of each cell's results
        self.warnings: list[str] = []
        self.unread: set[str] = set()  # the data sets that are taken as they were last read

    @classmethod
    def of_grids(cls, request: Request, remember: bool, folder: Path | None = None) -> "Study":
        """`folder` takes the place of the study's own."""
        check_paths(request.settings)
        request = request if request.init else with_init(request, remember)
        grids = request.grids()
        plan = cls(
            request, choose_paintings(request.settings), fingerprint_folders(request.settings, remember), remember
        )
        plan.folder = folder or plan.folder
        kinds = dict.fromkeys(kind for kinds, _ in grids for kind in kinds)
        names = {kind: plan.add_dataset(kind, request.keys) for kind in kinds}
        for chosen, grid in grids:
            for kind, base in product(chosen, grid.methods):
                budgets = request.budgets(grid, base, plan.datasets[names[kind]].source.pretraining_images)
                for method in plan._swept(Cell(names[kind], base, max(budgets), 0), grid.evaluations):
                    plan.check_method(names[kind], method)
                    for epochs, seed in product(budgets, grid.seeds):
                        cell = Cell(names[kind], method, epochs, seed)
                        plan.add_cell(cell, plan._evaluations_of(cell, grid.evaluations))
        if idle := set(request.sweeps) - {key for cell in plan.cells for key in values_of(cell.method)}:
            raise UserError(
                f"{PREFIX}{min(idle)} changes nothing: no cell reads {min(idle)}, with these methods, epochs and "
                "evaluations."
            )
        for name in request.settings.evaluations if "evaluations" in request.keys else ():
            if not find_evaluation(name).is_optional and not any(name in each for each in plan.cells.values()):
                cell = next(iter(plan.cells))
                require_all(plan.network(cell), [name], cell.dataset)
        return plan

    def add_dataset(self, kind: str, keys: Keys, name: str | None = None, source: Source | None = None) -> str:
        """Add a data set, located by `keys`, and return its name. It is read unless its `source` is remembered."""
        location = {key: keys[key] for key in find_dataset(kind).location_keys if key in keys}
        placing = {*OwnImages.location_keys, *location}
        others = {key: value for key, value in self.request.keys.items() if key not in placing}
        request = Request(others | location | {"preset": self.request.preset}, init=self.request.init)
        if source is None:
            recipe = request.recipe(kind)
            source = describe_source(kind, recipe, self.remember)
            source = mark_resplit(source, recipe, self.folder)
            source = replace(source, name=name or choose_name(source, known_datasets(self.folder), self.datasets))
        else:
            self.unread.add(source.name)
        recipe = request.scaled_recipe(source.kind, source.pretraining_images)
        dataset = StudyDataset(source, recipe, self.paintings, self.folders, request=request, location=location)
        for method in (cell.method for cell in self.cells if cell.dataset == source.name):
            dataset = dataset.with_method(method)
        self.datasets[source.name] = dataset
        return source.name

    def check_method(self, dataset: str, method: str) -> None:
        source = self.datasets[dataset].source
        if source.has_masks and "silhouettes" in values_of(method):
            raise UserError(f"{dataset} has masks of its own, so silhouettes cannot be swept. Leave out one of them.")
        recipe = self.datasets[dataset].recipe_for(method)
        check_recipe(recipe, method, source.has_masks, source.labelled)
        images, least = source.pretraining_images, least_to_tune(recipe.batch_size)
        if recipe.init and is_trained(method) and images < least:
            raise UserError(
                f"Fine-tuning needs at least {least:,} training images, to fill a batch of {recipe.batch_size} once a "
                f"tenth is set aside, and {dataset} has {images:,}. Add images"
                f"{', or lower batch_size' if recipe.batch_size > 2 else ''}."
            )

    def _swept(self, cell: Cell, evaluations: Iterable[str]) -> list[str]:
        """The cell's method under each combination of the swept values that make a difference to it."""
        own, sweeps = values_of(cell.method), self.request.sweeps
        if key := min(own.keys() & sweeps.keys(), default=None):
            raise UserError(f"{cell.method} sets {key}, and so does {PREFIX}{key}. Keep one of them.")

        def name(values: Mapping[str, str]) -> str:
            return with_values(cell.method, own | dict(values))

        def results(values: Mapping[str, str]) -> list[str | None]:
            trial = cell._replace(method=name(values))
            self.check_method(cell.dataset, trial.method)
            return [self.key_of(trial, each) for each in (TRAINING, *self._evaluations_of(trial, evaluations))]

        if not sweeps:
            return [cell.method]
        trials = [dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values())]
        found = [(trial, results(trial)) for trial in trials]

        def matters(key: str) -> bool:
            if len(sweeps[key]) == 1:  # as when one more value joins an earlier sweep
                return is_trained(cell.method) or results(_without(trials[0], key)) != found[0][1]
            by_others = {tuple(_without(trial, key).items()): keys for trial, keys in found}
            return any(by_others[tuple(_without(trial, key).items())] != keys for trial, keys in found)

        kept = list(filter(matters, sweeps))
        return list(dict.fromkeys(name({key: trial[key] for key in kept}) for trial in trials))

    def _evaluations_of(self, cell: Cell, listed: Iterable[str]) -> list[str]:
        return choose_evaluations(self.network(cell), listed, is_default="evaluations" not in self.request.keys)

    def add_cell(self, cell: Cell, evaluations: Iterable[str]) -> None:
        """Those of `evaluations` that do not apply to it are left out."""
        self.datasets[cell.dataset] = self.datasets[cell.dataset].with_method(cell.method)
        names = self.cells.setdefault(cell, [TRAINING])
        for name in (name for name in evaluations if name not in names):
            if (reason := why_not(self.network(cell), name)) is None:
                names.append(name)
            elif name in EVALUATIONS and not find_evaluation(name).is_optional:
                whose = f" for {cell.method}" if self.request.init else ""
                if (note := f"{cell.dataset}: {name} is skipped{whose}, since {reason}.") not in self.warnings:
                    self.warnings.append(note)

    def add_named(self, cell: Cell, name: str) -> None:
        """Add a result that a user named by its path, and say why if there can be no such result."""
        if cell.dataset not in self.datasets:
            raise UserError(f"{self.folder} has no data set {cell.dataset!r}. {suggest(cell.dataset, self.datasets)}")
        evaluations = [] if name == TRAINING else [name]
        to_settings(
            {"methods": [cell.method], "epochs": cell.epochs, "seeds": cell.seed, "evaluations": evaluations or "knn"}
        )
        self.check_method(cell.dataset, cell.method)
        require_all(self.network(cell), [name], cell.folder)
        self.add_cell(cell, evaluations)

    def network(self, cell: Cell) -> Network:
        """The cell need not be in the study."""
        return self.datasets[cell.dataset].with_method(cell.method).network(cell)

    def key_of(self, cell: Cell, name: str) -> str | None:
        """The key that this result would have, or None if there can be no such result."""
        network = self.network(cell)
        return None if why_not(network, name) else plan_result(network, name).key

    @cached_property
    def rows(self) -> list[PlanRow]:  # type: ignore[override]
        """Read this, and the jobs, only after every cell is added."""
        return [PlanRow(cell.folder, self.network(cell), names) for cell, names in self.cells.items()]

    @cached_property
    def pictures(self) -> dict[str, Job]:  # type: ignore[override]
        pictures: dict[str, Job] = {}
        for row in self.rows:
            for path, job in (row.training_pictures | row.pictures).items():
                pictures.setdefault(path, job)
        return pictures

    def notes(self) -> Iterator[str]:
        yield from self.warnings
        yield from super().notes()
        if init := self.request.init:
            yield f"every method starts from {init.name}: {init.summary}."
        for name in self.datasets:
            yield from (f"{name}: {note}" for note in dict.fromkeys(self._notes_on(name)))

    def _notes_on(self, name: str) -> Iterator[str]:
        dataset = self.datasets[name]
        source, recipe = dataset.source, dataset.settings
        given = Path(str(source.folder))
        if source.kind == OWN_IMAGES and name not in map(slug, (given.name, given.stem)):
            yield f"this is the study's name for {source.folder}."
        yield from source.notes
        for method in ("", *dataset.recipes):
            scaled = dataset.scaled_for(method)
            if scaled and (not method or not scaled.items() <= dataset.scaled_for("").items()):
                values = dataset.recipe_for(method).pick(*scaled).items()
                typed = " ".join(f"{key}={str(value).replace(' ', '')}" for key, value in values)
                yield f"{method} scaled to its {source.pretraining_images:,} pretraining images: {typed}".strip()
        if not source.labelled:
            skipped = "every score that needs a probe" if self.request.init or recipe.test else "every score"
            yield f"the images have no labels, so it is pretrained and {skipped} is skipped."
        if recipe.tuning:
            yield "tuning is on, so scores are on a held-out part of the training images."
        cells = [cell for cell in self.cells if cell.dataset == name]
        clustering = [cell for cell in cells if _has_prototypes(phases_of(cell.method))]
        if short := {cell.epochs for cell in clustering if not _has_prototypes(dataset.network(cell).phases)}:
            yield (
                f"at {', '.join(map(str, sorted(short)))} epochs some methods have no prototypes yet "
                f"(warmup_epochs={recipe.warmup_epochs}, switch_epoch={recipe.switch_epoch})."
            )
        for last in (dataset.network(cell).training[-1].segment for cell in cells):
            if "finetune_epochs" in last.schedule_keys:
                yield (
                    f"at {last.budget} epochs, supervised's variants are {last.start} epochs of plain supervised "
                    f"and {last.end - last.start} of their own (finetune_epochs)."
                )
        for method in dataset.recipes:
            has_term = any(phase.shape_prototypes for phase in phases_of(method))
            if (
                has_term
                and not is_spcl(method)
                and (recipe.prototype_layers or "prototype_layers" in values_of(method))
            ):
                yield f"prototype_layers is for MoCo alone, so {method} does not have it."
        if (options := recipe.pick_changed(*SPCL_OPTIONS)) and any(is_spcl(cell.method) for cell in cells):
            yield f"with {', '.join(options)} set, S-PCL and its hybrids are not the paper's."


def _has_prototypes(phases: Iterable[Phase]) -> bool:
    return any(phase.prototypes for phase in phases)


def _without(values: Mapping[str, str], key: str) -> dict[str, str]:
    return {name: value for name, value in values.items() if name != key}
