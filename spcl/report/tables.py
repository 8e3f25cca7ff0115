"""What each table holds. `formats` writes them out."""

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from spcl.report.claims import judge_claims
from spcl.report.estimates import Estimate, estimate
from spcl.report.results import STYLE_SHARE, StudyResults, method_name
from spcl.study.exhibits import Exhibit, Row
from spcl.study.paths import RESOURCES

GAP = "–"
ORIGINAL_AND_STYLED = {
    "Linear top-1": ("linear", "top1"),
    "Linear top-5": ("linear", "top5"),
    "Style top-1": ("style", "top1"),
    "Style top-5": ("style", "top5"),
    "Style ÷ linear": (STYLE_SHARE, "top1"),
}


@dataclass(frozen=True)
class Value:
    estimate: Estimate | None  # None is a gap
    published: float | None = None
    collapsed: bool = False
    complete: bool = True
    signed: bool = False

    @property
    def text(self) -> str:
        if self.estimate is None:
            return GAP
        return self.estimate.text(self.signed) + "†" * self.collapsed + "*" * (not self.complete)

    @property
    def difference(self) -> float | None:
        return None if self.estimate is None or self.published is None else self.estimate.mean - self.published


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str | int | Value]]
    notes: list[str]


@cache
def published() -> list[dict[str, str]]:
    with (RESOURCES / "published.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def published_value(study: StudyResults, exhibit: Exhibit, row: Row, evaluation: str, metric: str) -> float | None:
    """Only under the paper's recipe, and never for styles, which the paper does not name.

    Its tables disagree with each other by up to 0.2, so each of ours is set beside its own counterpart.
    """
    if evaluation != "linear" or study.datasets[row[0]]["departures"]:
        return None
    wanted = (*map(str, row), evaluation, metric)
    found = {
        line["table"].removeprefix("S-PCL Table "): float(line["value"])
        for line in published()
        if (line["dataset"], line["method"], line["epochs"], line["evaluation"], line["metric"]) == wanted
    }
    return next((found[number] for number in (exhibit.name[-1], *"3451267") if number in found), None)


def _value(study: StudyResults, exhibit: Exhibit, row: Row, evaluation: str, metric: str = "top1") -> Value:
    return Value(
        estimate(study.scores(row, evaluation, metric).values()),
        published_value(study, exhibit, row, evaluation, metric),
        study.collapsed(row, evaluation),
        study.is_complete(row, evaluation),
    )


def _by_row(study: StudyResults, exhibit: Exhibit, scores: dict[str, tuple[str, str]]) -> Table:
    """`scores` gives each column's evaluation and metric."""
    rows: list[list[str | int | Value]] = [
        [row[0], method_name(row[1]), row[2], *(_value(study, exhibit, row, *score) for score in scores.values())]
        for row in exhibit.rows
    ]
    return _table(study, exhibit, ["Data set", "Method", "Epochs", *scores], rows)


def accuracy(study: StudyResults, exhibit: Exhibit) -> Table:
    scores = dict(list(ORIGINAL_AND_STYLED.items())[:2]) | {"kNN top-1": ("knn", "top1")} | ORIGINAL_AND_STYLED
    planned = {name for names in study.cells.values() for name in names}
    planned |= {STYLE_SHARE} if {"linear", "style"} <= planned else set()
    scores = {column: score for column, score in scores.items() if score[0] in planned}
    return _by_row(study, exhibit, scores)


def original_and_styled(study: StudyResults, exhibit: Exhibit) -> Table:
    return _by_row(study, exhibit, ORIGINAL_AND_STYLED)


def by_style(study: StudyResults, exhibit: Exhibit) -> Table:
    metrics = {name: f"top1_{name}" for name, *_ in study.saved["paintings"]} | {"Mean": "top1"}
    return _by_row(study, exhibit, {column: ("style", metric) for column, metric in metrics.items()})


def by_budget(study: StudyResults, exhibit: Exhibit) -> Table:
    (dataset,), methods, budgets = (list(dict.fromkeys(column)) for column in zip(*exhibit.rows, strict=True))
    rows: list[list[str | int | Value]] = [
        [method_name(method), *(_value(study, exhibit, (dataset, method, epochs), "linear") for epochs in budgets)]
        for method in methods
    ]
    return _table(study, exhibit, ["Method", *(f"{epochs} epochs" for epochs in budgets)], rows)


def claims(study: StudyResults, exhibit: Exhibit) -> Table:
    rows: list[list[str | int | Value]] = []
    for claim in judge_claims(study):
        start = [claim.dataset, claim.statement, claim.verdict]
        for finding in claim.findings:
            needed = f"above {finding.threshold:g}".replace("-", "−")
            rows.append([*start, finding.description, Value(finding.estimate, signed=True), needed, finding.verdict])
        if not claim.findings:
            rows.append([*start, "The study lacks its cells", Value(None), "", ""])
    columns = ["Data set", "Claim", "Verdict", "Contrast", "Difference", "Claimed", "Finding"]
    return _table(study, exhibit, columns, rows, "Differences are in points, paired by seed.")


def _table(
    study: StudyResults, exhibit: Exhibit, columns: list[str], rows: list[list[str | int | Value]], *notes: str
) -> Table:
    values = [value for row in rows for value in row if isinstance(value, Value)]
    datasets = dict.fromkeys(row[0] for row in exhibit.rows)
    styled = any(path.endswith("style.json") for path in exhibit.results)
    guesses = [_describe_dataset(study, name, styled) for name in datasets]
    return Table(exhibit.title, columns, rows, [*notes, " ".join(_legend(values)), *guesses])


def _legend(values: Iterable[Value]) -> Iterator[str]:
    values = list(values)
    counts = sorted({value.estimate.seeds for value in values if value.estimate})
    if counts == [1]:
        yield "One seed, so no intervals."
    elif counts:
        yield f"Mean ± half of the 95% Student interval over {' or '.join(map(str, counts))} seeds."
    if any(value.estimate is None for value in values):
        yield f"{GAP} has not been measured."
    if any(value.estimate and not value.complete for value in values):
        yield "* lacks some of its seeds so far."
    if any(value.collapsed for value in values):
        yield "† includes a run that collapsed."


def _describe_dataset(study: StudyResults, name: str, styled: bool) -> str:
    """Where the paper is silent these are our guesses, so they travel with every table."""
    dataset = study.datasets[name]
    recipe, source = dataset["recipe"], dataset["source"]
    facts = []
    if source["kind"] == "imagenet100":
        facts.append("the user's class list" if recipe["imagenet_classes"] else "CMC's class list")
        facts.append("our own 7:3 split" if recipe["imagenet_split"] == "paper" else "ImageNet's split")
    else:
        facts.append(
            "its own classes and split" if source["has_val"] else f"our {recipe['val_fraction']:.0%} hold-out split"
        )
    facts += ["scored on held-out training images"] * recipe["tuning"]
    facts.append(f"{recipe['backbone']} backbone at {recipe['image_size']} px")
    facts.append(f"silhouettes {describe_silhouettes(dataset)}")
    if styled:
        paintings = ", ".join(painting[0] for painting in study.saved["paintings"])
        facts.append(f"{recipe['style_transfer']} styles ({paintings}), which are not the paper's")
    return f"{name}: {'; '.join(facts)}."


def describe_silhouettes(dataset: dict) -> str:
    if dataset["source"]["masks"]:
        return "from the user's masks"
    backend = dataset["recipe"]["silhouettes"]
    return {"exact": "as drawn", "grabcut": "by GrabCut"}.get(backend, f"model-labelled by {backend}")


FORMS: dict[str, Callable[[StudyResults, Exhibit], Table]] = {
    form.__name__: form for form in (accuracy, original_and_styled, by_style, by_budget, claims)
}
