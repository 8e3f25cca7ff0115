"""Figures of SmoothGrad's sensitivity maps."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from spcl.datasets.categories import readable
from spcl.outputs.report_items import ReportItem
from spcl.report.folder import Row, arrays_of, by_dataset
from spcl.report.score_table import ScoreTable
from spcl.report.strips import Strip, draw_strips

CAP_PERCENTILE = 99
Chooser = Callable[[int, int], list[tuple[int, int]]]  # picks (variant, image) pairs, given how many there are of each


def maps(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """Each image as it is, and in one of the styles."""

    def choose(variants: int, images: int) -> list[tuple[int, int]]:
        return [(variant, image) for image in range(images) for variant in (0, 1 + image % (variants - 1))]

    return _maps(rows, choose, overlaid=False)


def original_maps(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    return _maps(rows, lambda _, images: [(0, image) for image in range(images)], overlaid=True)


def styled_maps(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    return _maps(rows, lambda variants, _: [(variant, 0) for variant in range(variants)], overlaid=True)


def _maps(rows: Sequence[Row], choose: Chooser, overlaid: bool) -> Figure:
    strips: list[Strip] = []
    for dataset, own in by_dataset(rows).items():
        heading = Strip(dataset)
        methods = []
        for row in own:
            if (result := row.first_seed("smoothgrad")) is None:
                methods.append(Strip(row.label))
                continue
            arrays = arrays_of(result)
            chosen = choose(*arrays["maps"].shape[:2])
            images = [arrays["images"][place] for place in chosen]
            heats = [_colour(arrays["maps"][place]) for place in chosen]
            styles, labels = result["details"]["styles"], result["details"]["labels"]
            names = [f"{readable(labels[image])}\n{styles[variant]}" for variant, image in chosen]
            heading = Strip(dataset, images, names)
            methods.append(Strip(row.label, heats))
            if overlaid:
                blends = (0.4 * np.stack(images) + 0.6 * np.stack(heats)).astype(np.uint8)
                methods.append(Strip("over the image", list(blends)))
        strips += [heading, *methods]
    return draw_strips(strips)


def _colour(sensitivity: np.ndarray) -> np.ndarray:
    from scipy.ndimage import convolve1d  # slow to import, and no other figure needs it

    for axis in (0, 1):  # strided convolutions lay a checkerboard over any gradient, which this kernel cancels
        sensitivity = convolve1d(sensitivity, [0.25, 0.5, 0.25], axis, mode="mirror")
    cap = np.percentile(sensitivity, CAP_PERCENTILE) or 1
    return colormaps["inferno"](np.minimum(sensitivity / cap, 1), bytes=True)[..., :3]
