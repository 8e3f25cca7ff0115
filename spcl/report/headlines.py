"""The few scores that answer a reader's question, and the pairs of rows to compare on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import Any

from spcl.config.methods import is_trained
from spcl.datasets.test_sets import HELD_OUT
from spcl.evaluations.measures import BIAS, UNLEAKED, average
from spcl.evaluations.shown import ACCURACY, Headline
from spcl.evaluations.test import MEAN
from spcl.outputs.report_items import ReportItem
from spcl.report.folder import Row, by_dataset, without_repeats
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.table import Columns, Line, Table, pivot, with_notes


def headlines_of(scores: ScoreTable, rows: Sequence[Row]) -> list[Headline]:
    """Those that any of `rows` has, accuracies first."""
    found = dict.fromkeys(
        headline
        for evaluation in scores.folder.evaluations
        for row in rows
        for headline in evaluation.headlines_of(row.details(evaluation.name))
        if scores.get(row, *headline.column).seeds
    )
    return sorted(found, key=lambda each: each.rank if each.question == ACCURACY else inf)


def headline_columns(scores: ScoreTable, rows: Sequence[Row]) -> Columns:
    return {each.title: each.column for each in headlines_of(scores, rows)}


def main_headlines(scores: ScoreTable, rows: Sequence[Row]) -> list[Headline]:
    """For each question, such as accuracy or shape, the headline that the findings use."""
    best: dict[str, Headline] = {}
    for headline in (each for each in headlines_of(scores, rows) if each.metric != BIAS):
        question = headline.question or headline.phrase
        best[question] = min(best.get(question, headline), headline, key=lambda each: each.rank)
    return sorted(best.values(), key=lambda each: not (each.bias and scores.folder.shape_first))


def longest_budgets(scores: ScoreTable, rows: Sequence[Row], *headlines: Headline) -> list[Row]:
    """Each method's longest budget that has any of these scores, or else its longest."""

    def rank(row: Row) -> tuple[bool, int]:
        return any(scores.get(row, *each.column).seeds for each in headlines), row.epochs

    last = {(row.dataset, row.method): row for row in sorted(rows, key=rank)}
    return [row for row in rows if row is last[row.dataset, row.method]]


def rankings(scores: ScoreTable, rows: Sequence[Row], headline: Headline) -> list[list[Score]]:
    """Best first, for each group of scores that compare. A collapsed run is not ranked, and a shared one only once."""
    by_basis: dict[Any, list[tuple[float, Score]]] = {}
    for score in (scores.get(row, *headline.column) for row in rows):
        if score.estimate and not score.collapsed:
            ranked = by_basis.setdefault(score.basis, [])
            if not any(score.row.is_same_run(other.row, score.evaluation) for _, other in ranked):
                ranked.append((score.estimate.mean, score))
    return [[score for _, score in sorted(ranked, key=lambda each: -each[0])] for ranked in by_basis.values()]


def mean_over_sets(scores: ScoreTable, row: Row) -> Iterator[Score]:
    """Each test set counts alike. There is no mean of what different classifiers answered."""

    def mean(terms: Sequence[Score], metric: str) -> Score:
        seeds = set.intersection(*(set(term.measured) for term in terms))
        return terms[0].derive(
            metric,
            {seed: average([term.measured[seed] for term in terms]) for seed in sorted(seeds)},
            flags=tuple(dict.fromkeys(flag for term in terms for flag in term.flags)),
            choices=" or ".join(dict.fromkeys(term.choices for term in terms)),
            basis=tuple(term.basis for term in terms),
        )

    sets = [scores.get(row, "test", f"top1_{name}") for name in row.details("test").get("sets", ()) if name != HELD_OUT]
    if len(sets) > 1 and len({each.answered_by for each in sets}) == 1:
        unleaked = [each.without_leaks for each in sets]
        has_twin = any(each.unleaked for each in sets) and all(each.unleaked or not each.inflated for each in sets)
        yield replace(mean(sets, MEAN), unleaked=mean(unleaked, UNLEAKED + MEAN) if has_twin else None)


def profile(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    """Accuracy, conflicts, drawings and the rest side by side, since no one number stands for shape."""
    columns = headline_columns(scores, rows)
    return with_notes(scores.folder, item, pivot(scores, without_repeats(rows), columns))


def differences(scores: ScoreTable) -> list[Score]:
    rows = scores.folder.rows_of("tables/differences")
    return scores.subtract(_pairs(scores, rows), [each.column for each in headlines_of(scores, rows)])


def table_of_differences(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    columns = headline_columns(scores, rows)
    lines: list[Line] = [
        {**row.heading, "Against": other.name, **scores.against(row, other, columns)}
        for row, other in _pairs(scores, rows)
    ]
    note = "Differences are in points, paired by image. Only scores on the same images and classes are compared."
    return with_notes(scores.folder, item, lines, note)


def _pairs(scores: ScoreTable, rows: Sequence[Row]) -> list[tuple[Row, Row]]:
    pairs = []
    for own in by_dataset(rows).values():
        for headline in main_headlines(scores, own):
            last = longest_budgets(scores, own, headline)
            leaders = [(each[0].row, each[1].row) for each in rankings(scores, last, headline) if each[1:]]
            pairs += [(first, second) for first, second in leaders if first not in (second.initial, second.floor)]
            pairs += [(row, other) for row in last for other in (row.floor, *row.rivals) if other and other in own]
    pairs += [pair for pair in scores.folder.pairs if pair[::-1] not in pairs and set(pair) <= set(rows)]
    # An untrained or initial model is the same at each of its budgets.
    once = {(row, other if is_trained(other.method) else other.method): (row, other) for row, other in pairs}
    return sorted(once.values(), key=lambda pair: tuple(map(rows.index, pair)))
