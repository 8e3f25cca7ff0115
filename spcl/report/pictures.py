"""Figures that show a data set's images, and what was made from them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from math import ceil
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spcl.datasets.categories import readable
from spcl.files import read_csv
from spcl.outputs.report_items import ReportItem
from spcl.report.folder import Row, arrays_of, file_beside
from spcl.report.score_table import ScoreTable
from spcl.report.strips import MOST_TILES, Strip, draw_strips

Arrays = dict[str, Any]
ARRAY_LABELS = {"masks": "silhouette", "plain": "plain view", "focused": "shape-focused", "seen": "training view"}
DOUBTFUL = 0.5


def of_samples(strips_of: Callable[[str, Arrays, dict[str, Any]], Iterable[Strip]]) -> Callable[..., Figure]:
    """Turn a function that yields the strips of one data set into one that draws the figure of all data sets."""

    def draw(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
        strips: list[Strip] = []
        for path in item.results:
            dataset = path.split("/")[1]
            result = scores.folder.read(path)
            strips += strips_of(dataset, arrays_of(result), result["details"]) if result else [Strip(dataset)]
        return draw_strips(strips)

    return draw


def _classes(details: dict[str, Any]) -> list[str]:
    """Of the images that are shown, where they have labels."""
    return list(map(readable, details.get("shown_classes", ())))


@of_samples
def samples(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    """The array `images` (N, H, W, C), and under it each other array: another version of the same images."""
    yield Strip(dataset, list(arrays.pop("images")), _classes(details))
    yield from (Strip(ARRAY_LABELS.get(name, name), list(images)) for name, images in arrays.items())


@of_samples
def doubts(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    """One strip, and more only while their silhouettes are doubtful."""
    for start in range(0, max(1, (arrays["doubts"] > DOUBTFUL).sum()), MOST_TILES):
        part = slice(start, start + MOST_TILES)
        columns = zip_longest(_classes(details)[part], arrays["doubts"][part], fillvalue="")
        headings = [f"{name}\nscore {doubt:.2f}".strip() for name, doubt in columns]
        yield Strip(dataset, list(arrays["images"][part]), headings)
        yield Strip("silhouette", list(arrays["masks"][part]))


@of_samples
def styles(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    originals, *styled = arrays["images"]
    headings = ["painting", *(_classes(details) or [""] * len(originals))]
    yield Strip(f"{dataset},\noriginal", [np.full_like(originals[0], 255), *originals], headings)
    for name, painting, images in zip(details["styles"], arrays["paintings"], styled, strict=True):
        yield Strip(name, [painting, *images])


@of_samples
def counterfactuals(dataset: str, arrays: Arrays, details: dict[str, Any]) -> Iterator[Strip]:
    headings = ["\n".join(map(readable, classes)) for classes in details["shown"]]
    label = f"{dataset}\n{details['images']:,} images\nby {details['made_by']}"
    yield Strip(label, list(arrays["images"]), headings, "shape:\ntexture:\nbackground:")


def gallery(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """Each prototype's mean silhouette and its nearest photographs, in the first seed."""
    (row,) = rows
    if (result := row.first_seed("prototypes")) is None:
        return draw_strips([Strip(row.label)])
    arrays, clusters = arrays_of(result), read_csv(file_beside(result, ".csv"))
    strips = []
    for place, silhouette, nearest in zip(arrays["places"], arrays["silhouettes"], arrays["nearest"], strict=True):
        cluster = clusters[place]
        lines = [f"{int(cluster['size']):,} images", f"φ {float(cluster['concentration']):.3f}"]
        lines += [f"{float(cluster['purity']):.0f}% {readable(cluster['class'])}"] if cluster.get("purity") else []
        lines += [f"overlap {float(cluster['overlap']):.2f}"] if cluster.get("overlap") else []
        strips.append(Strip("\n".join(lines), [silhouette, *nearest]))
    for first in {0, ceil(len(strips) / 2)} & set(range(len(strips))):
        ranks = [f"nearest {number}" for number in range(1, len(strips[first].tiles))]
        strips[first] = replace(strips[first], headings=["mean silhouette", *ranks])
    return draw_strips(strips, side_by_side=2)
