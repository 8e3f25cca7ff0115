"""Laying out rows of small pictures."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spcl.report.plotting import shorten

TILE_INCHES = 0.95
LABEL_INCHES = 1.35
LABEL_LETTERS = 20
LINE_INCHES = 0.14
MOST_TILES = 12  # in a strip


@dataclass(frozen=True)
class Strip:
    """One row of a figure. With no tiles, it is a gap."""

    label: str
    tiles: Sequence[np.ndarray] = ()  # each (H, W, 1 or 3) uint8
    headings: Sequence[str] = ()
    key: str = ""  # what each line of the headings is
    gap: str = "not measured"

    @property
    def heading_inches(self) -> float:
        return max((0.09 + LINE_INCHES * (1 + heading.count("\n")) for heading in self.headings), default=0)


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """One set of axes, measured in inches from the top left. It is far quicker to draw than axes for each tile."""
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def draw_strips(strips: Sequence[Strip], side_by_side: int = 1) -> Figure:
    columns = min(MOST_TILES, max(2, *(len(strip.tiles) for strip in strips)))
    per_block = ceil(len(strips) / side_by_side)
    blocks = [strips[start : start + per_block] for start in range(0, len(strips), per_block)]
    block_width = LABEL_INCHES + columns * TILE_INCHES
    side = TILE_INCHES - 0.04
    width = block_width * len(blocks)
    height = max(sum(TILE_INCHES + strip.heading_inches for strip in block) for block in blocks)
    figure, axes = canvas(width, height)
    for number, block in enumerate(blocks):
        top, start = 0.02, number * block_width + LABEL_INCHES
        for strip in block:
            top += strip.heading_inches
            label = "\n".join(map(_wrap, strip.label.split("\n")))
            axes.text(start - 0.08, top + side / 2, label, ha="right", va="center", size=8)
            axes.text(start - 0.08, top - 0.05, strip.key, ha="right", size=8, color="#777777")
            if not strip.tiles:
                axes.text(start, top + side / 2, strip.gap, va="center", color="#777777")
            for column, tile in enumerate(strip.tiles[:columns]):
                left = start + column * TILE_INCHES
                axes.imshow(tile.repeat(3 // tile.shape[2], axis=2), extent=(left, left + side, top + side, top))
                if strip.headings:
                    axes.text(left + side / 2, top - 0.05, shorten(strip.headings[column], 15), ha="center", size=8)
            top += TILE_INCHES
    return figure


def _wrap(line: str) -> str:
    """A long name of a model breaks best after its colon or a slash."""
    breakable = re.sub(r"([:/])(?=\S)", r"\1 ", line) if len(line) > LABEL_LETTERS else line
    return textwrap.fill(breakable, LABEL_LETTERS, max_lines=4, placeholder="…")
