"""Figures that plot numbers."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spcl.config.methods import is_trained
from spcl.evaluations.measures import group
from spcl.files import read_csv
from spcl.outputs.cells import TRAINING
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import Result
from spcl.report.folder import Row, by_dataset, file_beside
from spcl.report.plotting import add_legend, error_bars, line_of, panels
from spcl.report.score_table import ScoreTable

TRAINING_PANELS = {
    "info_nce": "InfoNCE",
    "own_loss": "Loss (each method's own)",
    "training_top1": "Top-1 on the training views (%)",
    "proto_nce": "Prototype loss",
    "clustered_cosine": "Mean cosine of clustered embeddings",
    "images_per_second": "Images a second",
}


def compute_seconds(result: Result) -> float:
    """The time to train, cluster and make silhouettes, as if the cell had shared no work with others."""
    jobs = result["provenance"]["jobs"]
    silhouettes = sum(job["seconds"] for job in jobs if job["stage"] == "extract_silhouettes")
    return result["details"]["training_seconds"] + silhouettes


def by_epochs(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    figure = _accuracy(scores, rows, "Pretraining epochs", lambda row: row.epochs)
    for axes in figure.axes:
        axes.set_xticks(sorted({row.epochs for row in rows}))
    return figure


def by_time(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    def minutes(row: Row) -> float:
        return fmean(map(compute_seconds, row.finished("linear"))) / 60

    figure = _accuracy(scores, rows, "Minutes of compute", minutes)
    for axes in figure.axes:
        axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
        axes.locator_params("x", nbins=5)
    return figure


def _accuracy(scores: ScoreTable, rows: Sequence[Row], label: str, place: Callable[[Row], float]) -> Figure:
    datasets = by_dataset(rows)
    height = 2.7 + 0.1 * len({row.method for row in rows})  # the legend takes the rest
    figure, grid = panels(1, len(datasets), height=height)
    for axes, (dataset, own) in zip(grid[0], datasets.items(), strict=True):
        axes.set(title=dataset, xlabel=label, ylabel="Linear top-1 (%)")
        estimates = {row: found for row in own if (found := scores.get(row, "linear").estimate)}
        for method, budgets in group((row.method, row) for row in estimates).items():
            means = [estimates[row].mean for row in budgets]
            if is_trained(method):
                bars = np.hstack([error_bars(estimates[row]) for row in budgets])
                axes.errorbar(list(map(place, budgets)), means, bars, ms=4, elinewidth=0.8, **line_of(budgets[0]))
            else:
                axes.axhline(means[-1], **line_of(budgets[0]) | {"marker": ""})
    add_legend(figure, "Bars are 95% intervals over test images")
    return figure


def training(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    datasets = by_dataset(rows)
    log = _read_logs(rows, TRAINING, "loss", "step_losses", "info_nce_chance", *TRAINING_PANELS)
    log["own_loss"] = log["loss"].where(log["info_nce"].isna())
    titles = {column: title for column, title in TRAINING_PANELS.items() if log.empty or log[column].notna().any()}
    figure, grid = panels(len(datasets), len(titles), width=2.8, height=2.5 + 0.04 * len(rows))
    for row_of_axes, dataset in zip(grid, datasets, strict=True):
        own = log[log["dataset"] == dataset]
        for axes, (column, title) in zip(row_of_axes, titles.items(), strict=True):
            _plot_means(axes, _by_step(own) if column == "own_loss" else own, column)
            axes.set(title=title, xlabel=f"Epoch on {dataset}")
            for chance in own.dropna(subset=column)["info_nce_chance"].unique() if column == "info_nce" else ():
                axes.axhline(float(chance), color="#aaaaaa", linewidth=0.8, label="Chance")
    add_legend(figure)
    return figure


def _by_step(log: pd.DataFrame) -> pd.DataFrame:
    """An epoch that has the losses of evenly spaced steps gives way to those."""
    lines = []
    for line in log.dropna(subset="own_loss").to_dict("records"):
        losses = str(line["step_losses"] if pd.notna(line["step_losses"]) else line["own_loss"]).split()
        for place, loss in enumerate(losses, 1):
            lines.append((line["row"], int(line["epoch"]) - 1 + place / len(losses), loss))
    return pd.DataFrame(lines, columns=["row", "epoch", "own_loss"])


def ami(scores: ScoreTable, item: ReportItem, rows: Sequence[Row], only: str | None = None) -> Figure:
    """A row of panels per data set and kind of image clustered, whose AMIs do not compare. A column per K."""
    log = _read_logs(rows, "ami", "clustered", "clusters", "ami")
    log["clustered"] = np.where(log["clustered"] == "photographs", "photographs", "silhouettes")
    groups = (log[log["clustered"] == only] if only else log).groupby(["dataset", "clustered"], sort=False)
    counts = {name: scores.folder.datasets[name]["recipe"]["clusters"] for name in by_dataset(rows)}
    figure, grid = panels(max(1, len(groups)), max(map(len, counts.values())))
    for row_of_axes, ((dataset, clustered), own) in zip(grid, groups, strict=False):
        for axes, count in zip(row_of_axes, counts[dataset], strict=False):
            axes.set(title=f"{dataset}, {clustered}, K = {count}", xlabel="Epoch", ylabel="AMI")
            _plot_means(axes, own[own["clusters"] == str(count)], "ami")
    add_legend(figure)
    return figure


photograph_ami = partial(ami, only="photographs")
silhouette_ami = partial(ami, only="silhouettes")


def stability(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    datasets = by_dataset(rows)
    figure, grid = panels(1, len(datasets))
    for axes, (dataset, own) in zip(grid[0], datasets.items(), strict=True):
        results = ((row, result["details"]) for row in own for result in row.finished("prototypes"))
        lines = [(row, *pair) for row, details in results for pair in details["stabilities"]]
        _plot_means(axes, pd.DataFrame(lines, columns=["row", "epoch", "index"]), "index")
        axes.set(title=dataset, xlabel="Epoch", ylabel="Adjusted Rand index", ylim=(-0.05, 1))
    add_legend(figure)
    return figure


def _read_logs(rows: Sequence[Row], name: str, *columns: str) -> pd.DataFrame:
    """A line for each epoch of each seed, as text."""
    lines = [
        {"dataset": row.dataset, "row": row, **line}
        for row in rows
        for result in row.finished(name)
        for line in read_csv(file_beside(result, ".csv"))
    ]
    return pd.DataFrame(lines, columns=["dataset", "row", "epoch", *columns]).replace("", None)


def _plot_means(axes: Axes, log: pd.DataFrame, column: str) -> None:
    """A line for each row, of each epoch's mean over seeds."""
    for row, own in log.dropna(subset=column).astype({"epoch": float, column: float}).groupby("row", sort=False):
        means = own.groupby("epoch")[column].mean()
        axes.plot(means, ms=3, markevery=1 + len(means) // 20, linewidth=1.2, **line_of(row))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
