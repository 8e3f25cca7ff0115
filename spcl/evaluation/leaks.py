"""Detect held-out images that leaked into the training of a model or its classifier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np

from spcl.data.duplicates import find_near_copies
from spcl.data.originals import THUMBNAILS, read_index
from spcl.datasets.stimuli import is_imagenet_training_image
from spcl.evaluation.predictions import Prediction
from spcl.evaluation.scores import Scores
from spcl.models.history import History, read_history


@dataclass(frozen=True)
class Leaks:
    paths: set[str] = field(default_factory=set)
    reasons: list[str] = field(default_factory=list)

    def score(self, rows: Sequence[Prediction], measure: Callable[[Sequence[Prediction]], Scores]) -> Scores:
        """Set each row's `leaked`. If any row leaked, flag the scores and add those of the other rows."""
        for row in rows:
            row["leaked"] = row["path"] in self.paths
        scores = measure(rows)
        unleaked = [row for row in rows if not row["leaked"]]
        if len(unleaked) < len(rows):
            left, scored = (len({row["path"] for row in each}) for each in (unleaked, rows))
            reason = f"{'; '.join(self.reasons)}; {left:,} of the {scored:,} scored images have no known leak"
            scores.flag_leak(reason, unleaked, measure)
        return scores


@lru_cache(maxsize=1)  # `spcl evaluate` runs a model's evaluations in one process
def find_leaks(index: Path, encoder: Path) -> Leaks:
    """`index` and `encoder` are the store's folders of a data set's index and of a network."""
    found = {why: paths for why, paths in _by_reason(index, read_history(encoder)) if paths}
    return Leaks(set().union(*found.values()), [why.format(f"{len(paths):,}") for why, paths in found.items()])


def _by_reason(folder: Path, history: History) -> Iterator[tuple[str, set[str]]]:
    index = read_index(folder)
    paths = [record.path for record in index.splits["val"]]
    yield "{} held-out images have a copy among the training images", set(index.copied)
    checksums = set(history.checksums)
    trained_on = {record.path for record in index.splits["val"] if record.checksum in checksums}
    if history.thumbnails is not None:
        trained_on |= {paths[row] for row in find_near_copies(history.thumbnails, np.load(folder / THUMBNAILS))}
    yield "it was trained on {} of the held-out images, or on near copies", trained_on - set(index.copied)
    if history.saw_imagenet is not False:  # ImageNet's pixels are not available, so match its file names
        trained = "was trained" if history.saw_imagenet else "may have been trained"
        named = {path for path in paths if is_imagenet_training_image(PurePosixPath(path).stem)}
        yield f"it {trained} on ImageNet, and {{}} held-out images are ImageNet training images", named
