"""Decode one split into a pack."""

import numpy as np

from spcl.data.decode import resize
from spcl.data.originals import open_originals
from spcl.data.packed import write_pack
from spcl.data.parallel import map_in_order
from spcl.study.jobs import Task


def run(task: Task) -> None:
    originals = open_originals(task, task.settings["split"])
    size = task.settings["stored_size"]

    def shrink(row: int) -> np.ndarray:
        return np.ascontiguousarray(resize(originals[row], size, size).transpose(2, 0, 1))

    rows = map_in_order(shrink, range(len(originals)), task.options["threads"], "Packing images")
    write_pack(task.out, originals.manifest(), (3, size, size), rows)
