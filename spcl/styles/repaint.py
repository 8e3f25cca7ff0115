"""Repainting a whole pack, in shards that outlive a killed attempt."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spcl.errors import UserError
from spcl.files import replacing
from spcl.packs.packed import Pack, as_png, write_compressed_pack
from spcl.progress import progress
from spcl.styles.views import central_squares

SHARD_ROWS = 256
BATCH_PIXELS = 2**18

# From (B, 3, S, S) images in [0, 1] to repainted ones of the same shape, which may overshoot that range.
Paint = Callable[[Tensor], Tensor]


class Stylist(NamedTuple):
    """What a style backend returns."""

    paint: Paint
    loss_from: str | None = None  # a digest of the network in the style loss, whose scores on these images are inflated


def repaint_pack(pack: Pack, paint: Paint, out: Path, device: torch.device) -> None:
    """Write to `out` a pack of `pack`'s squares, repainted."""
    shards = {
        out / "shards" / f"{start}.npy": np.arange(start, min(start + SHARD_ROWS, len(pack)))
        for start in range(0, len(pack), SHARD_ROWS)
    }
    for path in progress([path for path in shards if not path.exists()], "repainting shards"):
        with replacing(path) as scratch:
            np.save(scratch, repaint_rows(pack, shards[path], paint, device))
    pngs = (as_png(row.transpose(1, 2, 0)) for path in shards for row in read_shard(path))
    write_compressed_pack(out, pack.manifest, pack.side, pngs)
    shutil.rmtree(out / "shards")


@torch.no_grad()
def repaint_rows(pack: Pack, rows: np.ndarray, paint: Paint, device: torch.device) -> np.ndarray:
    """(len(rows), 3, S, S) uint8."""
    batch_size = max(1, BATCH_PIXELS // pack.pixels.shape[-1] ** 2)
    batches = []
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        painted = paint(central_squares(pack, batch, device)).cpu()
        broken = batch[~painted.flatten(1).isfinite().all(dim=1).numpy()]
        if len(broken):
            raise UserError(
                f"Style transfer gave non-finite pixels for {pack.manifest.paths[broken[0]]}. "
                "Check its weights, or choose another painting or style_transfer."
            )
        batches.append((255 * painted.clamp(0, 1)).round().byte().numpy())
    return np.concatenate(batches)


def read_shard(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (ValueError, EOFError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete it and run again.") from error
