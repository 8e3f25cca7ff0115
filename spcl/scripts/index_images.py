"""Check a data set, and record the order and split of its images."""

from typing import Any

import numpy as np

from spcl.data.index import build_index, describe_split
from spcl.data.originals import THUMBNAILS, Files, SavedIndex, write_index
from spcl.data.splits import SET_ASIDE
from spcl.files import write_json
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    ranges = [reading.get("pixel_range") for reading in task.settings.get("readings", {}).values()]
    files = Files.of(task, next(filter(None, ranges), None))
    index = build_index(files, task.settings, task.options["threads"])
    splits = {"train": index.train, "val": index.val}
    write_index(task.out, SavedIndex(files.pixel_range, index.classes, splits, index.copied))
    for split, thumbnails in index.thumbnails.items():
        np.save(task.out / THUMBNAILS[split], thumbnails)
    if index.set_aside is not None:
        write_json(task.out / SET_ASIDE, index.set_aside._asdict())
    return {
        "classes": index.classes,
        "train": len(index.train),
        "val": len(index.val),
        "split": describe_split(task.settings, index),
        "skipped": index.skipped,
        "unscored": index.unscored,
        "duplicates": [list(pair) for pair in index.duplicates],
    }
