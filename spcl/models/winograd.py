"""3 × 3 convolutions in a quarter of the multiplications (Lavin and Gray, 2016), for fp32 on a CPU.

Along one axis, a tile's outputs are Aᵀ·((G·kernel) ⊙ (B·inputs)), where B is their Bᵀ. Summed over channels, each
of the P products in ⊙ is one of matrices. A tile has P² of them over both axes.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

TILE = 4
POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # and infinity. These round less than whole numbers do
TILES_A_THREAD, MOST_TILES = 256, 1024  # at once, so that they stay in the cache
# B, G and A for sides on which the kernel sees mostly padding
SHORT_SIDES = {
    1: ([[0, 1, 0]], [[0, 1, 0]], [[1]]),
    2: ([[0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]], [[0, 1, 0], [0, -1, 1], [1, -1, 0]], [[1, 1], [1, 0], [0, 1]]),
}


def convolve(maps: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
    """`F.conv2d` with a padding of 1. The result is channels-last."""
    plan = _plan(tuple(maps.shape[2:]), stride, min(TILES_A_THREAD * torch.get_num_threads(), MOST_TILES))
    return _Convolution.apply(maps, weight, plan)


def _toom_cook(outputs: int, taps: int) -> tuple[Tensor, ...]:
    """B, G and A of one tile, which evaluate polynomials at the points and interpolate their product."""
    count = outputs + taps - 1
    points = torch.tensor(POINTS[: count - 1], dtype=torch.float64)
    b, g, a = (torch.cat([torch.vander(points, n, increasing=True), torch.eye(n)[-1:]]) for n in (count, taps, outputs))
    return b.inverse().T.round(decimals=12).float(), g.float(), a.float()


def _tile_axis(side: int, stride: int) -> tuple[Tensor, ...]:
    """B (T, P, side), G (P, 3) and A (T, P, side / stride), for an axis of T tiles that take P products each."""
    length = -(-side // stride)
    tile = min(TILE, length)
    if stride == 2:  # the middle tap alone sees the even pixels, and the other two share the odd ones
        b, g, a = _toom_cook(tile, 2)
        order = torch.cat([torch.arange(0, 2 * tile + 1, 2), torch.arange(1, 2 * tile, 2)]).argsort()
        b, g = torch.block_diag(b, torch.eye(tile))[:, order], torch.block_diag(g, torch.ones(tile, 1))[:, [0, 2, 1]]
        a = torch.cat([a, torch.eye(tile)])
    else:
        b, g, a = map(Tensor, SHORT_SIDES[side]) if side in SHORT_SIDES else _toom_cook(tile, 3)
    starts = range(0, length, tile)
    inputs = torch.stack([F.pad(b, (start * stride, side))[:, 1 : side + 1] for start in starts])
    return inputs, g, torch.stack([F.pad(a, (start, side))[:, :length] for start in starts])


class _Transform:
    """Multiplies each image's rows of channels by one sparse matrix, for up to `images` images."""

    def __init__(self, matrix: Any, images: int) -> None:
        from scipy import sparse

        self.rows, self.columns = matrix.shape
        every = sparse.kron(sparse.eye(images, dtype=matrix.dtype), matrix, "csr")
        self.starts, self.indices, self.weights = map(torch.from_numpy, (every.indptr, every.indices, every.data))

    def __call__(self, rows: Tensor) -> Tensor:
        """`embedding_bag` is three times as fast as torch's sparse product."""
        count = len(rows) // self.columns * self.rows
        end = int(self.starts[count])
        weights = self.weights[:end]
        return F.embedding_bag(self.indices[:end], rows, self.starts[:count], mode="sum", per_sample_weights=weights)


class _Plan(NamedTuple):
    images: int  # at once
    output_size: tuple[int, int]
    kernel: Tensor  # G over both axes, (P², 9)
    from_inputs: _Transform
    to_inputs: _Transform
    from_outputs: _Transform
    to_outputs: _Transform


@lru_cache(32)
def _plan(size: tuple[int, ...], stride: tuple[int, ...], tiles: int) -> _Plan:
    from scipy import sparse  # most jobs never need it

    b, g, a = zip(*map(_tile_axis, size, stride), strict=True)
    images = max(1, tiles // (len(b[0]) * len(b[1])))
    transforms = []
    for down, across in (b, a):
        matrix = sparse.vstack([sparse.kron(row.numpy(), column.numpy(), "coo") for row in down for column in across])
        transforms += [_Transform(matrix, images), _Transform(matrix.T, images)]
    return _Plan(images, (a[0].shape[2], a[1].shape[2]), torch.kron(*g), *transforms)


def _rows(maps: Tensor) -> Tensor:
    """(B·H·W, C), which is a view if the maps are channels-last."""
    return maps.detach().permute(0, 2, 3, 1).contiguous().flatten(0, 2)


def _by_product(tiles: Tensor, count: int) -> Tensor:
    """From (tiles·P², C) to (P², tiles, C), where `count` is P²."""
    return tiles.view(-1, count, tiles.shape[1]).transpose(0, 1)


def _multiply(tiles: Tensor, kernels: Tensor) -> Tensor:
    """From (tiles·P², C) to (tiles·P², K), by `kernels` (P², C, K)."""
    products = tiles.new_empty(len(tiles), kernels.shape[2])
    torch.bmm(_by_product(tiles, len(kernels)), kernels, out=_by_product(products, len(kernels)))
    return products


def _kernels(weight: Tensor, plan: _Plan) -> Tensor:
    """(P², output channels, input channels)"""
    return torch.bmm(plan.kernel.expand(len(weight), -1, -1), weight.flatten(2).mT).transpose(0, 1)


def _empty_maps(*shape: int) -> Tensor:
    return torch.empty(shape, memory_format=torch.channels_last)


class _Convolution(torch.autograd.Function):
    """The backward pass transforms its inputs again, so that no more is kept than for torch's own convolution."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, plan: _Plan) -> Tensor:
        context.save_for_backward(maps, weight)
        context.plan = plan
        kernels, outputs = _kernels(weight, plan).mT, _empty_maps(len(maps), len(weight), *plan.output_size)
        for part, out in zip(maps.split(plan.images), outputs.split(plan.images), strict=True):
            _rows(out).copy_(plan.to_outputs(_multiply(plan.from_inputs(_rows(part)), kernels)))
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight), plan = context.saved_tensors, context.plan
        kernels, of_maps = _kernels(weight, plan), _empty_maps(*maps.shape)
        count, of_kernels, learns = len(kernels), kernels.new_empty(kernels.shape), context.needs_input_grad[1]
        parts = zip(*(each.split(plan.images) for each in (maps, gradient, of_maps)), strict=True)
        for index, (part, above, out) in enumerate(parts):
            products = plan.from_outputs(_rows(above))
            _rows(out).copy_(plan.to_inputs(_multiply(products, kernels)))
            if learns:
                tiles = _by_product(plan.from_inputs(_rows(part)), count)
                of_kernels.baddbmm_(_by_product(products, count).mT, tiles, beta=min(index, 1))
        if not learns:
            return of_maps, None, None
        of_weight = torch.bmm(plan.kernel.T.expand(len(weight), -1, -1), of_kernels.transpose(0, 1))
        return of_maps, of_weight.mT.unflatten(2, (3, 3)), None
