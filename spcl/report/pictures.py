"""Figures that show a data set's images, and what was made from them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spcl.config.evaluations import CONFLICT, CUES
from spcl.datasets.categories import readable
from spcl.outputs.report_items import ReportItem
from spcl.report.results import Results
from spcl.report.strips import MOST_TILES, Strip, draw_strips

Arrays = dict[str, Any]


def _of_samples(strips_of: Callable[[str, Arrays, dict[str, Any]], Iterable[Strip]]) -> Callable[..., Figure]:
    """Turn a function that yields the strips of one data set into one that draws the figure of all data sets."""

    def draw(results: Results, item: ReportItem) -> Figure:
        strips: list[Strip] = []
        for path in item.results:
            dataset = path.split("/")[1]
            result = results.read(path)
            strips += strips_of(dataset, results.arrays(path), result["details"]) if result else [Strip(dataset)]
        return draw_strips(strips)

    return draw


@_of_samples
def silhouettes(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    yield Strip(dataset, list(arrays["images"]))
    yield Strip("silhouette", list(arrays["masks"]))


@_of_samples
def doubts(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    for start in range(0, len(arrays["doubts"]), MOST_TILES):
        part = slice(start, start + MOST_TILES)
        yield Strip(dataset, list(arrays["images"][part]), [f"{each:.2f}" for each in arrays["doubts"][part]])
        yield Strip("silhouette", list(arrays["masks"][part]))


@_of_samples
def styles(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    originals, *styled = arrays["images"]
    yield Strip(dataset, [np.full_like(originals[0], 255), *originals])
    for name, painting, images in zip(details["styles"], arrays["paintings"], styled, strict=True):
        yield Strip(name, [painting, *images])


@_of_samples
def views(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    for label, name in ((dataset, "images"), ("plain view", "plain"), ("shape-focused", "focused")):
        yield Strip(label, list(arrays[name]))


@_of_samples
def counterfactuals(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    headings = ["\n".join(map(readable, classes)) for classes in details["shown"]]
    yield Strip(f"{dataset}\n{details['images']:,} images\nby {details['made_by']}", list(arrays["images"]), headings)


@_of_samples
def cue_samples(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    for place, (images, (shape, texture)) in enumerate(zip(arrays["images"], details["shown"], strict=True)):
        headings = [title.replace(" ", "\n") for title in CUES.values()] if place == 0 else []
        yield Strip(f"{readable(shape)}\n{CONFLICT} texture:\n{readable(texture)}", list(images), headings)


def gallery(results: Results, item: ReportItem) -> Figure:
    """Each prototype's mean silhouette and its nearest photographs, in the first seed."""
    cell = results.planned(item.rows[0], "prototypes")[0]
    if results.read(cell.result("prototypes")) is None:
        return draw_strips([Strip(results.label(item.rows[0]))])
    arrays = results.arrays(cell.result("prototypes"))
    rows = results.rows(cell, "prototypes")
    strips = []
    for place, silhouette, nearest in zip(arrays["places"], arrays["silhouettes"], arrays["nearest"], strict=True):
        row = rows[place]
        lines = [f"{int(row['size']):,} images", f"φ {float(row['concentration']):.3f}"]
        lines += [f"{float(row['purity']):.0f}% {readable(row['class'])}"] if row.get("purity") else []
        lines += [f"overlap {float(row['overlap']):.2f}"] if row.get("overlap") else []
        strips.append(Strip("\n".join(lines), [silhouette, *nearest]))
    return draw_strips(strips, side_by_side=2)
