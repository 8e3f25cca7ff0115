"""Pack one split's labelled images as a model is shown them for scoring, each straight from its file."""

from dataclasses import replace

import numpy as np

from spcl.data.originals import open_originals
from spcl.data.packed import UNLABELLED, write_pack
from spcl.data.transform import Transform
from spcl.parallel import map_in_order
from spcl.store.tasks import Task


def run(task: Task) -> None:
    originals, transform = open_originals(task, task.settings["split"]), Transform.of(task.settings)
    labelled = [record for record in originals.records if record.label != UNLABELLED]
    originals.records = labelled[: task.settings.get("most_images")]  # they are in no order but their digests'
    size, rows, threads = transform.image_size, range(len(originals)), task.options["threads"]
    views = map_in_order(lambda row: transform(originals[row]).transpose(2, 0, 1), rows, threads, "Packing views")
    write_pack(task.out, replace(originals.manifest(), sizes=np.full((len(rows), 2), size)), (3, size, size), views)
