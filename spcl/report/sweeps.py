"""A table and a figure for each swept key, and the command for the best values."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from spcl.config.groups import MACHINE_KEYS
from spcl.config.keys import own_keys
from spcl.config.methods import is_trained
from spcl.config.sweeps import PREFIX, base_of, values_of, with_values, without_sweeps
from spcl.evaluations.measures import group
from spcl.evaluations.shown import Headline
from spcl.outputs.report_items import ReportItem, RowKey
from spcl.report.folder import Folder, Row, by_dataset
from spcl.report.headlines import headlines_of, main_headlines, rankings
from spcl.report.plotting import add_legend, error_bars, look_of, panels
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.study import as_arguments, describe_row
from spcl.report.table import Line, Table, with_notes

UNSCORED = Headline("Score", "main score", "top1")  # before any result is there


class Advice(NamedTuple):
    sentence: str
    command: str = ""


class Sweep(NamedTuple):
    key: str
    values: list[str]
    headline: Headline
    series: dict[Row, list[Score]]  # for each row less the swept key, its score at each value


def _arrange(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Sweep:
    key = item.name.partition(f"/{PREFIX}")[2]
    headline = _tuned_by(scores, rows) or next(iter(main_headlines(scores, rows)), UNSCORED)
    found: dict[RowKey, dict[str, Score]] = defaultdict(dict)
    for row in rows:
        others = values_of(row.method)
        value = others.pop(key)
        found[row.dataset, with_values(row.method, others), row.epochs][value] = scores.get(row, *headline.column)
    values = list(dict.fromkeys(value for own in found.values() for value in own))
    with suppress(ValueError):  # words keep their order
        values = sorted(values, key=float)
    series = {}
    for rest, own in found.items():
        row = describe_row(rest, {}, scores.folder.saved)
        series[row] = [own.get(value) or Score(row, *headline.column) for value in values]
    return Sweep(key, values, headline, series)


def sweep_table(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    key, values, headline, series = _arrange(scores, item, rows)
    titles = [f"{key}={value}" for value in values]
    lines: list[Line] = [{**row.heading, **dict(zip(titles, own, strict=True))} for row, own in series.items()]
    return with_notes(scores.folder, item, lines, f"Each number is the {headline.phrase}.")


def sweep_figure(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """Values are evenly spaced, since they may be words or powers of ten."""
    key, values, headline, series = _arrange(scores, item, rows)
    datasets = by_dataset(series)
    figure, grid = panels(1, len(datasets), height=3 + 0.1 * len(series))
    for axes, (dataset, own) in zip(grid[0], datasets.items(), strict=True):
        axes.set(title=dataset, xlabel=key, ylabel=f"{headline.title} (%)", xlim=(-0.5, len(values) - 0.5))
        axes.set_xticks(range(len(values)), values)
        firsts = [next(score.row for score in series[row] if score.row.planned) for row in own]
        for place, row in enumerate(own):
            aside = 0.2 * (place - (len(own) - 1) / 2) / len(own)
            if points := {x + aside: score.estimate for x, score in enumerate(series[row]) if score.estimate}:
                means, bars = [each.mean for each in points.values()], np.hstack(list(map(error_bars, points.values())))
                look = look_of(firsts[place], firsts)
                axes.errorbar(list(points), means, bars, elinewidth=0.8, ms=4, label=row.long_title, **look)
    add_legend(figure, "Bars are 95% intervals over test images")
    return figure


def advice(scores: ScoreTable) -> list[Advice]:
    """What to do after a sweep."""
    folder, found = scores.folder, []
    for dataset, rows in by_dataset(row for row in folder.planned_rows if is_trained(row.method)).items():
        rivals = group(((base_of(row.method), row.epochs), row) for row in sorted(rows, key=lambda row: row.epochs))
        swept = {method: own for (method, _), own in rivals.items() if own[1:]}  # each at its longest budget
        headline = _tuned_by(scores, [row for own in swept.values() for row in own])
        if headline and not folder.datasets[dataset]["recipe"]["tuning"]:
            found.append(
                Advice("The best of several values scores too well on the images that chose it. Set tuning=true.")
            )
        elif headline and (best := _best_of_each(scores, swept, headline)):
            where = f" on {dataset}" if len(folder.datasets) > 1 else ""
            chosen = (
                f"By {headline.phrase}{where}, the best values are {', '.join(row.method for row in best.values())}."
            )
            command = _command(folder, dataset, [best.get(base_of(row.method), row) for row in rows])
            found.append(Advice(f"{chosen} To score them on the validation images, run:", command))
    return list(dict.fromkeys(found))


def _best_of_each(scores: ScoreTable, swept: Mapping[str, list[Row]], headline: Headline) -> dict[str, Row]:
    """A method with scores still to come has none."""
    finished = {name: own for name, own in swept.items() if all(row.is_complete(headline.evaluation) for row in own)}
    ranked = {name: rankings(scores, own, headline) for name, own in finished.items()}
    return {name: found[0][0].row for name, found in ranked.items() if found}


def _command(study: Folder, dataset: str, rows: Sequence[Row]) -> str:
    location = study.datasets[dataset]["location"]
    keys = {key: value for key, value in without_sweeps(study.saved["keys"]).items() if key not in MACHINE_KEYS}
    keys |= location | {"tuning": "false", "study": f"{study.path.name}-best"}
    if len(study.datasets) > 1 and "images" not in location:
        keys = {key: value for key, value in keys.items() if key not in ("images", "masks")} | {"datasets": dataset}
    methods = list(dict.fromkeys(row.method for row in (*(row.floor for row in rows), *rows) if row))
    if len(trained := set(filter(is_trained, methods))) == 1:
        keys |= own_keys(*trained)
        methods = list(map(base_of, methods))
    return shlex.join(["spcl", "run", *as_arguments(keys | {"methods": methods})])


def _tuned_by(scores: ScoreTable, rows: Sequence[Row]) -> Headline | None:
    """The main score of the held-out images. A test set or the benchmark must have no say in a choice."""
    return next((headline for headline in headlines_of(scores, rows) if not headline.is_outside), None)
