"""The figures of `cues`."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from spcl.datasets.categories import readable
from spcl.evaluations.cues import CONFLICT, CUES
from spcl.outputs.report_items import ReportItem
from spcl.report.folder import Row
from spcl.report.pictures import Arrays, of_samples
from spcl.report.plotting import error_bars, mark_gap, panels, shorten
from spcl.report.score_table import ScoreTable
from spcl.report.strips import Strip
from spcl.report.table import ranked_by_shape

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


def profiles(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """A panel for each model, on one scale."""
    columns = min(MOST_COLUMNS, len(rows))
    figure, grid = panels(ceil(len(rows) / columns), columns, width=3.9, height=2.9)
    for axes in grid.flat[len(rows) :]:
        axes.remove()
    for axes, row in zip(grid.flat, ranked_by_shape(scores, rows, "cues"), strict=False):
        bias = scores.get(row, "cues", "shape_bias")
        axes.set_title(f"{shorten(row.long_title, 42)}\nshape bias {bias.short_text}")
        if not (details := row.details("cues")):
            mark_gap(axes)
            continue
        for height, (metric, (_, colour)) in enumerate(BARS.items()):
            if found := scores.get(row, "cues", metric).estimate:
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
    figure.legend(handles=[*keys, chance], loc="outside lower left", ncols=2 * min(2, columns))
    return figure


@of_samples
def samples(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    for images, (shape, texture) in zip(arrays["images"], details["shown"], strict=True):
        titles = {cue: title.replace(" ", "\n") for cue, title in CUES.items()}
        titles[CONFLICT] = f"Conflict, with\n{readable(texture)}"
        yield Strip(readable(shape), list(images), list(titles.values()))
