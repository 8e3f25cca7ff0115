"""The tables of accuracy, and of the S-PCL paper. `formats` writes them out."""

from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

from spcl.evaluation.scores import UNLEAKED
from spcl.files import read_csv
from spcl.outputs.report_items import ReportItem, Row
from spcl.paths import RESOURCES
from spcl.report.claims import judge_claims
from spcl.report.classifiers import in_words
from spcl.report.results import STYLE_SHARE, Results, method_name
from spcl.report.table import Line, Table, Value, by_row, value_of, with_notes

COLUMNS = {
    "Linear top-1": ("linear", "top1"),
    "Linear top-5": ("linear", "top5"),
    "kNN top-1": ("knn", "top1"),
    "Style top-1": ("style", "top1"),
    "Style top-5": ("style", "top5"),
    "Style ÷ linear": (STYLE_SHARE, "top1"),
}
SPCL_TABLES = [f"S-PCL Table {number}" for number in (3, 4, 5, 1, 2, 6, 7)]  # in order of preference


@cache
def _published() -> list[dict[str, str]]:
    return read_csv(RESOURCES / "published.csv")


def published_values(row: Row, evaluation: str, metric: str) -> dict[str, float]:
    """The published values of a score, by the name of the table that gives each."""
    wanted = (*map(str, row), evaluation, metric)
    return {
        line["table"]: float(line["value"])
        for line in _published()
        if (line["dataset"], line["method"], line["epochs"], line["evaluation"], line["metric"]) == wanted
    }


def _beside_the_paper(item: ReportItem, results: Results, row: Row, evaluation: str, metric: str = "top1") -> Value:
    """A score with its published value: only under the paper's recipe, and not for its unnamed styles.

    The paper's tables disagree by up to 0.2, so each of ours prefers the table of the same number.
    """
    value = value_of(results, row, evaluation, metric)
    if evaluation != "linear" or results.datasets[row[0]].get("departures", True):
        return value
    found = published_values(row, evaluation, metric)
    own = item.name.replace("tables/table", "S-PCL Table ")
    return replace(value, published=next((found[table] for table in (own, *SPCL_TABLES) if table in found), None))


def accuracy(results: Results, item: ReportItem) -> Table:
    scores = {column: score for column, score in COLUMNS.items() if results.is_planned(score[0])}
    return by_row(results, item, scores, read=partial(_beside_the_paper, item))


def original_and_styled(results: Results, item: ReportItem) -> Table:
    scores = {column: score for column, score in COLUMNS.items() if score[0] != "knn"}
    return by_row(results, item, scores, read=partial(_beside_the_paper, item))


def by_style(results: Results, item: ReportItem) -> Table:
    metrics = {name: f"top1_{name}" for name, *_ in results.saved["paintings"]} | {"Mean": "top1"}
    return by_row(results, item, {column: ("style", metric) for column, metric in metrics.items()})


def by_budget(results: Results, item: ReportItem) -> Table:
    (dataset,), methods, budgets = (list(dict.fromkeys(column)) for column in zip(*item.rows, strict=True))
    rows: list[Line] = [
        [method_name(method), *(_beside_the_paper(item, results, (dataset, method, e), "linear") for e in budgets)]
        for method in methods
    ]
    return with_notes(results, item, ["Method", *(f"{epochs} epochs" for epochs in budgets)], rows)


def by_test_set(results: Results, item: ReportItem) -> Table:
    sets = {row: results.details(row, "test").get("sets", {}) for row in item.rows}
    names = dict.fromkeys(name for each in sets.values() for name in each)
    heads: dict[str, list[str]] = defaultdict(list)
    for row, each in sets.items():
        for name, about in each.items():
            classifier = in_words(results.answered_by(row, "test", f"top1_{name}"))
            how = f"{name} has {about['images']:,} images, answered by {classifier}, among {about['among']}"
            heads[how].append(results.label(row).splitlines()[0])
    notes = [f"{how}: {', '.join(dict.fromkeys(models))}." for how, models in heads.items()]
    return by_row(results, item, {name: ("test", f"top1_{name}") for name in names}, *notes)


def claims(results: Results, item: ReportItem) -> Table:
    rows: list[Line] = []
    for claim in judge_claims(results):
        start = [claim.dataset, claim.statement, claim.verdict]
        for finding in claim.findings:
            needed = f"above {finding.threshold:g}".replace("-", "−")
            rows.append([*start, finding.description, finding.value, needed, finding.verdict])
        if not claim.findings:
            rows.append([*start, "The study lacks its cells", Value(None), "", ""])
    columns = ["Data set", "Claim", "Verdict", "Contrast", "Difference", "Claimed", "Finding"]
    return with_notes(results, item, columns, rows, "Differences are in points, paired by seed, without leaked images.")


def metrics(results: Results, item: ReportItem) -> Table:
    """A column for each metric of an evaluation that declares no table of its own."""
    evaluation = item.name.removeprefix("tables/")
    found = (result for row in item.rows for result in results.finished(row, evaluation).values())
    names = dict.fromkeys(name for result in found for name in result["metrics"] if not name.startswith(UNLEAKED))
    return by_row(results, item, {name: (evaluation, name) for name in names})
