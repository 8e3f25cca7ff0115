"""A folder of results as a report sees it. `study.py` describes a study in this way, and a command its own folder."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spcl.config.methods import is_trained
from spcl.config.stages import EVALUATIONS
from spcl.errors import UserError
from spcl.evaluations.base import Evaluation, all_evaluations, answers_by_set, showing_errors
from spcl.evaluations.measures import Prediction, group
from spcl.evaluations.shown import Shown
from spcl.files import printable, read_csv
from spcl.outputs.cells import TRAINING
from spcl.outputs.report_items import Planned, ReportItem, RowKey
from spcl.outputs.results import Result, read_result


class Answers(NamedTuple):
    """What a row answered on one set of labelled images."""

    evaluation: str
    metric: str  # of their top-1
    seeds: dict[int, list[Prediction]]


@dataclass(eq=False)
class Row:
    """A row of a report's tables: a method at one budget, with all its seeds, or a model that a user brought."""

    dataset: str
    method: str  # for a user's model, its folder of results
    epochs: int
    planned: Planned
    heading: dict[str, str | int]  # its entries in the first columns of a table
    label: str  # in a figure, on up to two lines
    name: str  # in a sentence
    tag: str  # within the name of a metric
    identity: Mapping[str, Any] = field(default_factory=dict)  # its entries in metrics.csv, where they differ
    initial: "Row | None" = None  # the model that it was fine-tuned from
    floor: "Row | None" = None  # the network as it was before this row's training
    rivals: list["Row"] = field(default_factory=list)  # the methods that it adds to
    place: int = 0  # of its method among the folder's, which gives it its colour
    results: dict[str, dict[int, Result]] = field(default_factory=dict)  # those of `planned` that are there

    @property
    def title(self) -> str:
        return self.label.splitlines()[0]

    @property
    def long_title(self) -> str:
        return self.label.replace("\n", ", ")

    def finished(self, name: str) -> list[Result]:
        """One result for each seed that has it."""
        return list(self.results.get(name, {}).values())

    def first_seed(self, name: str) -> Result | None:
        """For pictures, which must not change as more seeds finish."""
        return self.results[name].get(min(self.planned[name])) if name in self.planned else None

    def details(self, name: str) -> dict[str, Any]:
        """The first finished seed's, for what all seeds share."""
        return next((result["details"] for result in self.finished(name)), {})

    @cached_property
    def answers(self) -> dict[str, Answers]:
        """By the name of the set."""
        found: dict[str, Answers] = {}
        for evaluation in showing_errors():
            for seed, result in self.results.get(evaluation, {}).items():
                for name, rows in answers_by_set(predictions_of(result)).items():
                    metric = f"top1_{name}" if "set" in rows[0] else "top1"
                    if found.setdefault(name, Answers(evaluation, metric, {})).evaluation == evaluation:
                        found[name].seeds[seed] = rows
        return found

    def is_complete(self, name: str) -> bool:
        return len(self.finished(name)) == len(self.planned.get(name, ()))

    def is_same_run(self, other: "Row", name: str) -> bool:
        """A hybrid that has not switched yet is its first method."""
        return any(own["key"] == theirs["key"] for own in self.finished(name) for theirs in other.finished(name))


Source = tuple[Row, str]  # the results of one evaluation, for each seed of a row


class Undeclared(Evaluation):
    """Someone added it to the spcl that made the folder."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def items(self) -> tuple[Shown, ...]:
        return (Shown(f"tables/{self.name}", self.name),)


@dataclass
class Folder:
    path: Path
    rows: dict[RowKey, Row]  # with those that only a paper's table has, which plan nothing
    items: dict[str, ReportItem]
    datasets: dict[str, Any]  # each one's source and recipe
    networks: dict[str, str]  # for each data set, a footnote on the networks
    command: Callable[[Any], str]  # from a `Score` to what a user types to make it again, if anything can
    template: str  # the page's, in templates/
    saved: dict[str, Any]  # the content of its study.json or evaluation.json
    seeds: Sequence[int] = ()  # of training, where rows are means over them
    shape_first: bool = True  # whether a reader asks about shape before accuracy
    pairs: Sequence[tuple[Row, Row]] = ()  # to compare, besides each row with its floor and its rivals
    warnings: Sequence[str] = ()
    question: str = ""  # that a study's title asks
    # If that asks yes or no: each row that adds the thing in question, with a baseline that lacks it.
    trials: Sequence[tuple[Row, Row]] | None = None
    page: dict[str, Any] = field(default_factory=dict)  # more for the template

    def __post_init__(self) -> None:
        self._read: dict[str, Result | None] = {}
        places: dict[str, int] = {}
        for row in self.rows.values():
            row.place = places.setdefault(row.method, len(places))
            for name, paths in row.planned.items():
                row.results[name] = {seed: result for seed, path in paths.items() if (result := self.read(path))}
        self.missing = [path for path, result in self._read.items() if result is None]
        collapsed = (path for path, result in self._read.items() if result and result["details"]["collapsed"])
        self.collapsed = sorted({path.rpartition("/")[0] for path in collapsed})  # cells

    @property
    def planned_rows(self) -> list[Row]:
        return [row for row in self.rows.values() if row.planned]

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        """All that this spcl has, and any other that made results here."""
        planned = {name for row in self.rows.values() for name in row.planned}
        return [*all_evaluations(), *map(Undeclared, sorted(planned - {TRAINING, *EVALUATIONS}))]

    def rows_of(self, item: str) -> list[Row]:
        """Those of a table or figure, if the folder has it."""
        return [self.rows[key] for key in self.items[item].rows] if item in self.items else []

    def read(self, path: str) -> Result | None:
        """Each file is read once, so all that is written agrees even while a run adds results."""
        if path not in self._read:
            result = printable(read_result(self.path / path))
            self._read[path] = result and result | {"file": self.path / path}
        return self._read[path]


def by_dataset(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return group((row.dataset, row) for row in rows)


def results_of(rows: Iterable[Row]) -> list[Result]:
    return [result for row in rows for name in row.results for result in row.finished(name)]


def without_repeats(rows: Sequence[Row]) -> list[Row]:
    """An untrained or initial model has a row for each budget. One that a longer one covers adds nothing."""

    def scored(row: Row) -> set[tuple[str, int]]:
        return {(name, seed) for name, seeds in row.results.items() for seed in seeds}

    def is_repeat(row: Row) -> bool:
        same = (other for other in rows if (other.dataset, other.method) == (row.dataset, row.method))
        return any(other.epochs > row.epochs and scored(other) >= scored(row) for other in same)

    return [row for row in rows if is_trained(row.method) or not is_repeat(row)]


def file_beside(result: Result, suffix: str) -> Path:
    if not (file := result["file"].with_suffix(suffix)).exists():
        raise UserError(f"{file} is missing. Run the study to restore it; if that cannot, use --retrain CELL.")
    return file


def predictions_of(result: Result) -> list[Prediction]:
    file = result["file"].with_suffix(".csv")
    return read_csv(file) if file.exists() else []


def arrays_of(result: Result) -> dict[str, np.ndarray]:
    with np.load(file_beside(result, ".npz")) as arrays:
        return dict(arrays)
