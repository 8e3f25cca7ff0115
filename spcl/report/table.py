"""Tables of scores over seeds, with their marks and footnotes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.config.keys import to_settings
from spcl.datasets.base import Source as DataSource
from spcl.datasets.base import find_dataset
from spcl.evaluation.scores import CHANCE, UNLEAKED
from spcl.outputs.report_items import ReportItem, Row
from spcl.outputs.results import Result
from spcl.plan.sample import SAMPLING_KEYS, Sample
from spcl.report.classifiers import in_words, is_probe, settings_of, who_answers
from spcl.report.estimates import Estimate, Measurement, estimate
from spcl.report.results import STYLE_SHARE, Results, Source

GAP = "–"
Score = tuple[str, str]  # an evaluation and its metric
AS_FRACTIONS = ("error_consistency", "stability")
TOP = 5


class Metric(NamedTuple):
    """Where metrics.csv has a number."""

    row: Row
    evaluation: str
    name: str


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
    metric: Metric | None = None
    sources: tuple[Source, ...] = ()
    is_count: bool = False
    answered_by: str = ""

    @property
    def headline(self) -> str:
        if self.estimate is None:
            return "withheld" if self.withheld else GAP
        applies = {"†": self.collapsed, "‡": self.flags, "*": not self.complete}
        return self.estimate.text(self.signed, self.digits) + "".join(mark for mark in applies if applies[mark])

    @property
    def small_print(self) -> list[str]:
        if self.estimate is None:
            return []
        lines = [self.estimate.interval_text(self.signed, self.digits)]
        lines += [f"({self.unleaked.whole_text(self.signed, self.digits)})"] if self.unleaked else []
        lines += [f"change {self.change.whole_text(True, self.digits)}"] if self.change else []
        return list(filter(None, lines))

    @property
    def text(self) -> str:
        return " ".join([self.headline, *self.small_print])

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing to show, and nothing to come."""
        return self.estimate is None and self.complete and not self.withheld and self.published is None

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

    @property
    def labels(self) -> int:
        """How many of the first columns name the rows."""
        places = (place for row in self.rows for place, each in enumerate(row) if isinstance(each, Value))
        return min(places, default=1)

    def with_column(self, name: str, entries: Sequence[str | int | Value]) -> "Table":
        rows: list[Line] = [[*row, entry] for row, entry in zip(self.rows, entries, strict=True)]
        return replace(self, columns=[*self.columns, name], rows=rows)

    def keeping(self, places: Sequence[int]) -> "Table":
        rows = [[row[place] for place in places] for row in self.rows]
        return replace(self, columns=[self.columns[place] for place in places], rows=rows)

    def without_blank_columns(self) -> "Table":
        """A table with nothing to show keeps its columns, to say what it lacks."""
        if all(value.is_blank for value in self.values):
            return self
        columns = enumerate(zip(*self.rows, strict=True))
        return self.keeping([n for n, each in columns if not all(isinstance(v, Value) and v.is_blank for v in each)])

    def without_constant_labels(self) -> "Table":
        """For a reader: the notes name the data set, and one budget needs no column."""
        kept = []
        for place, column in enumerate(self.columns):
            if column not in ("Data set", "Epochs") or len({row[place] for row in self.rows}) > 1:
                kept.append(place)
        return self.keeping(kept)


def value_of(results: Results, row: Row, evaluation: str, metric: str = "top1") -> Value:
    if metric == f"top{TOP}" and row[0] in results.datasets and results.classes(row[0]) <= TOP:
        return Value(None)  # every answer is among the first five
    is_share = evaluation == STYLE_SHARE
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
        metric=Metric(row, "style", f"share_of_linear_{metric}") if is_share else Metric(row, evaluation, metric),
        sources=((row, evaluation),),
        answered_by=results.answered_by(row, evaluation, metric),
    )


def difference_of(results: Results, row: Row, other: Row, evaluation: str, metric: str = "top1") -> Value:
    own, others = (value_of(results, each, evaluation, metric) for each in (row, other))
    return Value(
        results.difference(row, other, evaluation, metric),
        collapsed=own.collapsed or others.collapsed,
        complete=own.complete and others.complete,
        flags=tuple(f"{each.row_name}'s score is marked" for each in (own, others) if each.flags and each.estimate),
        row_name="A difference",
        unleaked=results.difference(row, other, evaluation, UNLEAKED + metric),
        signed=True,
        metric=Metric(row, evaluation, f"minus_{results.tag(other)}_{metric}"),
        sources=own.sources + others.sources,
        answered_by=" minus ".join(dict.fromkeys(each.answered_by for each in (own, others))),
    )


def count_of(results: Results, row: Row, evaluation: str, name: str, count: int | None) -> Value:
    """A count that all of a row's seeds share."""
    seeds = [cell.seed for cell in results.finished(row, evaluation)]
    found = None if count is None else estimate(dict.fromkeys(seeds, Measurement(count)))
    metric, sources = Metric(row, evaluation, f"count_{name}"), ((row, evaluation),)
    return Value(found and replace(found, margin=None), digits=0, metric=metric, sources=sources, is_count=True)


def by_row(
    results: Results, item: ReportItem, scores: Mapping[str, Score], *notes: str, read: Callable[..., Value] = value_of
) -> Table:
    """A table with a line for each row of `item`, and a column for each of `scores`."""
    rows: list[Line] = [
        [*results.heading(row), *(read(results, row, *score) for score in scores.values())] for row in item.rows
    ]
    return with_notes(results, item, [*results.row_columns, *scores], rows, *notes)


def with_notes(results: Results, item: ReportItem, columns: list[str], rows: list[Line], *notes: str) -> Table:
    table = Table(item.title, columns, rows, []).without_blank_columns()
    datasets = dict.fromkeys(row[0] for row in item.rows if row[0] in results.datasets)
    setups = [_describe_dataset(results, name, table) for name in datasets]
    legend = " ".join([*explain_numbers(results, table.values), *_explain_marks(table.values)])
    return name_classifiers(replace(table, notes=[note for note in (*notes, legend, *setups) if note]))


def name_classifiers(table: Table) -> Table:
    """Say in the title if a probe answers, and in the first note which classifier gave which score."""
    scores = [
        (value.answered_by, str(row[table.columns.index("Method") if "Method" in table.columns else 0]), column)
        for row in table.rows
        for column, value in zip(table.columns, row, strict=True)
        if isinstance(value, Value) and value.estimate and value.answered_by
    ]
    classifiers = {classifier for classifier, _, _ in scores}
    title = table.title
    if any(map(is_probe, classifiers)):
        title += ", partly by a probe" if len(classifiers) > 1 else f", by {in_words(*classifiers)}"
    return replace(table, title=title, notes=[who_answers(scores), *table.notes] if scores else table.notes)


def explain_numbers(results: Results, values: list[Value]) -> Iterator[str]:
    estimates = [value.estimate for value in values if value.estimate]
    counts = sorted({each.seeds for each in estimates}) if "Epochs" in results.row_columns else []
    if counts == [1]:
        yield "One seed."
    elif counts:
        yield f"Mean ± half of the 95% Student interval over {' or '.join(map(str, counts))} seeds."
    if any(each.interval for each in estimates):
        yield "In square brackets is the 95% interval over test images."


def _explain_marks(values: list[Value]) -> Iterator[str]:
    if any(value.estimate is None and not value.withheld for value in values):
        yield f"{GAP} has not been measured."
    if any(value.estimate and not value.complete for value in values):
        yield "* lacks some of its seeds so far."
    if any(value.estimate and value.change for value in values):
        yield "A change is from the initial model, on the same images."
    if any(value.collapsed for value in values):
        yield "† includes a run that collapsed."
    if reasons := _explain([value for value in values if value.estimate]):
        brackets = "; in round brackets is the score on the images with no known leak"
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


def _describe_dataset(results: Results, name: str, table: Table) -> str:
    """The setup, as a footnote to every table, because parts of it are our guesses where the papers are silent."""
    dataset = results.datasets[name]
    recipe, source = dataset["recipe"], dataset["source"]
    facts = [find_dataset(source["kind"]).describe_split(source, recipe) if source["labelled"] else "no labels"]
    if recipe["tuning"]:
        facts.append("scored on held-out training images")
    if sample := describe_sample(dataset):
        facts.append(sample)
    facts.append(results.describe_networks(name))
    sources = {source for value in table.values for source in value.sources if source[0][0] == name}
    shown = [result for source in sources for result in results.finished(*source).values()]
    if silhouettes := describe_silhouettes(dataset, shown):
        facts.append(f"silhouettes {silhouettes}")
    if settings_of(shown, "make_counterfactuals"):
        facts.append(f"counterfactuals {describe_counterfactuals(dataset)}")
    if settings_of(shown, "stylise_images"):
        paintings = ", ".join(painting[0] for painting in results.saved["paintings"])
        facts.append(f"{recipe['style_transfer']} styles ({paintings}), which are not the paper's")
    return f"{name}: {'; '.join(facts)}."


def describe_sample(dataset: dict) -> str:
    """How much of a data set its scores rest on, if not all."""
    recipe = to_settings({key: dataset["recipe"][key] for key in SAMPLING_KEYS if key in dataset["recipe"]})
    return Sample.of(DataSource(**dataset["source"]), recipe).description


def describe_silhouettes(dataset: dict, results: Sequence[Result]) -> str:
    """Where the silhouettes behind `results` came from, if they used any."""
    if backends := sorted({each["backend"] for each in settings_of(results, "extract_silhouettes")}):
        return " or ".join(SILHOUETTE_BACKENDS[name].description for name in backends)
    if not settings_of(results, "pack_masks"):
        return ""
    return "from the user's masks" if dataset["source"]["masks"] else "as drawn"


def describe_counterfactuals(dataset: dict) -> str:
    if dataset["recipe"].get("counterfactuals"):
        return "from the user's folder in CGN's format"
    return "by spcl's compositor, where the paper used CGN's generator"
