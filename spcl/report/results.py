"""A study's folder, read back. A result that is planned but not there yet is a gap."""

import csv
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spcl.study.cells import TRAINING, Cell
from spcl.study.exhibits import Exhibit, Row
from spcl.study.memory import require_study, saved_cells
from spcl.study.state import read_result

Result = dict[str, Any]
STYLE_SHARE = "style share"  # derived: style top-1 as a percentage of linear top-1
METHOD_NAMES = {
    "random": "Untrained",
    "moco": "MoCo v2",
    "pcl": "PCL",
    "spcl": "S-PCL",
    "shapeproto": "ShapeProtoNCE alone",
    "spcl-shuffled": "S-PCL, shuffled",
    "spcl-box": "S-PCL, box",
}


def method_name(method: str) -> str:
    return " + ".join(METHOD_NAMES.get(part, part) for part in method.split("+"))


class StudyResults:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.saved = require_study(folder.name)
        self.cells = saved_cells(self.saved)
        self.datasets: dict[str, Any] = self.saved["datasets"]
        self._read: dict[str, Result | None] = {}

    @cached_property
    def exhibits(self) -> dict[str, Exhibit]:
        each = (Exhibit(**saved | {"rows": list(map(tuple, saved["rows"]))}) for saved in self.saved["exhibits"])
        return {exhibit.name: exhibit for exhibit in each}

    def read(self, path: str) -> Result | None:
        """Each file is read once, so all that is written agrees even while a run adds results."""
        if path not in self._read:
            self._read[path] = read_result(self.folder / path)
        return self._read[path]

    def planned(self, row: Row, name: str) -> list[Cell]:
        return sorted(cell for cell, names in self.cells.items() if cell[:3] == row and name in names)

    def finished(self, row: Row, name: str) -> dict[Cell, Result]:
        results = {cell: self.read(cell.result(name)) for cell in self.planned(row, name)}
        return {cell: result for cell, result in results.items() if result}

    def scores(self, row: Row, evaluation: str, metric: str = "top1") -> dict[int, float]:
        """By seed."""
        if evaluation == STYLE_SHARE:
            styled, clean = self.scores(row, "style"), self.scores(row, "linear")
            return {seed: 100 * styled[seed] / clean[seed] for seed in styled if clean.get(seed)}
        return {cell.seed: result["metrics"][metric] for cell, result in self.finished(row, evaluation).items()}

    def is_complete(self, row: Row, evaluation: str) -> bool:
        name = "style" if evaluation == STYLE_SHARE else evaluation
        return len(self.finished(row, name)) == len(self.planned(row, name))

    def collapsed(self, row: Row, evaluation: str) -> bool:
        results = self.finished(row, "style" if evaluation == STYLE_SHARE else evaluation).values()
        return any(result["details"]["collapsed"] for result in results)

    def rows(self, cell: Cell, name: str) -> list[dict[str, str]]:
        with (self.folder / cell.result(name)).with_suffix(".csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def arrays(self, path: str) -> dict[str, np.ndarray]:
        with np.load((self.folder / path).with_suffix(".npz")) as arrays:
            return dict(arrays)

    def metrics(self) -> Iterator[dict[str, Any]]:
        for cell in sorted(self.cells):
            for name in sorted(set(self.cells[cell]) - {TRAINING}):
                for metric, value in (self.read(cell.result(name)) or {}).get("metrics", {}).items():
                    yield {**cell._asdict(), "evaluation": name, "metric": metric, "value": round(value, 6)}
