"""Put a user's model into the store, in the form that training leaves one."""

from typing import Any

from spcl.errors import UserError
from spcl.evaluate.models import read_model
from spcl.files import write_json
from spcl.models.stored import HISTORY
from spcl.study.jobs import Task
from spcl.study.store import BACKBONE, CLASSIFIER
from spcl.training.checkpoints import save_checkpoint


def run(task: Task) -> dict[str, Any]:
    model = read_model(**task.options["model"])
    if model.fingerprint() != task.settings["fingerprint"]:
        raise UserError(f"{model.name} changed while it was being read. Run again.")
    save_checkpoint(task.out / BACKBONE, {name: each.clone() for name, each in model.weights.items()}, model.facts)
    if model.classifier:
        save_checkpoint(task.out / CLASSIFIER, model.classifier, {})
    write_json(task.out / HISTORY, {"classes": model.classes, "trained_on": model.trained_on})
    return {name: model.training[name] for name in ("collapsed", "training_seconds")}
