"""A report item is a table, a figure or the page, with the results that it is made from."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from spcl.config.groups import SCORING_KEYS
from spcl.config.methods import canonical, is_trained
from spcl.config.sweeps import values_of

VERSION = 6  # raise it when a code change alters what a table or figure shows
SUFFIXES = {"tables": ("csv", "md", "tex"), "figures": ("png", "pdf")}
Row = tuple[str, str, int]  # data set, method, epochs


@dataclass(frozen=True)
class ReportItem:
    """`name` is its path in the study's folder, less the suffix; `form` names the function that makes it."""

    name: str
    form: str
    title: str
    rows: list[Row] = field(default_factory=list)  # a row that the study lacks is shown as a gap
    results: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        if self.name == "report":
            return ["report.html", "metrics.csv"]
        return [f"{self.name}.{suffix}" for suffix in SUFFIXES[self.name.partition("/")[0]]]


def counterparts(rows: Iterable[Row], row: Row, method: str) -> list[Row]:
    """The rows of another method on the same data set, under the same swept values as far as it has them."""
    own = values_of(row[1]).items()
    found = [each for each in rows if each[0] == row[0] and canonical(each[1]) == method]
    found = [each for each in found if _scored_as(each) == _scored_as(row)]
    if not is_trained(method) or len({each[1] for each in found}) > 1:  # a method's only form is its best
        found = [each for each in found if values_of(each[1]).items() <= own]
    return [each for each in found if len(values_of(each[1])) == max(len(values_of(other[1])) for other in found)]


def _scored_as(row: Row) -> list[str | None]:
    return list(map(values_of(row[1]).get, SCORING_KEYS))
