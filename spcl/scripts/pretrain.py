"""Train one stretch of the tree."""

from typing import Any

from spcl.devices import claim_device
from spcl.study.jobs import Task
from spcl.training.launch import launch
from spcl.training.processes import Processes
from spcl.training.stretch import save_untrained, train_stretch


def run(task: Task) -> dict[str, Any]:
    if not task.settings["history"]:
        return save_untrained(task)
    if task.options["gpus"] > 1:
        return launch(task, task.options["gpus"])
    return train_stretch(task, claim_device(task.options["device"], task.options["threads"]), Processes())
