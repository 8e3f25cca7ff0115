"""Pack one split's labelled images as a model is shown them for scoring, each straight from its file."""

from dataclasses import replace

import numpy as np

from spcl.data.originals import open_originals
from spcl.data.packed import UNLABELLED, write_pack
from spcl.data.transform import Transform
from spcl.parallel import map_in_order
from spcl.store.tasks import Task


def run(task: Task) -> None:
    originals = open_originals(task, task.settings["split"])
    transform = Transform.of(task.settings)
    labelled = [record for record in originals.records if record.label != UNLABELLED]
    originals.records = labelled[: task.settings.get("most_images")]  # sorted by digest, so a random sample
    size = transform.image_size
    rows = range(len(originals))
    threads = task.options["threads"]
    views = map_in_order(lambda row: transform(originals[row]).transpose(2, 0, 1), rows, threads, "Packing views")
    write_pack(task.out, replace(originals.manifest(), sizes=np.full((len(rows), 2), size)), (3, size, size), views)
