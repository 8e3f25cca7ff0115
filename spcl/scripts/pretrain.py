"""Train one segment of the training tree."""

from typing import Any

from spcl.config.settings import AUTO
from spcl.devices import claim_device
from spcl.packs.splits import read_set_aside
from spcl.store.tasks import Task
from spcl.training.launch import launch
from spcl.training.processes import Processes
from spcl.training.segment import save_untrained, train_segment


def run(task: Task) -> dict[str, Any]:
    if not task.settings["history"]:
        return save_untrained(task)
    if task.options.get("chooses_blend"):  # the refusal should not wait for training to end
        read_set_aside(task.inputs["index"]).require_some()
    if task.options["gpus"] not in (AUTO, 0, 1):
        return launch(task, task.options["gpus"])
    return train_segment(task, claim_device(task.options["device"], task.options["threads"]), Processes())
