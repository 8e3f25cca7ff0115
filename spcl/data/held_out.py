"""The training images that fine-tuning leaves alone, so that its cost can be measured without a test set."""

import numpy as np

SHARE, MOST = 0.1, 200


def split_rows(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and those to hold out. A pack is in the order of its images' digests, so at random."""
    held_out = min(MOST, max(1, round(SHARE * count)))
    return np.arange(held_out, count), np.arange(held_out)
