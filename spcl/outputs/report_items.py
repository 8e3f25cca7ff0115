"""A report item is a table, a figure or the page, with the results that it is made from."""

from dataclasses import dataclass, field

VERSION = 4  # raise it when a code change alters what a table or figure shows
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
