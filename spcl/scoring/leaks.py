"""Detect held-out images that leaked into the training of a model or its classifier."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np

from spcl.datasets.stimuli import is_imagenet_training_image
from spcl.models.history import History, read_history
from spcl.packs.duplicates import find_by_signature, find_near_copies
from spcl.packs.originals import THUMBNAILS, read_index
from spcl.packs.packed import read_manifest
from spcl.scoring.predictions import Prediction
from spcl.scoring.scores import Scores

RETEXTURED = "it was trained to ignore textures that are laid on an image in much this way"
DRAWN = "it was trained on edges and silhouettes of photographs, which are much like these"


@dataclass(frozen=True)
class Leaks:
    paths: set[str] = field(default_factory=set)
    reasons: list[str] = field(default_factory=list)

    def score(self, rows: Sequence[Prediction], measure: Callable[[Sequence[Prediction]], Scores]) -> Scores:
        """Set each row's `leaked`. If any row leaked, flag the scores and add those of the other rows."""
        for row in rows:
            row["leaked"] = row["path"] in self.paths
        scores = measure(rows)
        if any(row["leaked"] for row in rows):
            scores.flag_leak("; ".join(self.reasons), rows, measure)
        return scores


@lru_cache(maxsize=1)  # `spcl evaluate` runs a model's evaluations in one process
def find_leaks(index: Path, encoder: Path) -> Leaks:
    """`index` and `encoder` are the store's folders of a data set's index and of a network."""
    saved = read_index(index)
    checksums = {record.path: record.checksum for record in saved.val}
    return _find(checksums, index, read_history(encoder), set(saved.copied))


def find_test_leaks(test: Path, inputs: Mapping[str, Path]) -> Leaks:
    """For a `pack_test` entry. If a job's `inputs` have "images" or "linear", its "index" was trained on."""
    history, manifest = read_history(inputs["encoder"]), read_manifest(test)
    if "images" in inputs or "linear" in inputs:
        checksums = [record.checksum for record in read_index(inputs["index"]).train]
        thumbnails = np.load(inputs["index"] / THUMBNAILS["train"])
        if history.thumbnails is not None:
            thumbnails = np.concatenate([thumbnails, history.thumbnails])
        history = replace(history, checksums=history.checksums + checksums, thumbnails=thumbnails)
    return _find(dict(zip(manifest.paths, manifest.checksums or (), strict=True)), test, history, set())


def _find(checksums: Mapping[str, str], folder: Path, history: History, copied: set[str]) -> Leaks:
    """`checksums` and `folder`'s thumbnails are of the scored images. `copied` have a copy in their training split."""
    paths, known = list(checksums), set(history.checksums)
    trained_on = {path for path in paths if checksums[path] in known}
    if history.thumbnails is not None:
        trained_on |= {paths[row] for row in find_near_copies(history.thumbnails, np.load(folder / THUMBNAILS["val"]))}
    if history.signatures:
        trained_on |= {paths[row] for row in find_by_signature(history.signatures, np.load(folder / THUMBNAILS["val"]))}
    found = {
        "{} held-out images have a copy among the training images": copied,
        "it was trained on {} of the held-out images, or on near copies": trained_on - copied,
    }
    if history.saw_imagenet is not False:  # ImageNet's pixels are not available, so match its file names
        trained = "was trained" if history.saw_imagenet else "may have been trained"
        named = {path for path in paths if is_imagenet_training_image(PurePosixPath(path).stem)}
        found[f"it {trained} on ImageNet, and {{}} held-out images are ImageNet training images"] = named
    reasons = [why.format(f"{len(leaked):,}") for why, leaked in found.items() if leaked]
    return Leaks(set().union(*found.values()), reasons)
