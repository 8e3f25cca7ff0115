"""Passing a whole pack through a frozen network."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from spcl.augment.views import normalise
from spcl.data.batches import Batches
from spcl.devices import autocast
from spcl.progress import progress

View = Callable[[Tensor, Tensor], Tensor]  # from stored pixels and the originals' sizes, to views of 0 to 255
BATCH_SIZES = {"cpu": 64, "cuda": 512}  # a CPU is fastest on batches that fit its cache


@torch.no_grad()
def embed(
    network: nn.Module, images: Batches, view: View, dtype: torch.dtype, rows: np.ndarray | None = None
) -> Tensor:
    """`network`'s float32 outputs in eval mode, for a `view` of each of `rows` (default: all)."""
    was_training = network.training
    network.eval()
    batch_size = BATCH_SIZES[images.device.type]
    count = len(images) if rows is None else len(rows)
    batches = progress(images.in_order(batch_size, rows), "embedding batches", -(-count // batch_size))
    outputs = None  # one allocation: many small ones between the activations would fragment the heap
    for index, (numbers, pixels) in enumerate(batches):
        views = normalise(view(pixels, images.sizes[numbers]).div_(255))
        with autocast(images.device, dtype):
            output = network(views)
        if outputs is None:
            outputs = torch.empty(count, output.shape[1], device=images.device)
        outputs[index * batch_size : (index + 1) * batch_size] = output
    network.train(was_training)
    assert outputs is not None, "no rows to embed"
    return outputs
