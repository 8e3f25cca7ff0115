"""A head's answers to a labelled set whose folders name some of its classes, or the benchmark's categories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from spcl.data.packed import Manifest
from spcl.datasets.categories import known_categories, match_classes
from spcl.datasets.test_sets import TEST_ROLE
from spcl.evaluation.ood import category_shares
from spcl.evaluation.predictions import Prediction, predict


def packs_of(inputs: Mapping[str, Path]) -> dict[str, Path]:
    return {role.removeprefix(TEST_ROLE): path for role, path in inputs.items() if role.startswith(TEST_ROLE)}


def answer(logits: Tensor, classes: Sequence[str], manifest: Manifest) -> tuple[list[Prediction], str]:
    """A row for each image, and what the head chose among: all its classes, not just those that the set has."""
    choices, kind = list(classes), "classes"
    if None in match_classes(manifest.classes, classes):
        logits, choices, kind = category_shares(logits, classes), known_categories(classes), "categories"
    labels = np.array(match_classes(manifest.classes, choices))[manifest.labels]
    return predict(logits, replace(manifest, classes=choices, labels=labels)), f"{len(choices):,} {kind}"
