"""Choosing the images that a report shows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from spcl.augment.crops import centre_view
from spcl.data.packed import Manifest, Pack, read_pack
from spcl.errors import UserError, suggest
from spcl.training.randomness import generator

STYLE_ROLE = "style:"


def pick_rows(manifest: Manifest, count: int, named: Sequence[str] = ()) -> np.ndarray:
    """The `named` images, or `count` by a fixed seed from as many classes as can be. No model has a say."""
    if named:
        for name in named:
            if name not in manifest.paths:
                hint = suggest(name, manifest.paths)
                hint = hint if hint.startswith("Did") else f"Paths look like {manifest.paths[0]!r}."
                raise UserError(f"smoothgrad_images: {name!r} is not a held-out image. {hint}")
        return np.array([manifest.paths.index(name) for name in named])
    order = generator(0, "samples").permutation(len(manifest))
    firsts = np.sort(np.unique(manifest.labels[order], return_index=True)[1])
    return np.concatenate([order[firsts], np.delete(order, firsts)])[:count]


def pictures(pack: Pack, rows: np.ndarray, size: int, fraction: float) -> Tensor:
    """Central views (n, C, size, size), 0 to 255."""
    return centre_view(torch.from_numpy(pack.pixels[rows]), torch.from_numpy(pack.manifest.sizes[rows]), size, fraction)


def as_uint8(views: Tensor) -> np.ndarray:
    """(..., C, H, W) on the scale 0 to 255, to (..., H, W, C) for display."""
    return views.movedim(-3, -1).round().clamp(0, 255).byte().cpu().numpy()


def styled_packs(inputs: Mapping[str, Path]) -> dict[str, Pack]:
    return {
        role.removeprefix(STYLE_ROLE): read_pack(path) for role, path in inputs.items() if role.startswith(STYLE_ROLE)
    }
