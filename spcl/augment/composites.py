"""New pictures from one image's silhouette and others' textures and backgrounds. Images are (S, S, 3) uint8."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from spcl.images.masks import HALF

LARGEST_PATCH = 1 / 3  # of the side. A larger one would show the object, and not only its texture
SMALLEST_PATCH = 1 / 16
MARGIN = 0.02  # around an object that is removed, as masks are seldom exact


class Cutout(NamedTuple):
    image: np.ndarray
    mask: np.ndarray  # (S, S) uint8, 255 on the object

    def is_usable(self) -> bool:
        """Whether both object and background are thick enough to cut a patch from."""
        least = max(2, SMALLEST_PATCH * len(self.mask))
        return all(_largest_square(region)[2] >= least for region in (self.mask >= HALF, ~self._surroundings()))

    def texture(self) -> np.ndarray:
        """A patch from deep inside the object, mirrored over the whole frame, so that no outline is left."""
        return _tile(self.image, self.mask >= HALF)

    def background(self) -> np.ndarray:
        """The image without its object. A whole box is tiled over, since a hole would keep the outline."""
        surroundings = self._surroundings()
        (box,) = ndimage.find_objects(surroundings.astype(np.uint8))
        image = self.image.copy()
        image[box] = _tile(self.image, ~surroundings)[box]
        return image

    def compose(self, figure: np.ndarray | int, ground: np.ndarray | int) -> np.ndarray:
        cover = self.mask[..., None] / np.float32(255)
        return np.broadcast_to(np.rint(cover * figure + (1 - cover) * ground), self.image.shape).astype(np.uint8)

    def _surroundings(self) -> np.ndarray:
        return ndimage.maximum_filter(self.mask >= HALF, 1 + 2 * round(MARGIN * len(self.mask)))


def from_other_classes(labels: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each class in `wanted`, the index in `labels` of a random image of any other class."""
    order = labels.argsort(kind="stable")
    first, last = (np.searchsorted(labels[order], wanted, side) for side in ("left", "right"))
    drawn = rng.integers(len(labels) - (last - first))
    return order[drawn + (drawn >= first) * (last - first)]


def _largest_square(region: np.ndarray) -> tuple[int, int, int]:
    """The middle row and column, and the side, of the largest odd square within `region`."""
    depths = ndimage.distance_transform_cdt(np.pad(region, 1), "chessboard")[1:-1, 1:-1]
    row, column = np.unravel_index(depths.argmax(), depths.shape)
    return int(row), int(column), int(2 * depths[row, column] - 1)


def _tile(image: np.ndarray, region: np.ndarray) -> np.ndarray:
    row, column, side = _largest_square(region)
    size = len(image)
    reach = min(side, int(LARGEST_PATCH * size)) // 2
    patch = image[row - reach : row + reach + 1, column - reach : column + reach + 1]
    padding = [(middle - reach, size - middle - reach - 1) for middle in (row, column)]
    return np.pad(patch, [*padding, (0, 0)], "symmetric")
