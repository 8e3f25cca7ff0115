"""Deal a test set into two halves, one to choose settings on and one to report.

    python -m benchmarks.halves pacs/sketch tuning/sketch reporting/sketch

The halves have the same mix of classes, and share no image. DiST's triplets stay whole. The new folders hold links.
"""

import argparse
from pathlib import Path

import numpy as np

from spcl.datasets.test_sets import MAPPING_FILE
from spcl.images.listing import list_images


def deal(paths):
    """Shuffle, gather each class's images, and deal them in turn."""
    shuffled = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))]
    by_class = sorted(shuffled, key=lambda path: Path(path).parent)
    return by_class[0::2], by_class[1::2]


def halves(folder):
    paths = list_images(folder)
    if not (folder / "set1").is_dir():
        return deal(paths)
    stems = [{Path(path).stem for path in half} for half in deal(list_images(folder / "original"))]
    return [[path for path in paths if Path(path).stem in half] for half in stems]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("folder", "tuning", "reporting"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    mapping = [MAPPING_FILE] if (given.folder / MAPPING_FILE).exists() else []
    for out, paths in zip((given.tuning, given.reporting), halves(given.folder), strict=True):
        for path in paths + mapping:
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            (out / path).symlink_to((given.folder / path).absolute())
