"""A table and a figure for each swept key, and the command for the best values."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from spcl.config.groups import MACHINE_KEYS
from spcl.config.keys import own_keys
from spcl.config.methods import is_trained
from spcl.config.sweeps import PREFIX, base_of, values_of, with_values, without_sweeps
from spcl.datasets.test_sets import HELD_OUT
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.headlines import LINEAR, Headline, deciding, measured, rankings
from spcl.report.plotting import MARKS, PALETTE, add_legend, error_bars, panels
from spcl.report.results import Results, StudyResults, typed_keys
from spcl.report.table import Line, Table, Value, with_notes

Series = dict[Row, dict[str, Row]]  # for each row less the swept key, the rows by their values of it


class Advice(NamedTuple):
    sentence: str
    command: str = ""


def sweep_table(results: Results, item: ReportItem) -> Table:
    key, values, series = _arrange(item)
    headline = _headline(results, item.rows)
    lines: list[Line] = [
        [
            *results.heading(rest),
            *(headline.of(results, rows[each]) if each in rows else Value(None) for each in values),
        ]
        for rest, rows in series.items()
    ]
    columns = [*results.row_columns, *(f"{key}={value}" for value in values)]
    return with_notes(results, item, columns, lines, f"Each number is the {headline.phrase}.")


def sweep_figure(results: Results, item: ReportItem) -> Figure:
    """Values are evenly spaced, since they may be words or powers of ten."""
    key, values, series = _arrange(item)
    headline, datasets = _headline(results, item.rows), list(dict.fromkeys(row[0] for row in item.rows))
    figure, grid = panels(1, len(datasets), height=3 + 0.1 * len(series))
    for axes, dataset in zip(grid[0], datasets, strict=True):
        axes.set(title=dataset, xlabel=key, ylabel=f"{headline.title} (%)", xlim=(-0.5, len(values) - 0.5))
        axes.set_xticks(range(len(values)), values)
        own = {rest: rows for rest, rows in series.items() if rest[0] == dataset}
        for place, (rest, rows) in enumerate(own.items()):
            found = {each: headline.of(results, rows[each]).estimate for each in values if each in rows}
            if points := {values.index(value): each for value, each in found.items() if each}:
                aside = 0.2 * (place - (len(own) - 1) / 2) / len(own)
                style = {"color": PALETTE[place % len(PALETTE)], "marker": MARKS[place % len(MARKS)], "ms": 4}
                means, bars = [each.mean for each in points.values()], np.hstack(list(map(error_bars, points.values())))
                label = results.label(rest).replace("\n", ", ")
                axes.errorbar(np.array(list(points)) + aside, means, bars, elinewidth=0.8, label=label, **style)
    add_legend(figure, "Bars are 95% intervals over test images")
    return figure


def advice(results: Results) -> Iterator[Advice]:
    """What to do after a sweep."""
    if not isinstance(results, StudyResults):
        return
    for dataset in results.datasets:
        rivals: dict[tuple[str, int], list[Row]] = defaultdict(list)
        for row in dict.fromkeys(cell[:3] for cell in results.cells if cell.dataset == dataset):
            rivals[base_of(row[1]), row[2]] += [row] if is_trained(row[1]) else []
        by_budget = sorted(rivals.items(), key=lambda each: each[0][1])
        swept = {method: rows for (method, _), rows in by_budget if rows[1:]}  # each at its longest budget
        headline = _tuned_by(results, [row for rows in swept.values() for row in rows])
        if headline and not results.datasets[dataset]["recipe"]["tuning"]:
            yield Advice("The best of several values scores too well on the images that chose it. Set tuning=true.")
        elif headline and (best := _best_of_each(results, swept, headline)):
            where = f" on {dataset}" * (len(results.datasets) > 1)
            chosen = f"By {headline.phrase}{where}, the best values are {', '.join(row[1] for row in best.values())}."
            yield Advice(f"{chosen} To score them on the validation images, run:", _command(results, dataset, best))


def _best_of_each(results: Results, swept: Mapping[str, list[Row]], headline: Headline) -> dict[str, Row]:
    """A method with scores still to come has none."""
    finished = {
        name: rows for name, rows in swept.items() if all(results.is_complete(r, headline.evaluation) for r in rows)
    }
    ranked = {name: rankings(results, rows, headline) for name, rows in finished.items()}
    return {name: found[0][0] for name, found in ranked.items() if found}


def _command(study: StudyResults, dataset: str, best: Mapping[str, Row]) -> str:
    keys = {key: value for key, value in without_sweeps(study.saved["keys"]).items() if key not in MACHINE_KEYS}
    keys |= study.datasets[dataset]["location"] | {"tuning": "false", "study": f"{study.folder.name}-best"}
    if len(study.datasets) > 1 and "images" not in study.datasets[dataset]["location"]:
        keys = {key: value for key, value in keys.items() if key not in ("images", "masks")} | {"datasets": dataset}
    rows = [cell[:3] for cell in study.cells if cell.dataset == dataset and is_trained(cell.method)]
    rows = [best.get(base_of(row[1]), row) for row in rows]
    methods = list(dict.fromkeys(row[1] for row in (*filter(None, map(study.floor_of, rows)), *rows)))
    if len(trained := set(filter(is_trained, methods))) == 1:
        keys |= own_keys(*trained)
        methods = list(map(base_of, methods))
    return shlex.join(["spcl", "run", *typed_keys(keys | {"methods": methods})])


def _tuned_by(results: Results, rows: Sequence[Row]) -> Headline | None:
    """The main score of the held-out images. A test set or the benchmark must have no say in a choice."""
    for headline in measured(results, rows):
        if headline.evaluation not in ("ood", "test") or headline.metric == f"top1_{HELD_OUT}":
            return headline
    return None


def _headline(results: Results, rows: Sequence[Row]) -> Headline:
    return _tuned_by(results, rows) or next(iter(deciding(results, rows)), LINEAR)


def _arrange(item: ReportItem) -> tuple[str, list[str], Series]:
    """The key, its values in order, and the rows."""
    key = item.name.partition(f"/{PREFIX}")[2]
    series: Series = defaultdict(dict)
    for dataset, method, epochs in item.rows:
        others = values_of(method)
        value = others.pop(key)
        series[dataset, with_values(method, others), epochs][value] = dataset, method, epochs
    values = list(dict.fromkeys(value for rows in series.values() for value in rows))
    try:
        return key, sorted(values, key=float), series
    except ValueError:
        return key, values, series
