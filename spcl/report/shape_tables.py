"""The tables of cues, and of the S-PCL paper's open questions."""

from dataclasses import replace

from spcl.config.evaluations import CONFLICT, CUES
from spcl.config.methods import baselines_of
from spcl.evaluation.scores import UNLEAKED
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.claims import CONTRADICTED, SUPPORTED, UNDECIDED, judge
from spcl.report.estimates import Estimate, estimate
from spcl.report.results import Results, method_name
from spcl.report.table import Line, Score, Table, Value, by_row, value_of, with_notes

RANKED = "Rows are ranked by the share of cue conflicts that are answered by shape, among those of equal chance."
CONFLICT_METRICS = {
    "By shape": "conflict_by_shape",
    "By texture": "conflict_by_texture",
    "By chance": "conflict_chance",
    "Shape bias": "shape_bias",
}
CONTRASTED = {
    "Linear top-1": ("linear", "top1"),
    "Style top-1": ("style", "top1"),
    "By shape": ("cues", "conflict_by_shape"),
    "By texture": ("cues", "conflict_by_texture"),
}
EFFECTS = {SUPPORTED: "better", CONTRADICTED: "worse", UNDECIDED: "not clearly different"}


def ranked_by_shape(results: Results, item: ReportItem, evaluation: str) -> ReportItem:
    """Sort the rows by the share of conflicts answered by shape, within each data set and chance level."""

    def rank(row: Row) -> tuple[str, float, float]:
        chance = results.mean(row, evaluation, "conflict_chance")
        share = results.mean(row, evaluation, "conflict_by_shape")
        return row[0], chance.mean if chance else 100, -share.mean if share else 1

    return replace(item, rows=sorted(item.rows, key=rank))


def conflict_scores(evaluation: str) -> dict[str, Score]:
    """The shape bias column, and the three that are needed to interpret it."""
    return {title: (evaluation, metric) for title, metric in CONFLICT_METRICS.items()}


def cues(results: Results, item: ReportItem) -> Table:
    scores = {title: ("cues", f"top1_{cue}") for cue, title in CUES.items() if cue != CONFLICT}
    item = ranked_by_shape(results, item, "cues")
    table = by_row(results, item, conflict_scores("cues") | scores, RANKED)
    return table.with_column("Images", [results.details(row, "cues").get("images", 0) for row in item.rows])


def fusion(results: Results, item: ReportItem) -> Table:
    def read(results: Results, row: Row, evaluation: str, metric: str) -> Value:
        return replace(value_of(results, row, evaluation, metric), signed=metric == "gain")

    metrics = {"Photograph": "top1_photograph", "Silhouette": "top1_silhouette", "Both": "top1", "Gain": "gain"}
    return by_row(results, item, {column: ("fusion", metric) for column, metric in metrics.items()}, read=read)


def prototypes(results: Results, item: ReportItem) -> Table:
    metrics = {"Purity": "purity", "Purity by chance": "purity_by_chance", "Stability": "stability"}
    table = by_row(results, item, {column: ("prototypes", metric) for column, metric in metrics.items()})
    return table.with_column("K", [results.details(row, "prototypes").get("clusters", 0) for row in item.rows])


def variants(results: Results, item: ReportItem) -> Table:
    scores = {column: score for column, score in CONTRASTED.items() if results.is_planned(score[0])}
    rows: list[Line] = []
    for row in item.rows:
        for other in _baselines(item, row):
            values = [_difference(results, row, other, *score) for score in scores.values()]
            against = method_name(other[1]) if other[2] == row[2] else f"{method_name(other[1])} at {other[2]}"
            effect = "the same run" if _keys(results, row) & _keys(results, other) else _effect(values[0])
            rows.append([*results.heading(row), against, *values, effect])
    columns = [*results.row_columns, "Against", *scores, "Linear is"]
    note = "Differences are in points, paired by seed. Better or worse means that the whole interval says so."
    return with_notes(results, item, columns, rows, note)


def _keys(results: Results, row: Row) -> set[str]:
    return {result["key"] for result in results.finished(row, "linear").values()}


def _effect(difference: Value) -> str:
    if not difference.complete or difference.estimate is None or difference.estimate.margin is None:
        return UNDECIDED
    return EFFECTS[judge(difference.unleaked or difference.estimate, 0)]


def _baselines(item: ReportItem, row: Row) -> list[Row]:
    """A variant's baselines, each at the same budget or else the longest below, which a variant may continue from."""
    found = [
        [each for each in item.rows if each[:2] == (row[0], name) and each[2] <= row[2]]
        for name in baselines_of(row[1])
    ]
    return [max(each) for each in found if each]


def _difference(results: Results, row: Row, other: Row, evaluation: str, metric: str) -> Value:
    def paired(name: str) -> Estimate | None:
        first, second = (results.scores(each, evaluation, name) for each in (row, other))
        return estimate(first[seed] - second[seed] for seed in first if seed in second)

    own, baseline = (value_of(results, each, evaluation, metric) for each in (row, other))
    return replace(
        own,
        estimate=paired(metric),
        unleaked=paired(UNLEAKED + metric),
        collapsed=own.collapsed or baseline.collapsed,
        complete=own.complete and baseline.complete,
        signed=True,
        change=None,
    )
