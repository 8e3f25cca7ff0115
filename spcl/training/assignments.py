"""Each epoch's cluster assignments, which training saves for the evaluations `ami` and `prototypes`."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from torch import Tensor

from spcl.files import replacing
from spcl.models.checkpoints import damaged

ASSIGNMENTS = "assignments"  # a folder with epoch<n>.npz, which holds an array k<K> for each clustering


def save_assignments(folder: Path, epoch: int, by_count: dict[int, Tensor]) -> None:
    """Each image's cluster at each K. They are signed, since an image that was left out has -1."""
    arrays: dict[str, Any] = {
        f"k{count}": each.cpu().numpy().astype(np.min_scalar_type(-count)) for count, each in by_count.items()
    }
    with replacing(folder / ASSIGNMENTS / f"epoch{epoch}.npz") as scratch:
        np.savez(scratch, **arrays)


def load_assignments(folder: Path, epoch: int) -> dict[int, np.ndarray]:
    path = folder / ASSIGNMENTS / f"epoch{epoch}.npz"
    try:
        with np.load(path) as arrays:
            return {int(name[1:]): each.astype(np.int64) for name, each in arrays.items()}
    except (FileNotFoundError, BadZipFile, EOFError, ValueError) as error:
        raise damaged(path, str(error), folder) from error
