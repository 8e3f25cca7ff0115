"""Put a user's model into the store, in the form that training leaves one."""

from dataclasses import replace
from typing import Any

import numpy as np

from spcl.config.init import Hints
from spcl.data.duplicates import thumbnail
from spcl.data.packed import Pack, read_pack
from spcl.errors import UserError
from spcl.models.checkpoints import save_checkpoint
from spcl.models.history import write_history
from spcl.models.reading import read_model
from spcl.parallel import map_in_order
from spcl.plan.init import description_file
from spcl.store.entries import BACKBONE, CLASSIFIER
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    typed, hints = task.options["typed"], task.options["hints"]
    model = read_model(typed, Hints(**hints))
    if model.fingerprint() != task.settings["fingerprint"]:
        description_file(task.out.parents[1], typed, hints).unlink(missing_ok=True)
        raise UserError(f"{model.name} has changed since this run was planned. Run again.")
    save_checkpoint(task.out / BACKBONE, {name: each.clone() for name, each in model.weights.items()}, model.facts)
    if model.classifier:
        save_checkpoint(task.out / CLASSIFIER, model.classifier, {})
    thumbnails = _thumbnails(read_pack(model.training_pack), task.options["threads"]) if model.training_pack else None
    write_history(task.out, replace(model.history, thumbnails=thumbnails))
    return {name: model.training[name] for name in ("collapsed", "training_seconds")} | {"has_probe": model.has_probe}


def _thumbnails(pack: Pack, threads: int) -> np.ndarray:
    rows = range(len(pack))
    return np.stack(
        list(map_in_order(lambda row: thumbnail(pack.image(row)), rows, threads, "Indexing its training images"))
    )
