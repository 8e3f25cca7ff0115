"""Tables of scores over seeds, with their marks and footnotes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from spcl.config.backends import EXACT, SILHOUETTE_BACKENDS
from spcl.datasets.base import find_dataset
from spcl.evaluation.scores import CHANCE, UNLEAKED
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.estimates import Estimate
from spcl.report.results import Results

GAP = "–"
Score = tuple[str, str]  # an evaluation and its metric
AS_FRACTIONS = ("error_consistency", "stability")


@dataclass(frozen=True)
class Value:
    estimate: Estimate | None  # None is a gap
    published: float | None = None
    comparable: bool = True  # whether its difference from the published value means anything
    collapsed: bool = False
    complete: bool = True
    row_name: str = ""
    flags: tuple[str, ...] = ()  # why it may be inflated, or why it is withheld
    unleaked: Estimate | None = None
    withheld: bool = False
    signed: bool = False
    digits: int = 1
    change: Estimate | None = None  # from the initial model

    @property
    def text(self) -> str:
        if self.estimate is None:
            return "withheld" if self.withheld else GAP
        applies = {"†": self.collapsed, "‡": self.flags, "*": not self.complete}
        marks = "".join(mark for mark in applies if applies[mark])
        unleaked = f" ({self.unleaked.text(self.signed, self.digits)})" if self.unleaked else ""
        change = f" [{self.change.text(True, self.digits)}]" if self.change else ""
        return self.estimate.text(self.signed, self.digits) + marks + unleaked + change

    @property
    def difference(self) -> float | None:
        if self.estimate is None or self.published is None or not self.comparable:
            return None
        return self.estimate.mean - self.published


Line = list[str | int | Value]


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[Line]
    notes: list[str]

    @property
    def values(self) -> list[Value]:
        return [value for row in self.rows for value in row if isinstance(value, Value)]

    def with_column(self, name: str, entries: Sequence[str | int]) -> "Table":
        rows: list[Line] = [[*row, entry] for row, entry in zip(self.rows, entries, strict=True)]
        return replace(self, columns=[*self.columns, name], rows=rows)


def value_of(results: Results, row: Row, evaluation: str, metric: str = "top1") -> Value:
    return Value(
        results.mean(row, evaluation, metric),
        collapsed=results.collapsed(row, evaluation),
        complete=results.is_complete(row, evaluation),
        row_name=results.label(row).splitlines()[0],
        flags=tuple(results.flags(row, evaluation, metric)),
        unleaked=results.mean(row, evaluation, UNLEAKED + metric),
        withheld=results.is_withheld(row, evaluation, metric),
        digits=2 if metric.startswith(AS_FRACTIONS) else 1,
        change=None if metric == CHANCE else results.change(row, evaluation, metric),
    )


def by_row(
    results: Results, item: ReportItem, scores: Mapping[str, Score], *notes: str, read: Callable[..., Value] = value_of
) -> Table:
    """A table with a line for each row of `item`, and a column for each of `scores`."""
    rows: list[Line] = [
        [*results.heading(row), *(read(results, row, *score) for score in scores.values())] for row in item.rows
    ]
    return with_notes(results, item, [*results.row_columns, *scores], rows, *notes)


def with_notes(results: Results, item: ReportItem, columns: list[str], rows: list[Line], *notes: str) -> Table:
    table = Table(item.title, columns, rows, [])
    datasets = dict.fromkeys(row[0] for row in item.rows if row[0] in results.datasets)
    styled = any(path.endswith("style.json") for path in item.results)
    setups = [_describe_dataset(results, name, styled) for name in datasets]
    legend = " ".join(_legend(table.values, has_seeds="Epochs" in results.row_columns))
    return replace(table, notes=[note for note in (*notes, legend, *setups) if note])


def _legend(values: list[Value], has_seeds: bool) -> Iterator[str]:
    counts = sorted({value.estimate.seeds for value in values if value.estimate and has_seeds})
    if counts == [1]:
        yield "One seed, so no intervals."
    elif counts:
        yield f"Mean ± half of the 95% Student interval over {' or '.join(map(str, counts))} seeds."
    if any(value.estimate is None and not value.withheld for value in values):
        yield f"{GAP} has not been measured."
    if any(value.estimate and not value.complete for value in values):
        yield "* lacks some of its seeds so far."
    if any(value.estimate and value.change for value in values):
        yield "In square brackets is the change from the initial model."
    if any(value.collapsed for value in values):
        yield "† includes a run that collapsed."
    if reasons := _explain([value for value in values if value.estimate]):
        brackets = "; in brackets is the score on the images with no known leak"
        yield f"‡ may be inflated{brackets if any(value.unleaked for value in values) else ''}. {reasons}"
    if reasons := _explain([value for value in values if value.withheld]):
        yield f"Why a shape bias is withheld. {reasons}"


def _explain(values: list[Value]) -> str:
    return " ".join(f"{', '.join(names)}: {reason}." for reason, names in group_by_flag(values).items())


def group_by_flag(values: Iterable[Value]) -> dict[str, list[str]]:
    """Each flag once, with the names of the rows that it is on."""
    names: dict[str, list[str]] = {}
    for reason, name in dict.fromkeys((reason, value.row_name) for value in values for reason in value.flags):
        names.setdefault(reason, []).append(name)
    return names


def _describe_dataset(results: Results, name: str, styled: bool) -> str:
    """The setup, as a footnote to every table, because parts of it are our guesses where the papers are silent."""
    dataset = results.datasets[name]
    recipe, source = dataset["recipe"], dataset["source"]
    facts = [find_dataset(source["kind"]).describe_split(source, recipe) if source["labelled"] else "no labels"]
    if recipe["tuning"]:
        facts.append("scored on held-out training images")
    facts.append(results.describe_networks(name))
    if not recipe.get("init") or {"figures/silhouettes", "tables/cues", "tables/fusion"} & set(results.report_items):
        facts.append(f"silhouettes {describe_silhouettes(dataset)}")
    if "figures/counterfactuals" in results.report_items:
        facts.append(f"counterfactuals {describe_counterfactuals(dataset)}")
    if styled:
        paintings = ", ".join(painting[0] for painting in results.saved["paintings"])
        facts.append(f"{recipe['style_transfer']} styles ({paintings}), which are not the paper's")
    return f"{name}: {'; '.join(facts)}."


def describe_silhouettes(dataset: dict) -> str:
    if dataset["source"]["masks"]:
        return "from the user's masks"
    backend = dataset["recipe"]["silhouettes"]
    return "as drawn" if backend == EXACT else SILHOUETTE_BACKENDS[backend].description


def describe_counterfactuals(dataset: dict) -> str:
    if dataset["recipe"].get("counterfactuals"):
        return "from the user's folder in CGN's format"
    return "by spcl's compositor, where the paper used CGN's generator"
