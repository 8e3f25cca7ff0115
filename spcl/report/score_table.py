"""The table of scores. Every number that a report shows is in it, and metrics.csv is a copy."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from spcl.evaluations.measures import CHANCE, UNLEAKED
from spcl.report.folder import Folder, Row
from spcl.report.score import Score, stored_scores

NUMBERS = ["value", "low", "high"]
OVER_SEEDS = ["mean", "mean_low", "mean_high", "seed_margin"]
NAMES = ["dataset", "method", "epochs", "seed", "evaluation", "metric"]
COLUMNS = [*NAMES, *NUMBERS, "flag", *OVER_SEEDS, "answered_by"]


class ScoreTable:
    """It starts with the stored scores. `write.score_table` adds those that derive from them."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._scores: dict[tuple[Row, str, str], Score] = {}
        for evaluation in folder.evaluations:
            for row in (row for row in folder.rows.values() if evaluation.name in row.planned):
                self.add(stored_scores(row, evaluation))

    def __iter__(self) -> Iterator[Score]:
        return iter(self._scores.values())

    def add(self, scores: Iterable[Score]) -> None:
        """Each takes the place of any with its name, and brings its twin without leaks and its change."""
        for score in list(scores):
            for each in filter(None, (score, score.unleaked, score.change)):
                self._scores[each.row, each.evaluation, each.metric] = each

    def get(self, row: Row, evaluation: str, metric: str = "top1") -> Score:
        found = self._scores.get((row, evaluation, metric))
        return found or Score(row, evaluation, metric, complete=row.is_complete(evaluation))

    def subtract(self, pairs: Iterable[tuple[Row, Row]], columns: Collection[tuple[str, str]]) -> list[Score]:
        """For each pair and each (evaluation, metric), the first row's score minus the second's."""
        return [self.get(row, *column).minus(self.get(other, *column)) for row, other in pairs for column in columns]

    def against(self, row: Row, other: Row, columns: Mapping[str, tuple[str, str]]) -> dict[str, Score]:
        """The differences from `subtract` that have been added, by their columns' titles."""
        return {title: self._scores[row, of, f"minus_{other.tag}_{metric}"] for title, (of, metric) in columns.items()}

    def changes(self) -> Iterator[Score]:
        """Each score with its change from the initial model's, if one kind of classifier gave both."""
        for score in self:
            if score.row.initial and not score.is_fixed and not score.metric.startswith((UNLEAKED, CHANCE, "change_")):
                before = self.get(score.row.initial, score.evaluation, score.metric)
                if before.answered_by == score.answered_by:
                    yield score.with_change(before)

    @property
    def frame(self) -> pd.DataFrame:
        """A line for each seed of each score."""
        pairs = sorted(((score, seed) for score in self for seed in score.seeds), key=lambda pair: _place(*pair))
        frame = pd.DataFrame([_line(*pair) for pair in pairs], columns=COLUMNS)
        return frame.astype(dict.fromkeys(NUMBERS + OVER_SEEDS, float))

    def records(self) -> list[dict[str, Any]]:
        """The lines of metrics.csv."""
        frame = self.frame.round(6)
        if frame["mean"].isna().all():
            frame = frame.drop(columns=OVER_SEEDS)
        return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _place(score: Score, seed: int) -> tuple[str, str, int, int, str]:
    return score.row.dataset, score.row.method, score.row.epochs, seed, score.evaluation


def _line(score: Score, seed: int) -> dict[str, Any]:
    line: dict[str, Any] = dict(zip(NAMES, (*_place(score, seed), score.metric), strict=True))
    line |= score.row.identity
    line["flag"] = ". ".join(dict.fromkeys(flag.text for flag in score.flags if flag.seed == seed))
    if own := score.seeds[seed]:
        line["value"] = own.value
        line["low"], line["high"] = own.interval or (None, None)
    if (mean := score.estimate) and len(score.seeds) > 1:
        line["mean"], line["seed_margin"] = mean.mean, mean.margin
        line["mean_low"], line["mean_high"] = mean.interval or (None, None)
    return line | {"answered_by": score.answered_by}
