"""Versions of an image that each keep or remove one cue. Every length is a share of the image's side."""

import cv2
import numpy as np

from spcl.augment.composites import Cutout
from spcl.augment.conflicts import repaint
from spcl.evaluations.cues import CONFLICT

PATCHES = 4  # along each side
MEDIAN_WINDOW = 1 / 20
EDGE_BLUR = 1 / 112
EDGE_THRESHOLDS = (50, 150)


def make_cues(own: Cutout, backdrop: Cutout, pattern: Cutout, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each version, by its name in CUES. `backdrop` and `pattern`, of other classes, supply background and texture."""
    grey = cv2.cvtColor(own.image, cv2.COLOR_RGB2GRAY)
    outlines = cv2.Canny(cv2.GaussianBlur(grey, (0, 0), max(0.7, EDGE_BLUR * len(grey))), *EDGE_THRESHOLDS)
    return {
        "original": own.image,
        "grey": np.dstack([grey] * 3),
        "smoothed": smooth_texture(own.image),
        "edges": np.dstack([255 - outlines] * 3),  # black on white, like the benchmark's edges and silhouettes
        "silhouette": own.compose(0, 255),
        "shuffled": shuffle_patches(own.image, rng),
        "swapped": own.compose(own.image, backdrop.background()),
        "removed": own.background(),
        CONFLICT: repaint(own, pattern, rng),
    }


def smooth_texture(image: np.ndarray) -> np.ndarray:
    """A median wipes out what is finer than its window, and leaves a long edge where it is."""
    window = 1 + 2 * max(1, round(MEDIAN_WINDOW * len(image) / 2))
    return cv2.medianBlur(cv2.medianBlur(image, window), window)


def shuffle_patches(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = len(image) // PATCHES
    covered = PATCHES * side  # up to three rows and columns are left over
    shuffled = image.copy()
    patches = image[:covered, :covered].reshape(PATCHES, side, PATCHES, side, 3).swapaxes(1, 2)
    patches = rng.permutation(patches.reshape(-1, side, side, 3)).reshape(patches.shape)
    shuffled[:covered, :covered] = patches.swapaxes(1, 2).reshape(covered, covered, 3)
    return shuffled
