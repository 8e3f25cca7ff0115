"""Check a data set, and record the order and split of its images."""

from typing import Any

from spcl.data.index import build_index, describe_split
from spcl.data.originals import Files, write_index
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    files = Files.of(task, task.settings["layout"])
    index = build_index(files, task.settings, task.options["threads"])
    write_index(task.out, files.layout, index.classes, {"train": index.train, "val": index.val})
    return {
        "classes": index.classes,
        "train": len(index.train),
        "val": len(index.val),
        "split": describe_split(task.settings, bool(index.classes)),
        "skipped": index.skipped,
        "duplicates": [list(pair) for pair in index.duplicates],
    }
