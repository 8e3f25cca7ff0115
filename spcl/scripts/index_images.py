"""Check a data set, and record the order and split of its images."""

from typing import Any

from spcl.data.index import build_index
from spcl.data.originals import Files
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    ranges = [reading.get("pixel_range") for reading in task.settings.get("readings", {}).values()]
    files = Files.of(task, next(filter(None, ranges), None))
    return build_index(files, task.settings, task.options["threads"], task.out)
