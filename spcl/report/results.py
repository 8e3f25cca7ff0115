"""A folder of results, read back. A result that is planned but not there yet is a gap."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spcl.config.groups import SPCL_OPTIONS
from spcl.config.methods import INITIAL, NOT_TRAINED, describe
from spcl.errors import UserError
from spcl.files import printable, read_csv
from spcl.outputs.cells import TRAINING, Cell
from spcl.outputs.report_items import ReportItem, Row
from spcl.outputs.results import Result, outdated_by, read_result
from spcl.outputs.study_file import require_study, saved_cells
from spcl.report.estimates import Estimate, estimate

STYLE_SHARE = "style share"  # derived: style top-1 as a percentage of linear top-1
TASK_FACTS = ("categories", "scored", "sets")  # among the details of `ood` and `test`


def method_name(method: str) -> str:
    return " + ".join(describe(part).title for part in method.split("+"))


def rounded(number: float | None, digits: int) -> float | None:
    return None if number is None else round(number, digits)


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

    def heading(self, row: Row) -> list[str | int]:
        """A row's entries under `row_columns`."""
        raise NotImplementedError

    def label(self, row: Row) -> str:
        """A row's name in a figure, on up to two lines."""
        raise NotImplementedError

    def describe_networks(self, dataset: str) -> str:
        raise NotImplementedError

    def initial_of(self, row: Row) -> Row | None:
        """The row of the model that this one was fine-tuned from."""
        rows = sorted({cell[:3] for cell in self.cells if cell[:2] == (row[0], INITIAL)})
        return None if row[1] in NOT_TRAINED else min(rows, key=lambda other: other[2] != row[2], default=None)

    def uses_probe(self, row: Row, name: str) -> bool:
        return any("linear" in result["provenance"]["input_stamps"] for result in self.finished(row, name).values())

    def change(self, row: Row, evaluation: str, metric: str) -> Estimate | None:
        """From the initial model's score, seed by seed, if both had the same images and the same choice of answers."""
        if (initial := self.initial_of(row)) is None:
            return None
        tasks = [
            [self.uses_probe(each, evaluation), *map(self.details(each, evaluation).get, TASK_FACTS)]
            for each in (initial, row)
        ]
        before, after = (self.scores(each, evaluation, metric) for each in (initial, row))
        return estimate(after[seed] - before[seed] for seed in after if seed in before and tasks[0] == tasks[1])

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
        needed = {"linear", "style"} if name == STYLE_SHARE else {name}
        return needed <= set().union(*self.cells.values())

    def planned(self, row: Row, name: str) -> list[Cell]:
        name = _result_of(name)
        return sorted(cell for cell, names in self.cells.items() if cell[:3] == row and name in names)

    def finished(self, row: Row, name: str) -> dict[Cell, Result]:
        results = {cell: self.read(cell.result(_result_of(name))) for cell in self.planned(row, name)}
        return {cell: result for cell, result in results.items() if result}

    def details(self, row: Row, name: str) -> dict[str, Any]:
        """The first finished seed's details, for facts that all seeds share."""
        return next((result["details"] for result in self.finished(row, name).values()), {})

    def scores(self, row: Row, evaluation: str, metric: str = "top1") -> dict[int, float]:
        """Each seed's score. If one is withheld then all are, since a mean of the others would be biased."""
        if evaluation == STYLE_SHARE:
            styled, clean = self.scores(row, "style", metric), self.scores(row, "linear", metric)
            return {seed: 100 * styled[seed] / clean[seed] for seed in styled if clean.get(seed)}
        metrics = {cell.seed: result["metrics"] for cell, result in self.finished(row, evaluation).items()}
        found = {seed: each[metric] for seed, each in metrics.items() if metric in each}
        return {} if self.is_withheld(row, evaluation, metric) else found

    def mean(self, row: Row, evaluation: str, metric: str = "top1") -> Estimate | None:
        return estimate(self.scores(row, evaluation, metric).values())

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

    def metrics(self) -> Iterator[dict[str, Any]]:
        for cell in sorted(self.cells):
            for name in sorted(set(self.cells[cell]) - {TRAINING}):
                result = self.read(cell.result(name)) or {"metrics": {}}
                for metric, value in result["metrics"].items():
                    flags = flags_of(result, metric)
                    if result["details"]["collapsed"]:
                        flags.append("its training collapsed")
                    score = {"metric": metric, "value": rounded(value, 6), "flag": ". ".join(flags)}
                    yield {**self.identify(cell), "evaluation": name, **score}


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
        about = [] if method in NOT_TRAINED else [f"{epochs} epochs"]
        if len(self.datasets) > 1:
            about.append(dataset)
        return f"{method_name(method)}\n{', '.join(about)}".strip()

    def own_values(self, dataset: str) -> dict[str, dict[str, Any]]:
        """The settings in which each method differs from the data set's recipe, for those that do."""
        methods = self.datasets[dataset].get("methods", {})
        return {method: about["values"] for method, about in methods.items() if about["values"]}

    def describe_networks(self, dataset: str) -> str:
        recipe = self.datasets[dataset]["recipe"]
        probes = {recipe["probe"], *(values.get("probe") for values in self.own_values(dataset).values())}
        heads = "; supervised methods scored by their own heads" if "head" in probes else ""
        extras = ", ".join(f"{key}={recipe[key]}" for key in SPCL_OPTIONS if recipe.get(key))
        altered = f"; with {extras}, so S-PCL is not the paper's" if extras else ""
        if init := self.saved.get("init"):
            return f"from {init['name']}, at {recipe['image_size']} px{heads}{altered}"
        return f"{recipe['backbone']} backbone at {recipe['image_size']} px{heads}{altered}"
