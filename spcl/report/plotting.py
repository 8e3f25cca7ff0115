"""What all figures share. A model keeps its colour and marker throughout. The palette suits colour-blind readers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spcl.config.methods import is_trained
from spcl.report.estimates import Estimate
from spcl.report.folder import Row

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "savefig.dpi": 150,
    "text.parse_math": False,  # a class may be named $5
}
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#332288", "#56b4e9", "#8c6d31", "#d55e00", "#444444")
MARKS = "osv^P*X<>h"  # to go with the palette
FILLS = ("full", "none", "left", "right", "bottom", "top")
GREY = "#777777"
LEAST_INCHES = 4  # a figure of this width fits a phone
DASHES = ("-", "--", "-.")  # for each round of the palette


def look_of(row: Row, among: Sequence[Row] = ()) -> dict[str, Any]:
    """An untrained or initial model is grey. Rows of one method `among` others differ in their markers' fill."""
    same = [other for other in among if other.method == row.method] or [row]
    colour = PALETTE[row.place % len(PALETTE)] if is_trained(row.method) else GREY
    return {"color": colour, "marker": MARKS[row.place % len(MARKS)], "fillstyle": FILLS[same.index(row) % len(FILLS)]}


def line_of(row: Row) -> dict[str, Any]:
    dashes = DASHES[row.place // len(PALETTE) % len(DASHES)] if is_trained(row.method) else ":"
    return look_of(row) | {"linestyle": dashes, "label": row.title}


def shorten(text: str, most: int) -> str:
    """Shorten each line to `most` characters by cutting its middle, as long names tend to differ at their ends."""
    keep = (most - 1) // 2
    return "\n".join(line if len(line) <= most else f"{line[:keep]}…{line[-keep:]}" for line in text.split("\n"))


def error_bars(found: Estimate) -> list[list[float]]:
    """The interval over test images, as matplotlib takes it."""
    low, high = found.interval or (found.mean, found.mean)
    return [[max(0, found.mean - low)], [max(0, high - found.mean)]]


def panels(rows: int, columns: int, width: float = 3.4, height: float = 2.7) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(width * columns, LEAST_INCHES), height * rows + 0.6), layout="constrained")
    return figure, np.asarray(figure.subplots(rows, columns, squeeze=False))


def add_legend(figure: Figure, title: str | None = None) -> None:
    """One legend under all panels. A panel with nothing to show says so."""
    lines: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        lines |= dict(zip(labels, handles, strict=True))
        if not axes.has_data():
            mark_gap(axes)
    if lines:
        columns = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, lines)))))
        figure.legend(
            list(lines.values()), list(lines), loc="outside lower left", ncols=columns, title=title, title_fontsize=8
        )


def draw_reference(axes: Axes, height: float, name: str, colour: str = GREY) -> None:
    """A line and not a point, since its accuracy is not on this figure's images."""
    axes.axhline(height, color=colour, linewidth=0.7, linestyle="--")
    axes.text(0.01, height, name, transform=axes.get_yaxis_transform(), va="bottom", fontsize=8, color=colour)


def mark_gap(axes: Axes) -> None:
    axes.text(0.5, 0.5, "no score", ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
