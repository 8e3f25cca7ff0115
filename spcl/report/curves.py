"""Figures that plot numbers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spcl.config.methods import is_trained
from spcl.outputs.cells import TRAINING
from spcl.outputs.report_items import ReportItem, Row
from spcl.outputs.results import Result
from spcl.report.plotting import add_legend, error_bars, lines_of, marker_of, panels
from spcl.report.results import Results

TRAINING_PANELS = {
    "info_nce": "InfoNCE",
    "own_loss": "Loss, which differs in kind",
    "proto_nce": "Prototype loss",
    "clustered_cosine": "Mean cosine of clustered embeddings",
    "images_per_second": "Images a second",
}


def compute_seconds(result: Result) -> float:
    """The time to train, cluster and make silhouettes, as if the cell had shared no work with others."""
    jobs = result["provenance"]["jobs"]
    silhouettes = sum(job["seconds"] for job in jobs if job["stage"] == "extract_silhouettes")
    return result["details"]["training_seconds"] + silhouettes


def by_epochs(study: Results, item: ReportItem) -> Figure:
    figure = _accuracy(study, item, "Pretraining epochs", lambda row: row[2])
    for axes in figure.axes:
        axes.set_xticks(sorted({row[2] for row in item.rows}))
    return figure


def by_time(study: Results, item: ReportItem) -> Figure:
    def minutes(row: Row) -> float:
        return fmean(map(compute_seconds, study.finished(row, "linear").values())) / 60

    figure = _accuracy(study, item, "Minutes of compute", minutes)
    for axes in figure.axes:
        axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    return figure


def _accuracy(study: Results, item: ReportItem, label: str, place: Callable[[Row], float]) -> Figure:
    datasets = _datasets(item)
    lines = _lines(item)
    figure, grid = panels(1, len(datasets), height=2.7 + 0.1 * len(lines))  # the legend takes the rest
    for axes, dataset in zip(grid[0], datasets, strict=True):
        axes.set(title=dataset, xlabel=label, ylabel="Linear top-1 (%)")
        for method in dict.fromkeys(row[1] for row in item.rows):
            rows = [row for row in item.rows if row[:2] == (dataset, method)]
            points = {row: found for row in rows if (found := study.mean(row, "linear"))}
            means = [found.mean for found in points.values()]
            if points and not is_trained(method):
                axes.axhline(means[-1], **lines[method])
            elif points:
                margins = np.hstack([error_bars(found) for found in points.values()])
                style = {"marker": marker_of(method), "ms": 4, "elinewidth": 0.8, **lines[method]}
                axes.errorbar(list(map(place, points)), means, margins, **style)
    add_legend(figure, "Bars are 95% intervals over test images")
    return figure


def training(study: Results, item: ReportItem) -> Figure:
    datasets = _datasets(item)
    logs = {row: _csv_lines(study, row, TRAINING) for row in item.rows}
    for line in (line for epochs in logs.values() for line in epochs if not line.get("info_nce")):
        line["own_loss"] = line["loss"]
    filled = {column for epochs in logs.values() for line in epochs for column, value in line.items() if value}
    titles = {column: title for column, title in TRAINING_PANELS.items() if column in filled or not filled}
    figure, grid = panels(len(datasets), len(titles), width=2.8, height=2.5 + 0.04 * len(logs))
    styles = _lines(item)
    for row, epochs in logs.items():
        for axes, (column, title) in zip(grid[datasets.index(row[0])], titles.items(), strict=True):
            _plot_means(axes, epochs, column, styles[row[1]])
            axes.set(title=title, xlabel=f"Epoch on {row[0]}")
            if epochs and column == "info_nce" and epochs[0].get(column):
                axes.axhline(float(epochs[0]["info_nce_chance"]), color="#aaaaaa", linewidth=0.8, label="Chance")
    add_legend(figure)
    return figure


def ami(study: Results, item: ReportItem, only: str | None = None) -> Figure:
    """A row of panels per data set and kind of image clustered, whose AMIs do not compare. A column per K."""
    lines: dict[tuple[str, str], dict[str, list[dict[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for row in item.rows:
        for line in _csv_lines(study, row, "ami"):
            clustered = "photographs" if line["clustered"] == "photographs" else "silhouettes"
            if only in (None, clustered):
                lines[row[0], clustered][row[1]].append(line)
    counts = {name: study.datasets[name]["recipe"]["clusters"] for name in _datasets(item)}
    figure, grid = panels(max(1, len(lines)), max(map(len, counts.values())))
    styles = _lines(item)
    for axes_row, ((dataset, clustered), methods) in zip(grid, lines.items(), strict=False):
        for axes, count in zip(axes_row, counts[dataset], strict=False):
            axes.set(title=f"{dataset}, {clustered}, K = {count}", xlabel="Epoch", ylabel="AMI")
            for method, found in methods.items():
                _plot_means(axes, [line for line in found if int(line["clusters"]) == count], "ami", styles[method])
    add_legend(figure)
    return figure


photograph_ami = partial(ami, only="photographs")
silhouette_ami = partial(ami, only="silhouettes")


def stability(study: Results, item: ReportItem) -> Figure:
    datasets = _datasets(item)
    figure, grid = panels(1, len(datasets))
    styles = _lines(item)
    for row in item.rows:
        axes = grid[0, datasets.index(row[0])]
        results = study.finished(row, "prototypes").values()
        pairs = [pair for result in results for pair in result["details"]["stabilities"]]
        _plot_means(
            axes, [{"epoch": str(epoch), "index": str(index)} for epoch, index in pairs], "index", styles[row[1]]
        )
        axes.set(title=row[0], xlabel="Epoch", ylabel="Adjusted Rand index", ylim=(-0.05, 1))
    add_legend(figure)
    return figure


def _plot_means(axes: Axes, lines: Iterable[dict[str, str]], column: str, style: dict[str, Any]) -> None:
    """Each epoch's mean over seeds."""
    values = defaultdict(list)
    for line in lines:
        if line.get(column):
            values[int(line["epoch"])].append(float(line[column]))
    if values:
        marker = "." if len(values) <= 20 else ""
        means = list(map(fmean, values.values()))
        axes.plot(list(values), means, marker=marker, ms=4, linewidth=1.2, **style)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def _lines(item: ReportItem) -> dict[str, dict[str, Any]]:
    return lines_of(row[1] for row in item.rows)


def _csv_lines(study: Results, row: Row, name: str) -> list[dict[str, str]]:
    return [line for cell in study.finished(row, name) for line in study.rows(cell, name)]


def _datasets(item: ReportItem) -> list[str]:
    return list(dict.fromkeys(row[0] for row in item.rows))
