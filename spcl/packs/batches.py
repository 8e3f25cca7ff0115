"""Batches of a pack, on the device: streamed from the memory map, or resident where that has been found to fit."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from spcl.packs.packed import Pack
from spcl.parallel import read_ahead

SPARE_SHARE = 0.1  # of a GPU's memory, which a pack never takes
BATCHES_AHEAD = 4
UPLOAD_ROWS = 1024


class Batches:
    def __init__(self, pack: Pack, device: torch.device, resident: bool = False) -> None:
        self.pack = pack
        self.device = device
        self.sizes = torch.from_numpy(pack.proportions).to(device)
        self._resident = self._upload() if resident else None

    def __len__(self) -> int:
        return len(self.pack)

    def keep_on_device_if_it_fits(self) -> None:
        """Call it once the network has run at full size, so that its memory is measured and not guessed."""
        if self.device.type != "cuda" or self._resident is not None or not isinstance(self.pack.pixels, np.ndarray):
            return
        free, total = torch.cuda.mem_get_info(self.device)
        # torch may have given back memory that the next step will take again.
        returned = torch.cuda.max_memory_reserved(self.device) - torch.cuda.memory_reserved(self.device)
        if self.pack.pixels.nbytes < free - returned - SPARE_SHARE * total:
            self._resident = self._upload()

    def fetch(self, batches: Sequence[np.ndarray]) -> Iterator[tuple[Tensor, Tensor]]:
        """For each array of row numbers, those numbers and their rows of the pack, on the device."""
        if not len(batches):
            return
        on_device = torch.from_numpy(np.concatenate(batches)).to(self.device).split([len(rows) for rows in batches])
        if self._resident is not None:
            yield from ((rows, self._resident[rows]) for rows in on_device)
        elif self.device.type != "cuda":  # a reading thread would only take turns with the network
            yield from zip(on_device, (self._read(rows).to(self.device) for rows in batches), strict=True)
        else:
            yield from zip(on_device, self.stream(batches), strict=True)

    def in_order(self, batch_size: int, rows: np.ndarray | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        rows = np.arange(len(self)) if rows is None else rows
        return self.fetch([rows[start : start + batch_size] for start in range(0, len(rows), batch_size)])

    def stream(self, batches: Sequence[np.ndarray]) -> Iterator[Tensor]:
        """Read ahead on threads, so that the device does not wait for the disk."""
        for pixels in read_ahead(self._read, batches, BATCHES_AHEAD, BATCHES_AHEAD):
            yield pixels.to(self.device, non_blocking=True)

    def _read(self, rows: np.ndarray) -> Tensor:
        pixels = torch.from_numpy(self.pack.pixels[rows])
        if self.device.type != "cuda":
            return pixels
        with torch.cuda.device(self.device):  # a new thread would open a context on the first GPU
            return pixels.pin_memory()

    def _upload(self) -> Tensor:
        pixels = torch.empty(self.pack.pixels.shape, dtype=torch.uint8, device=self.device)
        for start in range(0, len(self), UPLOAD_ROWS):
            rows = slice(start, start + UPLOAD_ROWS)
            pixels[rows] = torch.from_numpy(np.array(self.pack.pixels[rows]))
        return pixels
