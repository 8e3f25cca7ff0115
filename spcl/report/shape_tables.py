"""The tables of cues, and of the S-PCL paper's open questions."""

from dataclasses import replace

from spcl.config.evaluations import CONFLICT, CUES
from spcl.config.methods import baselines_of
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.headlines import at_its_budget
from spcl.report.results import Results, method_name
from spcl.report.table import Line, Score, Table, Value, by_row, count_of, difference_of, value_of, with_notes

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
EFFECTS = {1: "better", -1: "worse", 0: "not clearly different", None: "undecided"}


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


def counts(results: Results, item: ReportItem, evaluation: str, name: str) -> list[Value]:
    """One of the results' details, for each row."""
    return [count_of(results, row, evaluation, name, results.details(row, evaluation).get(name)) for row in item.rows]


def cues(results: Results, item: ReportItem) -> Table:
    scores = {title: ("cues", f"top1_{cue}") for cue, title in CUES.items() if cue != CONFLICT}
    item = ranked_by_shape(results, item, "cues")
    table = by_row(results, item, conflict_scores("cues") | scores, RANKED)
    table = table.with_column("Images", counts(results, item, "cues", "images"))
    details = [results.details(row, "cues") for row in item.rows]
    is_sampled = any(each.get("profiled") not in (None, each.get("images")) for each in details)
    return table.with_column("For other cues", counts(results, item, "cues", "profiled")) if is_sampled else table


def fusion(results: Results, item: ReportItem) -> Table:
    def read(results: Results, row: Row, evaluation: str, metric: str) -> Value:
        return replace(value_of(results, row, evaluation, metric), signed=metric == "gain")

    metrics = {"Photograph": "top1_photograph", "Silhouette": "top1_silhouette", "Both": "top1", "Gain": "gain"}
    return by_row(results, item, {column: ("fusion", metric) for column, metric in metrics.items()}, read=read)


def prototypes(results: Results, item: ReportItem) -> Table:
    metrics = {"Purity": "purity", "Purity by chance": "purity_by_chance", "Stability": "stability"}
    table = by_row(results, item, {column: ("prototypes", metric) for column, metric in metrics.items()})
    return table.with_column("K", counts(results, item, "prototypes", "clusters"))


def variants(results: Results, item: ReportItem) -> Table:
    scores = {column: score for column, score in CONTRASTED.items() if results.is_planned(score[0])}
    rows: list[Line] = []
    for row in item.rows:
        for other in at_its_budget(item.rows, row, baselines_of(row[1])):
            values = [difference_of(results, row, other, *score) for score in scores.values()]
            against = method_name(other[1]) if other[2] == row[2] else f"{method_name(other[1])} at {other[2]}"
            effect = "the same run" if results.is_same_run(row, other, "linear") else _effect(values[0])
            rows.append([*results.heading(row), against, *values, effect])
    columns = [*results.row_columns, "Against", *scores, "Linear is"]
    note = "Differences are in points, paired by seed and by image. Better or worse means that each interval says so."
    return with_notes(results, item, columns, rows, note)


def _effect(difference: Value) -> str:
    found = difference.unleaked or difference.estimate
    return EFFECTS[found.sign if found and difference.complete else None]
