"""Put a user's model into the store, in the form that training leaves one."""

from dataclasses import replace
from typing import Any

import numpy as np

from spcl.data.duplicates import thumbnail
from spcl.data.packed import Pack, read_pack
from spcl.errors import UserError
from spcl.models.checkpoints import save_checkpoint
from spcl.models.history import write_history
from spcl.models.reading import Hints, read_model
from spcl.parallel import map_in_order
from spcl.store.entries import BACKBONE, CLASSIFIER
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    model = read_model(task.options["typed"], Hints(**task.options["hints"]))
    if model.fingerprint() != task.settings["fingerprint"]:
        raise UserError(f"{model.name} changed while it was being read. Run again.")
    save_checkpoint(task.out / BACKBONE, {name: each.clone() for name, each in model.weights.items()}, model.facts)
    if model.classifier:
        save_checkpoint(task.out / CLASSIFIER, model.classifier, {})
    thumbnails = _thumbnails(read_pack(model.training_pack), task.options["threads"]) if model.training_pack else None
    write_history(task.out, replace(model.history, thumbnails=thumbnails))
    return {name: model.training[name] for name in ("collapsed", "training_seconds")}


def _thumbnails(pack: Pack, threads: int) -> np.ndarray:
    rows = range(len(pack))
    return np.stack(
        list(map_in_order(lambda row: thumbnail(pack.image(row)), rows, threads, "Indexing its training images"))
    )
