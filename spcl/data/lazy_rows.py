"""Images that are decoded only when they are read, behind the part of NumPy's interface that a pack's readers use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class LazyRows:
    shape: tuple[int, ...]  # (N, C, S, S)
    read: Callable[[int], np.ndarray]  # one row, uint8

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *within = index if isinstance(index, tuple) else (index,)
        rows = np.asarray(np.arange(len(self))[first])
        found = np.empty((*rows.shape, *self.shape[1:]), np.uint8)
        for place, row in np.ndenumerate(rows):
            found[place] = self.read(int(row))
        return found[*[slice(None)] * rows.ndim, *within]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
