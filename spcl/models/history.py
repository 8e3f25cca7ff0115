"""What is known of a network's training data."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spcl.config.methods import DRAWN
from spcl.files import read_json, write_json
from spcl.outputs.results import trained_on_composites
from spcl.store.entries import read_record

HISTORY = "history.json"
THUMBNAILS = "trained_on.npy"


@dataclass(frozen=True)
class History:
    classes: list[str] = field(default_factory=list)  # of its own classifier, if it has one
    trained_on: list[str] = field(default_factory=list)  # the paths of a cell's training images
    checksums: list[str] = field(default_factory=list)  # of their files
    saw_imagenet: bool | None = None  # None if unknown
    saw_composites: bool = False
    saw_retextured: bool = False  # it was trained to ignore the textures of other images
    saw_drawn: bool = False  # it was trained on drawings of photographs
    signatures: list[str] = field(default_factory=list)  # which a model's file has in place of thumbnails
    thumbnails: np.ndarray | None = None  # of those images, once the model is imported into the store


def write_history(folder: Path, history: History) -> None:
    write_json(folder / HISTORY, {name: value for name, value in vars(history).items() if name != "thumbnails"})
    if history.thumbnails is not None:
        np.save(folder / THUMBNAILS, history.thumbnails)


def read_history(encoder: Path) -> History:
    """Read a store entry's history. One that a study trained from nothing has seen only that study's images."""
    if not (encoder / HISTORY).exists():
        jobs = read_record(encoder)["jobs"]
        phases = (name for job in jobs if job["stage"] == "pretrain" for name, _ in job["settings"]["history"])
        saw_drawn = any(DRAWN in name.split("-") for name in phases)
        return History(saw_imagenet=False, saw_composites=trained_on_composites(jobs), saw_drawn=saw_drawn)
    thumbnails = np.load(encoder / THUMBNAILS) if (encoder / THUMBNAILS).exists() else None
    return History(**read_json(encoder / HISTORY), thumbnails=thumbnails)
