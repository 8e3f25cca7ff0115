"""Decode the training images into a pack, each whole and in its own proportions."""

from dataclasses import replace

import numpy as np

from spcl.images.decode import resize
from spcl.packs.originals import open_originals
from spcl.packs.packed import as_row, shrink_to_area, write_pack
from spcl.parallel import map_in_order
from spcl.store.tasks import Task


def run(task: Task) -> None:
    originals = open_originals(task, "train")
    manifest = originals.manifest(with_checksums=True)
    shapes = shrink_to_area(manifest.sizes, task.settings["stored_size"])
    if shapes.min() == shapes.max():
        row_shape: tuple[int, ...] = (3, *shapes[0].tolist())
    else:
        row_shape = (3, int(shapes.prod(axis=1).max()))
        manifest = replace(manifest, shapes=shapes)

    def shrink(row: int) -> np.ndarray:
        return as_row(resize(originals[row], *shapes[row]), row_shape)

    rows = map_in_order(shrink, range(len(originals)), task.options["threads"], "Packing images")
    write_pack(task.out, manifest, row_shape, rows)
