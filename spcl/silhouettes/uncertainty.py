"""Mask uncertainty, estimated from the mask alone, so that it applies to a user's masks as well as a model's."""

import numpy as np
from scipy import ndimage

from spcl.images.decode import resize
from spcl.images.masks import HALF

SIDE = 64
SMOOTHING = 2.0  # σ, in pixels at that side
LEAST_AREA = 0.01


def mask_uncertainty(mask: np.ndarray) -> float:
    """0 for one smooth piece inside the frame, up to 1, for a mask (H, W) uint8.

    It is the larger of one minus the mask's IoU with its largest piece after smoothing, and the share of the
    frame's edge that the mask covers. A nearly blank mask scores 1.
    """
    object_ = resize(np.asarray(mask), SIDE, SIDE) >= HALF
    pieces, count = ndimage.label(ndimage.gaussian_filter(object_.astype(np.float32), SMOOTHING) >= 0.5)
    if count == 0 or object_.mean() < LEAST_AREA:
        return 1.0
    tidy = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    untidy = 1 - (tidy & object_).sum() / (tidy | object_).sum()
    edge = np.concatenate([object_[0], object_[-1], object_[:, 0], object_[:, -1]]).mean()
    return float(max(untidy, edge))
