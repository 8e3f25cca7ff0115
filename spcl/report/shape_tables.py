"""The tables of cues, and of the S-PCL paper's open questions."""

from dataclasses import replace

from spcl.config.cues import CONFLICT, CUES
from spcl.config.methods import baselines_of
from spcl.evaluation.scores import UNLEAKED
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.claims import CONTRADICTED, SUPPORTED, UNDECIDED, judge
from spcl.report.estimates import Estimate, estimate
from spcl.report.results import Results, method_name
from spcl.report.table import (
    RANKED,
    Line,
    Table,
    Value,
    by_row,
    conflict_scores,
    ranked_by_shape,
    value_of,
    with_column,
    with_notes,
)

CONTRASTED = {
    "Linear top-1": ("linear", "top1"),
    "Style top-1": ("style", "top1"),
    "By shape": ("cues", "conflict_by_shape"),
    "By texture": ("cues", "conflict_by_texture"),
}
EFFECTS = {SUPPORTED: "better", CONTRADICTED: "worse", UNDECIDED: "not clearly different"}


def cues(results: Results, item: ReportItem) -> Table:
    scores = {title: ("cues", f"top1_{cue}") for cue, title in CUES.items() if cue != CONFLICT}
    item = ranked_by_shape(results, item, "cues")
    table = by_row(results, item, conflict_scores("cues") | scores, RANKED)
    return with_column(table, "Images", [results.details(row, "cues").get("images", 0) for row in item.rows])


def fusion(results: Results, item: ReportItem) -> Table:
    metrics = {"Photograph": "top1_photograph", "Silhouette": "top1_silhouette", "Both": "top1", "Gain": "gain"}
    table = by_row(results, item, {column: ("fusion", metric) for column, metric in metrics.items()})
    rows: list[Line] = [
        [*row[:-1], replace(gain, signed=True)] for row in table.rows if isinstance(gain := row[-1], Value)
    ]
    return replace(table, rows=rows)


def prototypes(results: Results, item: ReportItem) -> Table:
    metrics = {"Purity": "purity", "Purity by chance": "purity_by_chance", "Stability": "stability"}
    table = by_row(results, item, {column: ("prototypes", metric) for column, metric in metrics.items()})
    return with_column(table, "K", [results.details(row, "prototypes").get("clusters", 0) for row in item.rows])


def variants(results: Results, item: ReportItem) -> Table:
    planned = {name for names in results.cells.values() for name in names}
    scores = {column: score for column, score in CONTRASTED.items() if score[0] in planned}
    rows: list[Line] = []
    for row in item.rows:
        for other in _baselines(item, row):
            values = [_difference(results, row, other, *score) for score in scores.values()]
            against = method_name(other[1]) + f" at {other[2]}" * (other[2] != row[2])
            own, its = (
                {result["key"] for result in results.finished(each, "linear").values()} for each in (row, other)
            )
            rows.append([*results.heading(row), against, *values, "the same run" if own & its else _effect(values[0])])
    columns = [*results.row_columns, "Against", *scores, "Linear is"]
    note = "Differences are in points, paired by seed. Better or worse means that the whole interval says so."
    return with_notes(results, item, columns, rows, note)


def _effect(difference: Value) -> str:
    if not difference.complete or difference.estimate is None or difference.estimate.margin is None:
        return UNDECIDED
    return EFFECTS[judge(difference.unleaked or difference.estimate, 0)]


def _baselines(item: ReportItem, row: Row) -> list[Row]:
    """At the same budget, or else at the longest below it, as for a variant that continues from its baseline."""
    found = [
        [each for each in item.rows if each[:2] == (row[0], name) and each[2] <= row[2]]
        for name in baselines_of(row[1])
    ]
    return [max(each) for each in found if each]


def _difference(results: Results, row: Row, other: Row, evaluation: str, metric: str) -> Value:
    def paired(name: str) -> Estimate | None:
        first, second = (results.scores(each, evaluation, name) for each in (row, other))
        return estimate(first[seed] - second[seed] for seed in first if seed in second)

    own, its = (value_of(results, each, evaluation, metric) for each in (row, other))
    return replace(
        own,
        estimate=paired(metric),
        unleaked=paired(UNLEAKED + metric),
        collapsed=own.collapsed or its.collapsed,
        complete=own.complete and its.complete,
        signed=True,
    )
