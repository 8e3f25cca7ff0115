"""What all figures share. A method keeps its colour throughout, and the palette suits colour-blind readers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spcl.config.methods import canonical, family, is_trained
from spcl.config.sweeps import values_of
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
COLOURS = {
    "random": "#888888",
    "initial": "#888888",
    "distil": "#000000",
    "moco": "#0072b2",
    "pcl": "#009e73",
    "spcl": "#d55e00",
    "spcl+moco": "#cc79a7",
    "spcl+pcl": "#e69f00",
    "moco+spcl": "#56b4e9",
    "pcl+spcl": "#6b8e23",
    "spcl-shuffled": "#8c6d31",
    "spcl-box": "#5e3c99",
    "spcl-ellipse": "#444444",
    "supervised": "#332288",
    "simclr": "#44aa99",
    "supcon": "#882255",
    "byol": "#999933",
    "dino": "#aa4499",
}
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#332288", "#56b4e9", "#8c6d31", "#d55e00", "#444444")
MARKS = "osv^P*X<>h"  # to go with the palette
GREY = "#777777"
DASHES = {"shape": "--", "counterfactual": "--", "background": "-.", "layers": "-.", "fade": "--"}
MARKERS = {
    "shape": "*",
    "shapeaug": "^",
    "counterfactual": "s",
    "background": "D",
    "layers": "s",
    "fade": "v",
    "sure": "D",
}


def line_of(row: Row) -> dict[str, Any]:
    """A variant without a colour of its own takes its family's, and is told apart by its dashes."""
    name = canonical(row.method)
    dashes = DASHES.get(_suffix(name), ":") if _suffix(name) or not is_trained(name) else "-"
    colour = COLOURS.get(name) or COLOURS.get(family(name), "black")
    return {"color": colour, "linestyle": "--" if "+" in name else dashes, "label": row.title}


def lines_of(rows: Iterable[Row]) -> dict[str, dict[str, Any]]:
    """A swept method has several lines, so each takes a colour from the palette."""
    lines = {row.method: line_of(row) for row in rows}
    for place, method in enumerate(filter(values_of, lines)):
        lines[method]["color"] = PALETTE[place % len(PALETTE)]
    return lines


def look_of(place: int) -> dict[str, Any]:
    """For series that are told apart only by their order."""
    return {"color": PALETTE[place % len(PALETTE)], "marker": MARKS[place % len(MARKS)]}


def marker_of(method: str) -> str:
    return MARKERS.get(_suffix(canonical(method)), "o")


def _suffix(method: str) -> str:
    return method.partition("-")[2]


def shorten(text: str, most: int) -> str:
    """Shorten each line to `most` characters by cutting its middle, as long names tend to differ at their ends."""
    keep = (most - 1) // 2
    return "\n".join(line if len(line) <= most else f"{line[:keep]}…{line[-keep:]}" for line in text.split("\n"))


def error_bars(found: Estimate) -> list[list[float]]:
    """The interval over test images, as matplotlib takes it."""
    low, high = found.interval or (found.mean, found.mean)
    return [[max(0, found.mean - low)], [max(0, high - found.mean)]]


def panels(rows: int, columns: int, width: float = 3.4, height: float = 2.7) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(width * columns, 5.5), height * rows + 0.6), layout="constrained")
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
            list(lines.values()), list(lines), loc="outside lower center", ncols=columns, title=title, title_fontsize=8
        )


def draw_reference(axes: Axes, height: float, name: str, colour: str = GREY) -> None:
    """A line and not a point, since its accuracy is not on this figure's images."""
    axes.axhline(height, color=colour, linewidth=0.7, linestyle="--")
    axes.text(0.01, height, name, transform=axes.get_yaxis_transform(), va="bottom", fontsize=7, color=colour)


def mark_gap(axes: Axes) -> None:
    axes.text(0.5, 0.5, "not\nmeasured", ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
