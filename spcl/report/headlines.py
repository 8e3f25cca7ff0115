"""The few scores that answer a reader's question, and the pairs of rows to compare on them."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from spcl.config.methods import MOCO, baselines_of, family, is_defined, is_trained, phases_of
from spcl.datasets.test_sets import HELD_OUT
from spcl.outputs.report_items import ReportItem, Row, counterparts
from spcl.report.results import Results, StudyResults
from spcl.report.table import Line, Table, Value, difference_of, value_of, with_notes

MOST_PAIRED = 5  # models, of which every pair is compared


class Headline(NamedTuple):
    title: str  # of a column
    phrase: str  # in a sentence
    evaluation: str
    metric: str

    def of(self, results: Results, row: Row) -> Value:
        return value_of(results, row, self.evaluation, self.metric)

    def between(self, results: Results, row: Row, other: Row) -> Value:
        return difference_of(results, row, other, self.evaluation, self.metric)


BY_SHAPE, BIAS = "conflict_by_shape", "shape_bias"
LINEAR = Headline("Linear top-1", "linear top-1", "linear", "top1")
KNN = Headline("kNN top-1", "kNN top-1", "knn", "top1")
STYLE = Headline("Style top-1", "top-1 on repainted images", "style", "top1")
CUES_BY_SHAPE = Headline("By shape", "share of cue conflicts answered by shape", "cues", BY_SHAPE)
CUES_BIAS = Headline("Shape bias", "shape bias", "cues", BIAS)
OOD_BY_SHAPE = Headline("Benchmark: by shape", "share of the benchmark's conflicts answered by shape", "ood", BY_SHAPE)
OOD_BIAS = Headline("Benchmark: shape bias", "shape bias on the benchmark", "ood", BIAS)
OOD_MEANS = (
    Headline("Benchmark: top-1", "top-1 on the benchmark", "ood", "top1"),
    Headline("Benchmark: top-1, partial", "top-1 on the benchmark's sets that it has", "ood", "top1_partial"),
)
FIXED = (LINEAR, KNN, STYLE, CUES_BY_SHAPE, CUES_BIAS, OOD_BY_SHAPE, OOD_BIAS, *OOD_MEANS)


def headlines_of(evaluation: str, details: Mapping[str, Any]) -> list[Headline]:
    if evaluation != "test":
        return [each for each in FIXED if each.evaluation == evaluation]
    titles = {name: "by its own head" if name == HELD_OUT else f"on {name}" for name in details.get("sets", ())}
    return [Headline(f"Top-1 {title}", f"top-1 {title}", "test", f"top1_{name}") for name, title in titles.items()]


def measured(results: Results, rows: Sequence[Row]) -> list[Headline]:
    """The headlines that any of `rows` has, accuracies first."""
    tests = dict.fromkeys(each for row in rows for each in headlines_of("test", results.details(row, "test")))
    outside = [each for each in tests if each.metric != f"top1_{HELD_OUT}"]
    candidates = dict.fromkeys([*outside, LINEAR, *tests, *FIXED])
    return [each for each in candidates if any(_has(results, row, each) for row in rows)]


def _has(results: Results, row: Row, headline: Headline) -> bool:
    return any(headline.metric in each["metrics"] for each in results.finished(row, headline.evaluation).values())


def accuracy_among(headlines: Sequence[Headline]) -> Headline | None:
    return next((each for each in headlines if each.evaluation in ("test", "linear", "knn")), None)


def shape_among(headlines: Sequence[Headline]) -> Headline | None:
    """The outside benchmark is the better judge."""
    return next((each for each in (OOD_BY_SHAPE, CUES_BY_SHAPE) if each in headlines), None)


def bias_beside(by_shape: Headline) -> Headline:
    """The shape bias on the same conflicts."""
    return OOD_BIAS if by_shape == OOD_BY_SHAPE else CUES_BIAS


def deciding(results: Results, rows: Sequence[Row]) -> list[Headline]:
    """One score of accuracy and one of shape, or else of style. Training from nothing leads with accuracy."""
    found = measured(results, rows)
    chosen = [accuracy_among(found), shape_among(found) or (STYLE if STYLE in found else None)]
    is_from_nothing = isinstance(results, StudyResults) and "init" not in results.saved
    return list(filter(None, chosen if is_from_nothing or chosen[1] == STYLE else chosen[::-1])) or found[:1]


def longest(results: Results, rows: Sequence[Row], *headlines: Headline) -> list[Row]:
    """Each method's longest budget that has any of these scores, or else its longest."""

    def rank(row: Row) -> tuple[bool, int]:
        return any(_has(results, row, each) for each in headlines), row[2]

    return [row for row in rows if row == max((other for other in rows if other[:2] == row[:2]), key=rank)]


def rankings(results: Results, rows: Sequence[Row], headline: Headline) -> list[list[Row]]:
    """Best first, for each task that the rows were set. A collapsed run is not ranked, and a shared one only once."""
    tasks: dict[Any, dict[Row, float]] = {}
    for row in rows:
        found = results.mean(row, headline.evaluation, headline.metric)
        if found and not results.collapsed(row, headline.evaluation):
            means = tasks.setdefault(results.task(row, headline.evaluation, headline.metric), {})
            if not any(results.is_same_run(row, other, headline.evaluation) for other in means):
                means[row] = found.mean
    return [sorted(means, key=means.__getitem__, reverse=True) for means in tasks.values()]


def rivals_of(rows: Sequence[Row], row: Row) -> list[Row]:
    """The methods that this one adds to."""
    phases = phases_of(row[1]) if is_defined(row[1]) else []
    plain = ["moco" if phase.learner == MOCO else family(row[1]) for phase in phases if phase.prototypes]
    return at_its_budget(rows, row, baselines_of(row[1]) or plain[:1])


def at_its_budget(rows: Sequence[Row], row: Row, methods: Sequence[str]) -> list[Row]:
    """Each method at the row's budget or else the longest below, which a variant may continue from."""
    found = ([each for each in counterparts(rows, row, name) if each[2] <= row[2]] for name in methods)
    return [max(each, key=lambda other: other[2]) for each in found if each]


def differences(results: Results, item: ReportItem) -> Table:
    rows: list[Line] = []
    scores = measured(results, item.rows) or [LINEAR]
    for row, other in _pairs(results, item.rows):
        values = [each.between(results, row, other) for each in scores]
        rows.append([*results.heading(row), results.name(other), *values])
    columns = [*results.row_columns, "Against", *(each.title for each in scores)]
    unlike = any(isinstance(each, Value) and each.is_blank for line in rows for each in line)
    note = " One needs both scores, from the same images and choice of answers." if unlike else ""
    return with_notes(results, item, columns, rows, f"Differences are in points, paired image by image.{note}")


def _pairs(results: Results, rows: Sequence[Row]) -> list[tuple[Row, Row]]:
    pairs = []
    for dataset in dict.fromkeys(row[0] for row in rows):
        own = [row for row in rows if row[0] == dataset]
        for headline in deciding(results, own) or [LINEAR]:
            last = longest(results, own, headline)
            leaders = [] if results.saved.get("finetuned") else rankings(results, last, headline)
            pairs += [(each[0], each[1]) for each in leaders if each[1:]]
            for row in (row for row in last if is_trained(row[1])):
                others = (results.floor_of(row), *rivals_of(own, row))
                pairs += [(row, other) for other in others if other and other in own]
        if not isinstance(results, StudyResults) and len(own) <= MOST_PAIRED:
            pairs += [pair for pair in combinations(own, 2) if pair[::-1] not in pairs]
    # An untrained or initial model is the same at each of its budgets.
    once = {(row, other if is_trained(other[1]) else other[:2]): (row, other) for row, other in pairs}
    return sorted(once.values(), key=lambda pair: tuple(map(rows.index, pair)))
