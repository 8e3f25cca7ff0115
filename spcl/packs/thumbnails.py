"""Choosing the images that a report shows, and small pictures of them."""

from collections.abc import Sequence

import numpy as np

from spcl.errors import UserError, nearest
from spcl.images.decode import resize
from spcl.packs.packed import Manifest, Pack
from spcl.randomness import generator

LARGEST_SIDE = 192


def pick_rows(manifest: Manifest, count: int, named: Sequence[str] = ()) -> np.ndarray:
    """The rows of the `named` images, or `count` rows from as many classes as possible, by a fixed seed alone."""
    if named:
        for name in named:
            if name not in manifest.paths:
                hint = nearest(name, manifest.paths) or f"Paths look like {manifest.paths[0]!r}."
                raise UserError(f"smoothgrad_images: {name!r} is not a held-out image that is scored. {hint}")
        return np.array([manifest.paths.index(name) for name in named])
    order = generator(0, "samples").permutation(len(manifest))
    firsts = np.sort(np.unique(manifest.labels[order], return_index=True)[1])
    return np.concatenate([order[firsts], np.delete(order, firsts)])[:count]


def thumbnails(pack: Pack, rows: np.ndarray) -> np.ndarray:
    """(n, side, side, C) uint8: the central square of each original, in its true proportions."""
    side = min(pack.side, LARGEST_SIDE)
    squares = np.empty((len(rows), side, side, pack.pixels.shape[1]), np.uint8)
    for square, row in zip(squares, rows, strict=True):
        height, width = (side * pack.manifest.sizes[row] / pack.manifest.sizes[row].min()).round().astype(int)
        top, left = (height - side) // 2, (width - side) // 2
        for channel, plane in enumerate(pack.image(row).transpose(2, 0, 1)):
            square[..., channel] = resize(plane, height, width)[top : top + side, left : left + side]
    return squares
