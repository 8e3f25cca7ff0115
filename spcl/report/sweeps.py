"""A table and a figure for each swept key, and the command for the best values."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from spcl.config.groups import MACHINE_KEYS
from spcl.config.keys import own_keys
from spcl.config.methods import is_trained
from spcl.config.sweeps import PREFIX, base_of, values_of, with_values, without_sweeps
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.headlines import LINEAR, Headline, deciding, longest, rankings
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
    rows = list(dict.fromkeys(cell[:3] for cell in results.cells))
    swept = [row for row in rows if values_of(row[1]) and is_trained(row[1])]
    if not isinstance(results, StudyResults):
        return
    for dataset in dict.fromkeys(row[0] for row in swept):
        own = [row for row in swept if row[0] == dataset]
        if not deciding(results, own):
            continue
        if not results.datasets[dataset]["recipe"]["tuning"]:
            yield Advice("The best of several values scores too well on the images that chose it. Set tuning=true.")
        elif best := _best_of_each(results, own):
            where = f" on {dataset}" * (len(results.datasets) > 1)
            chosen = f"The best values{where} are {', '.join(best.values())}."
            yield Advice(f"{chosen} To score them on the validation images, run:", _command(results, dataset, best))


def _best_of_each(results: Results, rows: Sequence[Row]) -> dict[str, str]:
    """By method, its swept name that scores highest. A method with scores still to come has none."""
    headline = _headline(results, rows)
    best: dict[str, str] = {}
    for method in dict.fromkeys(base_of(row[1]) for row in rows):
        own = longest(results, [row for row in rows if base_of(row[1]) == method], headline)
        own = [row for row in own if row[2] == max(each[2] for each in own)]
        ranked = rankings(results, own, headline)
        if ranked and all(results.is_complete(row, headline.evaluation) for row in own):
            best[method] = ranked[0][0][1]
    return best


def _command(study: StudyResults, dataset: str, best: dict[str, str]) -> str:
    keys = {key: value for key, value in without_sweeps(study.saved["keys"]).items() if key not in MACHINE_KEYS}
    keys |= study.datasets[dataset]["location"] | {"tuning": "false", "study": f"{study.folder.name}-best"}
    methods = dict.fromkeys(base_of(cell.method) for cell in study.cells if cell.dataset == dataset)
    if len(study.datasets) > 1 and "images" not in study.datasets[dataset]["location"]:
        keys = {key: value for key, value in keys.items() if key not in ("images", "masks")} | {"datasets": dataset}
    if len(methods) == 1:
        chosen = {"methods": list(methods), **own_keys(*best.values())}
    else:
        chosen = {"methods": [best.get(method, method) for method in methods]}
    return shlex.join(["spcl", "run", *typed_keys(keys | chosen)])


def _headline(results: Results, rows: Sequence[Row]) -> Headline:
    return next(iter(deciding(results, rows)), LINEAR)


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
