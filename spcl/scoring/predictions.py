"""Per-image predictions, from which every accuracy is computed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from spcl.datasets.categories import known_categories, match_classes
from spcl.datasets.test_sets import TEST_ROLE, is_mapped
from spcl.evaluations.measures import Prediction
from spcl.packs.packed import Manifest, read_manifest
from spcl.scoring.ood import category_shares
from spcl.store.entries import read_record


def predict(scores: Tensor, manifest: Manifest) -> list[Prediction]:
    """One row per image of `scores` (N, classes). `rank` is the true class's; ties go to the earlier class."""
    order = scores.cpu().argsort(dim=1, descending=True, stable=True)
    ranks = 1 + (order == torch.from_numpy(manifest.labels)[:, None]).int().argmax(dim=1)
    columns = (manifest.paths, manifest.labels, order[:, 0].tolist(), ranks.tolist())
    return [
        {"path": path, "label": manifest.classes[label], "prediction": manifest.classes[best], "rank": rank}
        for path, label, best, rank in zip(*columns, strict=True)
    ]


def packs_of(inputs: Mapping[str, Path]) -> dict[str, Path]:
    return {role.removeprefix(TEST_ROLE): path for role, path in inputs.items() if role.startswith(TEST_ROLE)}


def predict_test_set(logits: Tensor, classes: Sequence[str], pack: Path) -> tuple[list[Prediction], str]:
    """A row for each image of a pack, and what the head chose among.

    That is all its classes, not just those that the set has, unless the set maps them to its folders.
    """
    manifest, mapping = read_manifest(pack), read_record(pack)["jobs"][-1]["settings"].get("mapping", {})
    mapping = mapping if is_mapped(mapping, classes) else {}
    named, choices, kind = list(mapping) or manifest.classes, list(classes), "classes"
    if None in match_classes(named, classes):
        logits, choices, kind = category_shares(logits, classes), known_categories(classes), "categories"
    places = np.array(match_classes(named, choices))
    if not mapping:
        rows = predict(logits, replace(manifest, classes=choices, labels=places[manifest.labels]))
        own, labels = np.unique(places[manifest.labels], return_inverse=True)
        if 1 < len(own) < len(choices):  # as ImageNet-R and -A are scored
            among_own = predict(logits[:, own], replace(manifest, labels=labels))
            rows = [row | {"subset_rank": other["rank"]} for row, other in zip(rows, among_own, strict=True)]
        return rows, f"{len(choices):,} {kind}"
    folders = np.array(list(mapping.values()))
    highest = torch.stack([logits[:, places[folders == name]].amax(dim=1) for name in manifest.classes], dim=1)
    return predict(highest, manifest), f"{len(manifest.classes):,} groups of its {kind}"
