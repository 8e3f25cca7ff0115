"""Figures that show images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.ndimage import convolve1d

from spcl.report.results import StudyResults, method_name
from spcl.study.exhibits import Exhibit

CAP_PERCENTILE = 99
TILE_INCHES = 0.95
LABEL_INCHES = 1.35
HEADING_INCHES = 0.22
MOST_TILES = 12  # in a strip


@dataclass(frozen=True)
class Strip:
    """One row of a figure. With no tiles, it is a gap."""

    label: str
    tiles: Sequence[np.ndarray] = ()  # each (H, W, 1 or 3) uint8
    headings: Sequence[str] = ()


def silhouettes(study: StudyResults, exhibit: Exhibit) -> Figure:
    strips = []
    for path in exhibit.results:
        arrays = study.arrays(path) if study.read(path) else {}
        strips += [
            Strip(path.split("/")[1], list(arrays.get("images", ()))),
            Strip("silhouette", list(arrays.get("masks", ()))),
        ]
    return _draw(strips)


def styles(study: StudyResults, exhibit: Exhibit) -> Figure:
    strips = []
    for path in exhibit.results:
        dataset = path.split("/")[1]
        if (result := study.read(path)) is None:
            strips.append(Strip(dataset))
            continue
        arrays = study.arrays(path)
        originals, *styled = arrays["images"]
        strips.append(Strip(dataset, [np.full_like(originals[0], 255), *originals]))
        for name, painting, images in zip(result["details"]["styles"], arrays["paintings"], styled, strict=True):
            strips.append(Strip(name, [painting, *images]))
    return _draw(strips)


def maps(study: StudyResults, exhibit: Exhibit) -> Figure:
    """Each image as it is, and in one of the styles."""

    def choose(variants: int, images: int) -> list[tuple[int, int]]:
        return [(variant, image) for image in range(images) for variant in (0, 1 + image % (variants - 1))]

    return _maps(study, exhibit, choose, overlaid=False)


def original_maps(study: StudyResults, exhibit: Exhibit) -> Figure:
    return _maps(study, exhibit, lambda _, images: [(0, image) for image in range(images)], overlaid=True)


def styled_maps(study: StudyResults, exhibit: Exhibit) -> Figure:
    return _maps(study, exhibit, lambda variants, _: [(variant, 0) for variant in range(variants)], overlaid=True)


def _maps(
    study: StudyResults, exhibit: Exhibit, choose: Callable[[int, int], list[tuple[int, int]]], overlaid: bool
) -> Figure:
    strips: list[Strip] = []
    for dataset in dict.fromkeys(row[0] for row in exhibit.rows):
        heading, methods = Strip(dataset), []
        for row in (row for row in exhibit.rows if row[0] == dataset):
            label = f"{method_name(row[1])}\n{row[2]} epochs" if row[1] != "random" else method_name(row[1])
            paths = [cell.result("smoothgrad") for cell in study.planned(row, "smoothgrad")[:1]]
            if not paths or (result := study.read(paths[0])) is None:
                methods.append(Strip(label))
                continue
            arrays, details = study.arrays(paths[0]), result["details"]
            chosen = choose(*arrays["maps"].shape[:2])
            images = [arrays["images"][place] for place in chosen]
            heats = [_colour(arrays["maps"][place]) for place in chosen]
            names = [details["styles"][variant] if variant else details["labels"][image] for variant, image in chosen]
            heading = Strip(dataset, images, names)
            methods.append(Strip(label, heats))
            if overlaid:
                blends = [
                    (0.4 * image + 0.6 * heat).astype(np.uint8) for image, heat in zip(images, heats, strict=True)
                ]
                methods.append(Strip("over the image", blends))
        strips += [heading, *methods]
    return _draw(strips)


def _colour(sensitivity: np.ndarray) -> np.ndarray:
    for axis in (0, 1):  # strided convolutions lay a checkerboard over any gradient, which this kernel cancels
        sensitivity = convolve1d(sensitivity, [0.25, 0.5, 0.25], axis, mode="mirror")
    cap = np.percentile(sensitivity, CAP_PERCENTILE) or 1
    return colormaps["inferno"](np.minimum(sensitivity / cap, 1), bytes=True)[..., :3]


def _draw(strips: Sequence[Strip]) -> Figure:
    """Tiles are laid on one set of axes, measured in inches, which is far quicker than axes for each."""
    columns = min(MOST_TILES, max(2, *(len(strip.tiles) for strip in strips)))
    width = LABEL_INCHES + columns * TILE_INCHES
    height = sum(TILE_INCHES + HEADING_INCHES * bool(strip.headings) for strip in strips)
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1))
    top, side = 0.0, TILE_INCHES - 0.04
    for strip in strips:
        top += HEADING_INCHES * bool(strip.headings)
        axes.text(LABEL_INCHES - 0.08, top + side / 2, _shorten(strip.label, 20), ha="right", va="center", size=8)
        if not strip.tiles:
            axes.text(LABEL_INCHES, top + side / 2, "not measured", va="center", color="#777777")
        for column, tile in enumerate(strip.tiles[:columns]):
            left = LABEL_INCHES + column * TILE_INCHES
            axes.imshow(tile.repeat(3 // tile.shape[2], axis=2), extent=(left, left + side, top + side, top))
            if strip.headings:
                axes.text(left + side / 2, top - 0.05, _shorten(strip.headings[column], 16), ha="center", size=7)
        top += TILE_INCHES
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _shorten(text: str, most: int) -> str:
    return "\n".join(line if len(line) <= most else line[: most - 1] + "…" for line in text.split("\n"))
