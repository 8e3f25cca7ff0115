"""Figures of what a classifier relies on."""

from dataclasses import replace
from math import ceil

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from spcl.config.evaluations import CONFLICT, CUES
from spcl.files import read_csv
from spcl.outputs.report_items import ReportItem
from spcl.paths import RESOURCES
from spcl.report.ood_tables import clean_scores
from spcl.report.plotting import MARKS, PALETTE, PEOPLE, error_bars, mark_gap, panels, shorten
from spcl.report.results import Results
from spcl.report.shape_tables import CONFLICT_METRICS, ranked_by_shape
from spcl.report.table import value_of

KEEPS_SHAPE, DESTROYS_SHAPE, OTHER = "#d55e00", "#0072b2", "#9aa2aa"
BARS = {
    **{f"top1_{cue}": (title, OTHER) for cue, title in CUES.items() if cue != CONFLICT},
    **{f"top1_{cue}": (CUES[cue], KEEPS_SHAPE) for cue in ("smoothed", "edges", "silhouette")},
    "top1_shuffled": (CUES["shuffled"], DESTROYS_SHAPE),
    "conflict_by_shape": ("Conflict: shape's class", KEEPS_SHAPE),
    "conflict_by_texture": ("Conflict: texture's class", DESTROYS_SHAPE),
}
MEANINGS = {KEEPS_SHAPE: "Shape kept, texture lost", DESTROYS_SHAPE: "Texture kept, shape lost", OTHER: "Other changes"}
MOST_COLUMNS = 3


def cue_profiles(results: Results, item: ReportItem) -> Figure:
    """A panel for each model, on one scale."""
    columns = min(MOST_COLUMNS, len(item.rows))
    figure, grid = panels(ceil(len(item.rows) / columns), columns, width=3.9, height=2.9)
    for axes in grid.flat[len(item.rows) :]:
        axes.remove()
    for axes, row in zip(grid.flat, ranked_by_shape(results, item, "cues").rows, strict=False):
        bias = value_of(results, row, "cues", "shape_bias")
        axes.set_title(f"{shorten(results.label(row).replace(chr(10), ', '), 42)}\nshape bias {bias.headline}")
        if not (details := results.details(row, "cues")):
            mark_gap(axes)
            continue
        for height, (metric, (_, colour)) in enumerate(BARS.items()):
            if found := results.mean(row, "cues", metric):
                bars = error_bars(found)
                axes.barh(height, found.mean, 0.7, xerr=bars, color=colour, zorder=2, error_kw={"lw": 0.8})
                axes.text(found.mean + bars[1][0] + 1.5, height, f"{found.mean:.0f}", va="center")
        axes.axvline(details["chance"], color="black", linewidth=0.8, linestyle=":", zorder=3)
        axes.set_yticks(range(len(BARS)), [title for title, _ in BARS.values()])
        axes.set(
            xlim=(0, 112), xticks=range(0, 101, 25), ylim=(len(BARS) - 0.4, -0.6), xlabel="Images given that class (%)"
        )
        axes.grid(axis="y", visible=False)
    keys = [Patch(color=colour, label=meaning) for colour, meaning in MEANINGS.items()]
    chance = Line2D([], [], color="black", linewidth=0.8, linestyle=":", label="Chance")
    figure.legend(handles=[*keys, chance], loc="outside lower center", ncols=2 * min(2, columns))
    return figure


def shape_bias(results: Results, item: ReportItem) -> Figure:
    """The shape bias overall, and for each category in order of people's bias."""
    people = {row["metric"]: float(row["value"]) for row in read_csv(RESOURCES / "people_shape_bias.csv")}
    metrics = sorted(people, key=lambda metric: (metric != "shape_bias", -people[metric]))
    figure, ((axes,),) = panels(1, 1, width=7, height=4.6 + 0.36 * len(item.rows))
    heights = np.arange(len(metrics), dtype=float)
    axes.plot([people[metric] for metric in metrics], heights, "D", color=PEOPLE, ms=5, label="People")
    for place, row in enumerate(ranked_by_shape(results, item, "ood").rows):
        found = [results.mean(row, "ood", metric) for metric in metrics]
        means = [each.mean if each else np.nan for each in found]
        name = shorten(results.label(row).replace("\n", ", "), 60)
        conflicts = results.details(row, "ood").get("conflicts", 0)
        clean = clean_scores(results, replace(item, rows=[row])).values()
        shape, texture, chance, bias = (
            value_of(results, row, "ood", each).headline for each in CONFLICT_METRICS.values()
        )
        label = f"{name}: bias {bias}\nof {conflicts:,} images, {shape}% by shape and {texture}% by texture"
        label += f"; chance {chance}%"
        label += "".join(f"; clean top-1 {value_of(results, row, *each).headline}" for each in clean)
        shift = 0.5 * ((place + 0.5) / len(item.rows) - 0.5)
        look = {"marker": MARKS[place % len(MARKS)], "color": PALETTE[place % len(PALETTE)], "ms": 5}
        axes.plot(means, heights + shift, linestyle="", label=label, **look)
    axes.axhline(0.5, color="#9aa2aa", linewidth=0.8)
    axes.set_yticks(heights, [metric.removeprefix("shape_bias").removeprefix("_") or "All" for metric in metrics])
    axes.set(xlim=(-3, 103), ylim=(len(metrics) - 0.4, -0.6), xlabel="← texture      Shape bias (%)      shape →")
    figure.legend(loc="outside lower center", frameon=False, fontsize=8)
    return figure
