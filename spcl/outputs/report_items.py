"""A report item is a table, a figure or the page, with the results that it is made from."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from spcl.config.groups import SCORING_KEYS
from spcl.config.methods import canonical, is_trained
from spcl.config.sweeps import values_of, with_values
from spcl.outputs.cells import Cell

VERSION = 9  # raise it when a code change alters what a table or figure shows
SUFFIXES = {"tables": ("csv", "md", "tex"), "figures": ("png", "pdf")}
RowKey = tuple[str, str, int]  # data set, method, epochs
Planned = dict[str, dict[int, str]]  # the paths of a row's results, by name and seed


@dataclass(frozen=True)
class ReportItem:
    """`name` is its path in the study's folder, less the suffix.

    The evaluation that declares that name says what makes it. For any other, `form` is a key of `report.write.FORMS`.
    """

    name: str
    form: str
    title: str
    rows: list[RowKey] = field(default_factory=list)  # a row that the study lacks is shown as a gap
    results: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        if self.name == "report":
            return ["report.html", "metrics.csv"]
        return [f"{self.name}.{suffix}" for suffix in SUFFIXES[self.name.partition("/")[0]]]


def planned_by_row(cells: Mapping[Cell, Iterable[str]]) -> dict[RowKey, Planned]:
    """`cells` have the names of their results."""
    rows: dict[RowKey, Planned] = {cell[:3]: {} for cell in cells}
    for cell in sorted(cells):
        for name in cells[cell]:
            rows[cell[:3]].setdefault(name, {})[cell.seed] = cell.result(name)
    return rows


def usual_name(method: str) -> str:
    """`spcl@lr=0.1` for `moco-shape@lr=0.1`."""
    return with_values(canonical(method), values_of(method))


def as_planned(rows: Collection[RowKey], row: RowKey) -> RowKey:
    """`row`, under the name that a study gave its method, if that is another."""
    return row if row in rows else next((each for each in rows if (each[0], usual_name(each[1]), each[2]) == row), row)


def counterparts(rows: Iterable[RowKey], row: RowKey, method: str) -> list[RowKey]:
    """The rows of another method on the same data set, under the same swept values as far as it has them."""
    own = values_of(row[1]).items()
    found = [each for each in rows if each[0] == row[0] and canonical(each[1]) == method]
    found = [each for each in found if _scored_as(each) == _scored_as(row)]
    if not is_trained(method) or len({each[1] for each in found}) > 1:  # a method's only form is its best
        found = [each for each in found if values_of(each[1]).items() <= own]
    return [each for each in found if len(values_of(each[1])) == max(len(values_of(other[1])) for other in found)]


def _scored_as(row: RowKey) -> list[str | None]:
    return list(map(values_of(row[1]).get, SCORING_KEYS))
