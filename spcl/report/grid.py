"""What a table is, and what all tables share: values over seeds, their marks, and the notes that explain them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from spcl.report.estimates import Estimate, estimate
from spcl.report.results import Results
from spcl.study.exhibits import Exhibit, Row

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
    flattery: tuple[str, ...] = ()
    signed: bool = False
    digits: int = 1

    @property
    def text(self) -> str:
        if self.estimate is None:
            return GAP
        marks = "†" * self.collapsed + "‡" * bool(self.flattery) + "*" * (not self.complete)
        return self.estimate.text(self.signed, self.digits) + marks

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


def value_of(results: Results, row: Row, evaluation: str, metric: str = "top1") -> Value:
    return Value(
        estimate(results.scores(row, evaluation, metric).values()),
        collapsed=results.collapsed(row, evaluation),
        complete=results.is_complete(row, evaluation),
        flattery=tuple(f"{results.label(row).splitlines()[0]}: {why}" for why in results.flattery(row, evaluation)),
        digits=2 if metric.startswith(AS_FRACTIONS) else 1,
    )


def by_row(results: Results, exhibit: Exhibit, scores: Mapping[str, Score], *notes: str) -> Table:
    """A column for each of `scores`."""
    rows: list[Line] = [
        [*results.heading(row), *(value_of(results, row, *score) for score in scores.values())] for row in exhibit.rows
    ]
    return with_notes(results, exhibit, [*results.row_columns, *scores], rows, *notes)


def with_column(table: Table, name: str, entries: Sequence[str | int]) -> Table:
    rows: list[Line] = [[*row, entry] for row, entry in zip(table.rows, entries, strict=True)]
    return replace(table, columns=[*table.columns, name], rows=rows)


def with_notes(results: Results, exhibit: Exhibit, columns: list[str], rows: list[Line], *notes: str) -> Table:
    values = [value for row in rows for value in row if isinstance(value, Value)]
    datasets = dict.fromkeys(row[0] for row in exhibit.rows if row[0] in results.datasets)
    styled = any(path.endswith("style.json") for path in exhibit.results)
    guesses = [_describe_dataset(results, name, styled) for name in datasets]
    legend = " ".join(_legend(values, has_seeds="Epochs" in results.row_columns))
    return Table(exhibit.title, columns, rows, [note for note in (*notes, legend, *guesses) if note])


def _legend(values: list[Value], has_seeds: bool) -> Iterator[str]:
    counts = sorted({value.estimate.seeds for value in values if value.estimate and has_seeds})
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
    if reasons := dict.fromkeys(reason for value in values if value.estimate for reason in value.flattery):
        yield f"‡ flatters. {'. '.join(reasons)}."


def _describe_dataset(results: Results, name: str, styled: bool) -> str:
    """Where the papers are silent these are our guesses, so they travel with every table."""
    dataset = results.datasets[name]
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
    facts.append(results.describe_networks(name))
    facts.append(f"silhouettes {describe_silhouettes(dataset)}")
    if "figures/counterfactuals" in results.exhibits:
        facts.append(f"counterfactuals {describe_counterfactuals(dataset)}")
    if styled:
        paintings = ", ".join(painting[0] for painting in results.saved["paintings"])
        facts.append(f"{recipe['style_transfer']} styles ({paintings}), which are not the paper's")
    return f"{name}: {'; '.join(facts)}."


def describe_silhouettes(dataset: dict) -> str:
    if dataset["source"]["masks"]:
        return "from the user's masks"
    backend = dataset["recipe"]["silhouettes"]
    return {"exact": "as drawn", "grabcut": "by GrabCut"}.get(backend, f"model-labelled by {backend}")


def describe_counterfactuals(dataset: dict) -> str:
    if dataset["recipe"].get("counterfactuals"):
        return "from the user's folder in CGN's format"
    return "by spcl's compositor, where the paper used CGN's generator"
