"""STL-10's binary files."""

from pathlib import Path

import numpy as np

from spcl.errors import UserError
from spcl.study.layouts import Entry, Listing
from spcl.study.surveys import STL10_IMAGE_BYTES, count_stl10


def list_stl10(root: Path) -> Listing:
    classes = (root / "class_names.txt").read_text(encoding="utf-8").split()

    def entries(part: str) -> list[Entry]:
        names: list[str | None] = [None] * count_stl10(root, part)
        if part != "unlabeled":
            labels = (root / f"{part}_y.bin").read_bytes()
            if not all(1 <= label <= len(classes) for label in labels):
                raise UserError(f"{root}/{part}_y.bin has labels outside 1 to {len(classes)}. Unpack it again.")
            names = [classes[label - 1] for label in labels]
        return [
            Entry(f"{part}/{row:06d}", name, f"{part}_X.bin", row * STL10_IMAGE_BYTES, STL10_IMAGE_BYTES)
            for row, name in enumerate(names)
        ]

    return Listing(entries("train") + entries("unlabeled"), entries("test"), classes)


def decode_stl10(data: bytes) -> np.ndarray:
    """(96, 96, 3) uint8 from a record, which holds one colour after another, column by column."""
    return np.frombuffer(data, np.uint8).reshape(3, 96, 96).transpose(2, 1, 0).copy()
