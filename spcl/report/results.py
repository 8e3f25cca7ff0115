"""A folder of results, read back. A result that is planned but not there yet is a gap."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spcl.config.groups import SPCL_OPTIONS
from spcl.config.methods import INITIAL, UNTRAINED, describe, is_spcl, is_trained
from spcl.config.settings import Settings
from spcl.config.sweeps import base_of, values_of
from spcl.errors import UserError
from spcl.files import printable, read_csv
from spcl.outputs.cells import TRAINING, Cell
from spcl.outputs.report_items import ReportItem, Row, counterparts
from spcl.outputs.results import Result, outdated_by, read_result
from spcl.outputs.study_file import require_study, saved_cells
from spcl.paths import RESULTS
from spcl.report.classifiers import answered_by
from spcl.report.estimates import Estimate, Measurement, estimate, paired
from spcl.report.outcomes import measure

STYLE_SHARE = "style share"  # derived: style top-1 as a percentage of linear top-1
Source = tuple[Row, str]  # the results of one evaluation, for each seed of a row


def method_name(method: str) -> str:
    return " + ".join(describe(part).title for part in base_of(method).split("+")) + _own_settings(method)


def _own_settings(method: str) -> str:
    return f" ({', '.join(typed_keys(values_of(method)))})" if values_of(method) else ""


def rounded(number: float | None, digits: int) -> float | None:
    return None if number is None else round(number, digits)


def as_typed(value: Any) -> str:
    if value is None:
        return ""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def typed_keys(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key}={as_typed(value)}" for key, value in keys.items()]


def results_behind(evaluation: str) -> tuple[str, ...]:
    """The results that a score needs."""
    return ("linear", "style") if evaluation == STYLE_SHARE else (evaluation,)


def _result_of(evaluation: str) -> str:
    """The name of the result that a score is read from."""
    return "style" if evaluation == STYLE_SHARE else evaluation


def flags_of(result: Result, metric: str) -> list[str]:
    flags = [reason for reason, metrics in result["details"].get("flags", {}).items() if metric in metrics]
    if version := outdated_by(result):
        flags.append(f"it was scored by spcl {version}, whose method has changed: run the study again")
    return flags


class Results:
    """The results that tables and figures read: a study's cells, or the models that `spcl evaluate` compares."""

    saved: dict[str, Any]
    cells: dict[Cell, list[str]]
    datasets: dict[str, Any]
    report_items: dict[str, ReportItem]
    row_columns: tuple[str, ...]

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, Result | None] = {}
        self._measured: dict[str, dict[str, Measurement]] = {}
        self._image_numbers: dict[str, int] = {}

    def heading(self, row: Row) -> list[str | int]:
        """A row's entries under `row_columns`."""
        raise NotImplementedError

    def label(self, row: Row) -> str:
        """A row's name in a figure, on up to two lines."""
        raise NotImplementedError

    def describe_networks(self, dataset: str) -> str:
        raise NotImplementedError

    def tag(self, row: Row) -> str:
        """A row's name within the name of a metric."""
        return f"{row[1]}_e{row[2]}"

    def command(self, sources: Iterable[Source]) -> str:
        """What a user types to make these results again, or nothing if no command can."""
        raise NotImplementedError

    def name(self, row: Row) -> str:
        """A row's name in a sentence."""
        return self.label(row).splitlines()[0]

    def row_of(self, method: str, beside: Row) -> Row | None:
        """The row of an untrained or initial model, which is the same at every budget."""
        rows = counterparts(sorted({cell[:3] for cell in self.cells}), beside, method)
        return min(rows, key=lambda other: other[2] != beside[2], default=None)

    def without_repeats(self, rows: Iterable[Row]) -> list[Row]:
        """An untrained or initial model has a row for each budget. One that a longer one covers adds nothing."""
        rows = list(rows)

        def scored(row: Row) -> set[tuple[int, str]]:
            cells = (cell for cell in self.cells if cell[:3] == row)
            return {(cell.seed, name) for cell in cells for name in self.cells[cell] if self.read(cell.result(name))}

        def is_repeat(row: Row) -> bool:
            return any(other[:2] == row[:2] and other > row and scored(other) >= scored(row) for other in rows)

        return [row for row in rows if is_trained(row[1]) or not is_repeat(row)]

    def initial_of(self, row: Row) -> Row | None:
        """The row of the model that this one was fine-tuned from."""
        return self.row_of(INITIAL, row) if is_trained(row[1]) else None

    def floor_of(self, row: Row) -> Row | None:
        """The row of the network as it was before this one's training."""
        return (self.initial_of(row) or self.row_of(UNTRAINED, row)) if is_trained(row[1]) else None

    def classes(self, dataset: str) -> int:
        return len(self.datasets[dataset]["source"]["classes"])

    def answered_by(self, row: Row, evaluation: str, metric: str) -> str:
        results = (each for each in self.finished(row, evaluation).values() if metric in each["metrics"])
        return next((answered_by(_result_of(evaluation), result, metric) for result in results), "")

    def choices(self, row: Row, evaluation: str, metric: str) -> str:
        """What a model chose its answers among, where that is not the data set's classes."""
        details = self.details(row, evaluation)
        if "categories" in details:
            return f"{len(details['categories'])} categories"
        sets = (about for name, about in details.get("sets", {}).items() if metric.partition("top1_")[2] == name)
        return next((about["among"] for about in sets), "")

    def task(self, row: Row, evaluation: str, metric: str) -> tuple[Any, ...]:
        """Two scores compare only if they had the same images, and the same choice of answers."""
        details, choices = self.details(row, evaluation), self.choices(row, evaluation, metric)
        return row[0], choices, *details.get("categories", ()), *details.get("scored", {}).items()

    def difference(self, row: Row, other: Row, evaluation: str, metric: str) -> Estimate | None:
        if self.task(row, evaluation, metric) != self.task(other, evaluation, metric):
            return None
        return paired(*(self.scores(each, evaluation, metric) for each in (row, other)))

    def change(self, row: Row, evaluation: str, metric: str) -> Estimate | None:
        """From the initial model's score, if one kind of head gave both."""
        initial = self.initial_of(row)
        if initial is None or self.answered_by(initial, evaluation, metric) != self.answered_by(
            row, evaluation, metric
        ):
            return None
        return self.difference(row, initial, evaluation, metric)

    def is_same_run(self, row: Row, other: Row, evaluation: str) -> bool:
        """A hybrid that has not switched yet is its first method."""
        own, others = ({each["key"] for each in self.finished(one, evaluation).values()} for one in (row, other))
        return bool(own & others)

    def identify(self, cell: Cell) -> dict[str, Any]:
        """The first four columns of metrics.csv."""
        return cell._asdict()

    def file(self, path: str) -> Path:
        return self.folder / path

    def read(self, path: str) -> Result | None:
        """Each file is read once, so all that is written agrees even while a run adds results."""
        if path not in self._read:
            self._read[path] = printable(read_result(self.file(path)))
        return self._read[path]

    def is_planned(self, name: str) -> bool:
        """Whether any cell plans this result, or the results that it is derived from."""
        return set(results_behind(name)) <= set().union(*self.cells.values())

    def planned(self, row: Row, name: str) -> list[Cell]:
        name = _result_of(name)
        return sorted(cell for cell, names in self.cells.items() if cell[:3] == row and name in names)

    def finished(self, row: Row, name: str) -> dict[Cell, Result]:
        results = {cell: self.read(cell.result(_result_of(name))) for cell in self.planned(row, name)}
        return {cell: result for cell, result in results.items() if result}

    def details(self, row: Row, name: str) -> dict[str, Any]:
        """The first finished seed's details, for facts that all seeds share."""
        return next((result["details"] for result in self.finished(row, name).values()), {})

    def scores(self, row: Row, evaluation: str, metric: str = "top1") -> dict[int, Measurement]:
        """Each seed's score. If one is withheld then all are, since a mean of the others would be biased."""
        if evaluation == STYLE_SHARE:
            styled, clean = self.scores(row, "style", metric), self.scores(row, "linear", metric)
            seeds = (seed for seed in styled if seed in clean and clean[seed].value)
            return {seed: styled[seed].as_percentage_of(clean[seed]) for seed in seeds}
        if self.is_withheld(row, evaluation, metric):
            return {}
        cells = (cell for cell, result in self.finished(row, evaluation).items() if metric in result["metrics"])
        return {cell.seed: self.measurement(cell, evaluation, metric) for cell in cells}

    def measurement(self, cell: Cell, evaluation: str, metric: str) -> Measurement:
        path = cell.result(evaluation)
        result = self.read(path)
        assert result
        if path not in self._measured:
            file = self.file(path).with_suffix(".csv")
            lines = read_csv(file) if file.exists() and evaluation != TRAINING else []
            self._measured[path] = measure(evaluation, result, lines, self._image_numbers)
        value = result["metrics"][metric]
        if evaluation == "ood" and metric.endswith("clean_top1"):  # a copy of the probe's own score
            if (linear := self.read(cell.result("linear"))) and linear["metrics"].get(
                own := metric.replace("clean_", "")
            ) == value:
                return self.measurement(cell, "linear", own)
            return Measurement(value, count=result["details"].get("clean_images", 0) if metric == "clean_top1" else 0)
        return replace(self._measured[path].get(metric, Measurement(value)), value=value)

    def mean(self, row: Row, evaluation: str, metric: str = "top1") -> Estimate | None:
        return estimate(self.scores(row, evaluation, metric))

    def is_withheld(self, row: Row, evaluation: str, metric: str) -> bool:
        """A category's shape bias is also withheld when the overall one is."""
        names = {metric, "shape_bias"} if metric.startswith("shape_bias") else {metric}
        results = self.finished(row, evaluation).values()
        return any(result["metrics"].get(name, 0) is None for result in results for name in names)

    def flags(self, row: Row, evaluation: str, metric: str) -> list[str]:
        """The warnings on a score or, if it is withheld, the reasons for that."""
        results = self.finished(row, evaluation).values()
        if withheld := [result for result in results if result["metrics"].get(metric, 0) is None]:
            return flags_of(withheld[0], metric)
        return list(dict.fromkeys(reason for result in results for reason in flags_of(result, metric)))

    def is_complete(self, row: Row, evaluation: str) -> bool:
        return len(self.finished(row, evaluation)) == len(self.planned(row, evaluation))

    def collapsed(self, row: Row, evaluation: str) -> bool:
        return any(result["details"]["collapsed"] for result in self.finished(row, evaluation).values())

    def rows(self, cell: Cell, name: str) -> list[dict[str, str]]:
        return read_csv(self._beside(cell.result(name), ".csv"))

    def arrays(self, path: str) -> dict[str, np.ndarray]:
        with np.load(self._beside(path, ".npz")) as arrays:
            return dict(arrays)

    def _beside(self, path: str, suffix: str) -> Path:
        if not (file := self.file(path).with_suffix(suffix)).exists():
            raise UserError(f"{file} is missing. Run the study to restore it; if that cannot, use --retrain CELL.")
        return file


class StudyResults(Results):
    row_columns = ("Data set", "Method", "Epochs")

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.saved = printable(require_study(folder.name))
        self.cells = saved_cells(self.saved)
        self.datasets = self.saved["datasets"]
        items = (ReportItem(**saved | {"rows": list(map(tuple, saved["rows"]))}) for saved in self.saved["exhibits"])
        self.report_items = {item.name: item for item in items}

    def heading(self, row: Row) -> list[str | int]:
        return [row[0], method_name(row[1]), row[2]]

    def label(self, row: Row) -> str:
        dataset, method, epochs = row
        about = [f"{epochs} epochs"] if is_trained(method) else []
        if len(self.datasets) > 1:
            about.append(dataset)
        return f"{method_name(method)}\n{', '.join(about)}".strip()

    def name(self, row: Row) -> str:
        if not is_trained(row[1]):
            name = "the untrained network" if base_of(row[1]) == UNTRAINED else "the initial model"
            return name + _own_settings(row[1])
        has_budgets = len({cell.epochs for cell in self.cells if cell.dataset == row[0]}) > 1
        return method_name(row[1]) + (f" at {row[2]} epochs" if has_budgets else "")

    def command(self, sources: Iterable[Source]) -> str:
        study, targets = self.folder.name, []
        for row, evaluation in sources:
            for name in results_behind(evaluation):
                targets += [str(RESULTS / study / cell.result(name)) for cell in self.planned(row, name)]
        run, report = ["spcl", "run", "--force", *dict.fromkeys(targets)], ["spcl", "report", study]
        return f"{shlex.join(run)} && {shlex.join(report)}" if targets else ""

    def own_values(self, dataset: str) -> dict[str, dict[str, Any]]:
        """The settings in which each method differs from the data set's recipe, for those that do."""
        methods = self.datasets[dataset].get("methods", {})
        return {method: about["values"] for method, about in methods.items() if about["values"]}

    def describe_networks(self, dataset: str) -> str:
        recipe = self.datasets[dataset]["recipe"]
        has_spcl = any(is_spcl(cell.method) for cell in self.cells)
        papers = Settings().pick(*SPCL_OPTIONS)
        extras = ", ".join(f"{key}={recipe[key]}" for key, off in papers.items() if recipe.get(key, off) != off)
        altered = f"; with {extras}, so S-PCL is not the paper's" if extras and has_spcl else ""
        altered += "; a value in a method's name goes over these" * any(values_of(cell.method) for cell in self.cells)
        if init := self.saved.get("init"):
            return f"from {init['name']}, at {recipe['image_size']} px{altered}"
        return f"{recipe['backbone']} backbone at {recipe['image_size']} px{altered}"
