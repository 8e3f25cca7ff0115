"""What a table is, and what all tables share: values over seeds, their marks, and the notes that explain them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from spcl.config.backends import EXACT, SILHOUETTE_BACKENDS
from spcl.datasets.base import find_dataset
from spcl.evaluation.scores import UNLEAKED
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.estimates import Estimate, estimate
from spcl.report.results import Results

GAP = "–"
RANKED = "Rows are ranked by the share of cue conflicts that are answered by shape, among those of equal chance."
Score = tuple[str, str]  # an evaluation and its metric
AS_FRACTIONS = ("error_consistency", "stability")
CONFLICT_METRICS = {
    "By shape": "conflict_by_shape",
    "By texture": "conflict_by_texture",
    "By chance": "conflict_chance",
    "Shape bias": "shape_bias",
}


@dataclass(frozen=True)
class Value:
    estimate: Estimate | None  # None is a gap
    published: float | None = None
    comparable: bool = True  # whether its difference from the published value means anything
    collapsed: bool = False
    complete: bool = True
    whose: str = ""
    flags: tuple[str, ...] = ()  # why it flatters, or why it is withheld
    unleaked: Estimate | None = None
    withheld: bool = False
    signed: bool = False
    digits: int = 1

    @property
    def text(self) -> str:
        if self.estimate is None:
            return "withheld" if self.withheld else GAP
        marks = "†" * self.collapsed + "‡" * bool(self.flags) + "*" * (not self.complete)
        unleaked = f" ({self.unleaked.text(self.signed, self.digits)})" if self.unleaked else ""
        return self.estimate.text(self.signed, self.digits) + marks + unleaked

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


def value_of(results: Results, row: Row, evaluation: str, metric: str = "top1") -> Value:
    return Value(
        estimate(results.scores(row, evaluation, metric).values()),
        collapsed=results.collapsed(row, evaluation),
        complete=results.is_complete(row, evaluation),
        whose=results.label(row).splitlines()[0],
        flags=tuple(results.flags(row, evaluation, metric)),
        unleaked=estimate(results.scores(row, evaluation, UNLEAKED + metric).values()),
        withheld=results.is_withheld(row, evaluation, metric),
        digits=2 if metric.startswith(AS_FRACTIONS) else 1,
    )


def by_row(results: Results, item: ReportItem, scores: Mapping[str, Score], *notes: str) -> Table:
    """A column for each of `scores`."""
    rows: list[Line] = [
        [*results.heading(row), *(value_of(results, row, *score) for score in scores.values())] for row in item.rows
    ]
    return with_notes(results, item, [*results.row_columns, *scores], rows, *notes)


def ranked_by_shape(results: Results, item: ReportItem, evaluation: str) -> ReportItem:
    """Within each data set and level of chance, by the share of conflicts answered by shape."""

    def rank(row: Row) -> tuple[str, float, float]:
        chance, share = (
            estimate(results.scores(row, evaluation, metric).values())
            for metric in ("conflict_chance", "conflict_by_shape")
        )
        return row[0], chance.mean if chance else 100, -share.mean if share else 1

    return replace(item, rows=sorted(item.rows, key=rank))


def conflict_scores(evaluation: str) -> dict[str, Score]:
    """The columns that a shape bias never stands without."""
    return {title: (evaluation, metric) for title, metric in CONFLICT_METRICS.items()}


def with_column(table: Table, name: str, entries: Sequence[str | int]) -> Table:
    rows: list[Line] = [[*row, entry] for row, entry in zip(table.rows, entries, strict=True)]
    return replace(table, columns=[*table.columns, name], rows=rows)


def with_notes(results: Results, item: ReportItem, columns: list[str], rows: list[Line], *notes: str) -> Table:
    table = Table(item.title, columns, rows, [])
    datasets = dict.fromkeys(row[0] for row in item.rows if row[0] in results.datasets)
    styled = any(path.endswith("style.json") for path in item.results)
    guesses = [_describe_dataset(results, name, styled) for name in datasets]
    legend = " ".join(_legend(table.values, has_seeds="Epochs" in results.row_columns))
    return replace(table, notes=[note for note in (*notes, legend, *guesses) if note])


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
    if any(value.collapsed for value in values):
        yield "† includes a run that collapsed."
    if reasons := _explain([value for value in values if value.estimate]):
        unleaked = any(value.unleaked for value in values)
        yield f"‡ may flatter{'; in brackets is the score on the images with no known leak' * unleaked}. {reasons}"
    if reasons := _explain([value for value in values if value.withheld]):
        yield f"Why a shape bias is withheld. {reasons}"


def _explain(values: list[Value]) -> str:
    return " ".join(f"{', '.join(names)}: {reason}." for reason, names in group_by_flag(values).items())


def group_by_flag(values: Iterable[Value]) -> dict[str, list[str]]:
    """Each flag once, with the names of the rows that it is on."""
    whose: dict[str, list[str]] = {}
    for reason, name in dict.fromkeys((reason, value.whose) for value in values for reason in value.flags):
        whose.setdefault(reason, []).append(name)
    return whose


def _describe_dataset(results: Results, name: str, styled: bool) -> str:
    """Where the papers are silent these are our guesses, so they travel with every table."""
    dataset = results.datasets[name]
    recipe, source = dataset["recipe"], dataset["source"]
    facts = [find_dataset(source["kind"]).describe_split(source, recipe)]
    facts += ["scored on held-out training images"] * recipe["tuning"]
    facts.append(results.describe_networks(name))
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
