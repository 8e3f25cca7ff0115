"""A cell is one data set, method, epoch budget and seed. Its results live in a folder of that name."""

import re
from typing import NamedTuple

from spcl.digests import digest

TRAINING = "training"  # the result that every cell has, beside its evaluations
# The results of a data set.
SAMPLES = ("images", "silhouettes", "doubts", "styles", "views", "counterfactual", "background", "cues")
MOST_LABEL = 80
_CELL = re.compile(r"cells/([^/]+)/([^/]+)/e([1-9]\d*)/seed(0|[1-9]\d*)(?:/(\w+)\.json)?/?")


class Cell(NamedTuple):
    dataset: str
    method: str
    epochs: int
    seed: int

    @property
    def folder(self) -> str:
        return f"cells/{self.dataset}/{self.method}/e{self.epochs}/seed{self.seed}"

    @property
    def label(self) -> str:
        return f"{self.dataset}.{as_label(self.method)}.e{self.epochs}.seed{self.seed}"

    def result(self, name: str) -> str:
        return f"{self.folder}/{name}.json"


def as_label(method: str) -> str:
    """For a name that passes through rules and shells. A long one is cut, and stays unlike any other."""
    label = re.sub(r"[^\w+.-]", "_", method)
    return label if len(label) <= MOST_LABEL else f"{label[: MOST_LABEL - 9]}.{digest(method)[:8]}"


def parse_cell(path: str) -> tuple[Cell, str | None] | None:
    """The cell, and the result if any, that a path within a study's folder names."""
    match = _CELL.fullmatch(path)
    return (Cell(match[1], match[2], int(match[3]), int(match[4])), match[5]) if match else None


def data_result(dataset: str, name: str) -> str:
    """Where a study keeps one of a data set's SAMPLES."""
    return f"data/{dataset}/{name}.json"
