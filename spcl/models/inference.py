"""Passing a whole pack through a frozen network."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from spcl.augment.views import normalise
from spcl.devices import autocast
from spcl.errors import UserError
from spcl.models.convolutions import FastConv2d
from spcl.models.encoder import GroupedBatchNorm
from spcl.packs.batches import Batches
from spcl.progress import progress

View = Callable[[Tensor, Tensor], Tensor]  # from stored pixels and the originals' sizes, to views of 0 to 255
BATCH_SIZES = {"cpu": 64, "cuda": 512, "mps": 128}  # at most. A CPU is fastest on batches that fit its cache
SMALL_SIDE = 48


def with_folded_norms(network: nn.Module) -> nn.Module:
    """A copy for eval mode, in which a convolution that is paired with a batch norm does the work of both."""
    folded = copy.deepcopy(network).eval()
    for pair in folded.modules():
        if isinstance(pair, nn.Sequential) and len(pair) == 2:
            convolution, norm = cast(tuple[nn.Conv2d, nn.BatchNorm2d], pair)
            if type(convolution) in (nn.Conv2d, FastConv2d) and type(norm) in (nn.BatchNorm2d, GroupedBatchNorm):
                pair[0], pair[1] = nn.utils.fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return folded


class OneDnnLinear(nn.Linear):
    """For fp32 inference on a CPU. torch would call MKL, which is slower on AMD's."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.contiguous().to_mkldnn()).to_dense()


def use_onednn(network: nn.Module) -> None:
    for module in network.modules() if torch.backends.mkldnn.is_available() else ():
        if type(module) is nn.Linear:
            module.__class__ = OneDnnLinear


@torch.no_grad()
def embed(
    network: nn.Module,
    images: Batches,
    view: View,
    dtype: torch.dtype,
    rows: np.ndarray | None = None,
    side: int | None = None,
) -> Tensor:
    """`network`'s float32 outputs in eval mode, for a `view` of each of `rows` (default: all).

    If the views' `side` is given and is small, batches are larger.
    """

    def run(pixels: Tensor, sizes: Tensor) -> Tensor:
        views = normalise(view(pixels, sizes) / 255)
        with autocast(pixels.device, dtype):
            return network(views)

    was_training = network.training
    network.eval()
    batch_size = BATCH_SIZES[images.device.type] * (4 if side and side <= SMALL_SIDE else 1)
    count = len(images) if rows is None else len(rows)
    batches = progress(images.in_order(batch_size, rows), "embedding batches", -(-count // batch_size))
    at_once = batch_size
    outputs = None  # one allocation: many small ones between the activations would fragment the heap
    for index, (numbers, pixels) in enumerate(batches):
        output, at_once = in_parts(run, (pixels, images.sizes[numbers]), at_once)
        if outputs is None:
            outputs = torch.empty(count, output.shape[1], device=images.device)
        outputs[index * batch_size : (index + 1) * batch_size] = output
    network.train(was_training)
    assert outputs is not None, "no rows to embed"
    return outputs


def in_parts(run: Callable[..., Tensor], batch: Sequence[Tensor], at_once: int) -> tuple[Tensor, int]:
    """`run(*batch)`, and how many images fit on the device at once, which is halved until they do."""
    while at_once:
        with suppress(torch.OutOfMemoryError):
            return torch.cat(list(map(run, *(each.split(at_once) for each in batch)))), at_once
        at_once //= 2
    raise UserError("The GPU has too little free memory to score even one image. Free some, or set device=cpu.")
