"""Per-image predictions, from which every accuracy is computed."""

from typing import Any

import torch
from torch import Tensor

from spcl.data.packed import Manifest

Prediction = dict[str, Any]


def predict(scores: Tensor, manifest: Manifest) -> list[Prediction]:
    """One row per image of `scores` (N, classes). `rank` is the true class's; ties go to the earlier class."""
    order = scores.cpu().argsort(dim=1, descending=True, stable=True)
    ranks = 1 + (order == torch.from_numpy(manifest.labels)[:, None]).int().argmax(dim=1)
    columns = (manifest.paths, manifest.labels, order[:, 0].tolist(), ranks.tolist())
    return [
        {"path": path, "label": manifest.classes[label], "prediction": manifest.classes[best], "rank": rank}
        for path, label, best, rank in zip(*columns, strict=True)
    ]
