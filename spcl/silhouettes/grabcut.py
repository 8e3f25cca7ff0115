"""Silhouettes by GrabCut (Rother, Kolmogorov and Blake, 2004), which needs no weights and no labels."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

LONGEST_SIDE = 128  # bounds the time that an image takes
SHORTEST_SIDE = 16  # leaves both colour models pixels to fit
MARGIN = 0.05  # of each side, taken to be background
ITERATIONS = 3


def load(weights: None, device: object) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    return lambda images: [grabcut(image) for image in images]


def grabcut(image: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8 RGB to (H, W) uint8, 255 on whatever differs in colour from the image's margin."""
    if (image == image[0, 0]).all():  # nothing stands out, and the cut would be a tie
        return np.zeros(image.shape[:2], np.uint8)
    scale = min(1, LONGEST_SIDE / max(image.shape[:2]))
    height, width = (max(SHORTEST_SIDE, round(side * scale)) for side in image.shape[:2])
    small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)

    top, left = round(height * MARGIN), round(width * MARGIN)
    box = (left, top, width - 2 * left, height - 2 * top)
    labels = np.zeros((height, width), np.uint8)
    background_model, object_model = np.zeros((2, 1, 65))
    cv2.setRNGSeed(0)  # its k-means would otherwise depend on the images before this one
    cv2.grabCut(small, labels, box, background_model, object_model, ITERATIONS, cv2.GC_INIT_WITH_RECT)

    mask = (labels == cv2.GC_PR_FGD).astype(np.uint8) * 255
    resized = cv2.resize(mask, (image.shape[1], image.shape[0]), interpolation=cv2.INTER_LINEAR)
    return (resized > 127).astype(np.uint8) * 255
