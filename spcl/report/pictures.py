"""Figures that show a data set's images, and what was made from them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from math import ceil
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


def _classes(details: dict[str, Any]) -> list[str]:
    """Of the images that are shown, where they have labels."""
    return list(map(readable, details.get("shown_classes", ())))


@_of_samples
def silhouettes(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    yield Strip(dataset, list(arrays["images"]), _classes(details))
    yield Strip("silhouette", list(arrays["masks"]))


@_of_samples
def doubts(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    for start in range(0, len(arrays["doubts"]), MOST_TILES):
        part = slice(start, start + MOST_TILES)
        columns = zip_longest(_classes(details)[part], arrays["doubts"][part], fillvalue="")
        headings = [f"{name}\nuncertainty {doubt:.2f}".strip() for name, doubt in columns]
        yield Strip(dataset, list(arrays["images"][part]), headings)
        yield Strip("silhouette", list(arrays["masks"][part]))


@_of_samples
def styles(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    originals, *styled = arrays["images"]
    headings = ["painting", *(_classes(details) or [""] * len(originals))]
    yield Strip(f"{dataset},\noriginal", [np.full_like(originals[0], 255), *originals], headings)
    for name, painting, images in zip(details["styles"], arrays["paintings"], styled, strict=True):
        yield Strip(name, [painting, *images])


@_of_samples
def views(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    for label, name in ((dataset, "images"), ("plain view", "plain"), ("shape-focused", "focused")):
        yield Strip(label, list(arrays[name]), _classes(details) if name == "images" else ())


@_of_samples
def counterfactuals(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    headings = ["\n".join(map(readable, classes)) for classes in details["shown"]]
    label = f"{dataset}\n{details['images']:,} images\nby {details['made_by']}"
    yield Strip(label, list(arrays["images"]), headings, "shape:\ntexture:\nbackground:")


@_of_samples
def cue_samples(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    for images, (shape, texture) in zip(arrays["images"], details["shown"], strict=True):
        titles = {cue: title.replace(" ", "\n") for cue, title in CUES.items()}
        titles[CONFLICT] = f"Conflict, with\n{readable(texture)}"
        yield Strip(readable(shape), list(images), list(titles.values()))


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
    for first in {0, ceil(len(strips) / 2)} & set(range(len(strips))):
        ranks = [f"nearest {number}" for number in range(1, len(strips[first].tiles))]
        strips[first] = replace(strips[first], headings=["mean silhouette", *ranks])
    return draw_strips(strips, side_by_side=2)
