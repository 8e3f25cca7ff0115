"""Put a user's model into the store, in the form that training leaves one."""

from dataclasses import replace
from typing import Any

from spcl.config.init import ModelDescription
from spcl.errors import UserError
from spcl.models.checkpoints import save_checkpoint
from spcl.models.history import write_history
from spcl.models.reading import read_described
from spcl.models.stored import save_network
from spcl.outputs.cells import TRAINING
from spcl.plan.init import description_file
from spcl.store.entries import CLASSIFIER
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    planned = ModelDescription.load(task.options["model"])
    try:
        model = read_described(planned)
    except UserError:
        description_file(task.out.parents[1], planned.argument, planned.options).unlink(missing_ok=True)
        raise
    save_network(task.out, model.build())
    if model.classifier:
        save_checkpoint(task.out / CLASSIFIER, model.classifier, {})
    write_history(task.out, replace(model.history, thumbnails=model.thumbnails(task.options["threads"])))
    training = model.cell.result(TRAINING) if model.cell else None
    details = training["details"] if training else {"collapsed": False, "training_seconds": 0}
    return {name: details[name] for name in ("collapsed", "training_seconds")} | {"has_probe": model.has_probe}
