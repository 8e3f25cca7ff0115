"""What a network has been trained on, as far as anything says."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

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
    saw_imagenet: bool | None = None  # None if nothing says
    saw_composites: bool = False
    thumbnails: np.ndarray | None = None  # of the same images, once it is in the store


def write_history(folder: Path, history: History) -> None:
    write_json(folder / HISTORY, {name: value for name, value in vars(history).items() if name != "thumbnails"})
    if history.thumbnails is not None:
        np.save(folder / THUMBNAILS, history.thumbnails)


def read_history(encoder: Path) -> History:
    """Of an entry of the store. One that a study trains has met only that study's training images."""
    if not (encoder / HISTORY).exists():
        return History(saw_imagenet=False, saw_composites=trained_on_composites(read_record(encoder)["jobs"]))
    thumbnails = np.load(encoder / THUMBNAILS) if (encoder / THUMBNAILS).exists() else None
    return History(**read_json(encoder / HISTORY), thumbnails=thumbnails)
