"""Crops, drawn in each original's geometry and cut from its row of a pack.

A box is (top, left, height, width) as shares of the image's sides, so it names the same region however
the image is stretched. A negative width runs right to left: a horizontal flip.
"""

from math import ceil, sqrt

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from spcl.packs.packed import Pack

ASPECT_RANGE = (3 / 4, 4 / 3)
ATTEMPTS = 10


def draw_boxes(sizes: np.ndarray, least_area: float, rng: np.random.Generator, flip: bool = True) -> np.ndarray:
    """Boxes (N, 4) for originals of `sizes` (N, 2), distributed as RandomResizedCrop's. `flip` mirrors half."""
    count = len(sizes)
    height, width = sizes.T.astype(np.float64)
    # An image that no attempt fits keeps the largest central box of an allowed aspect.
    extent = np.stack(
        [np.minimum(height, np.round(width / ASPECT_RANGE[0])), np.minimum(width, np.round(height * ASPECT_RANGE[1]))],
        axis=1,
    )
    placed = np.zeros(count, bool)
    for _ in range(ATTEMPTS):
        area = height * width * rng.uniform(least_area, 1, count)
        aspect = np.exp(rng.uniform(np.log(ASPECT_RANGE[0]), np.log(ASPECT_RANGE[1]), count))
        attempt = np.round(np.sqrt(np.stack([area / aspect, area * aspect], axis=1)))
        fits = ~placed & ((attempt > 0) & (attempt <= sizes)).all(axis=1)
        extent[fits] = attempt[fits]
        placed |= fits
    slack = sizes - extent
    corner = np.where(placed[:, None], np.floor(rng.random((count, 2)) * (slack + 1)), slack // 2)
    boxes = np.concatenate([corner / sizes, extent / sizes], axis=1)
    flipped = (rng.random(count) < 0.5) & flip
    boxes[flipped, 1] += boxes[flipped, 3]
    boxes[flipped, 3] *= -1
    return boxes.astype(np.float32)


def crop(pixels: Tensor, boxes: Tensor, size: int, shapes: Tensor | None = None) -> Tensor:
    """Cut `boxes` (B, 4) from `pixels` as float32 (B, C, size, size), on the input's scale.

    `pixels` is (B, C, H, W), or (B, C, P) with the `shapes` (B, 2) that were flattened.
    Antialiased bilinear resampling is separable, so a batch takes two matrix products.
    """
    if pixels.ndim == 3:
        assert shapes is not None
        shapes = shapes.long()
        spans = _in_whole_pixels(boxes, shapes)
        if pixels.device.type == "cpu" and not torch.compiler.is_compiling():
            return _crop_one_by_one(pixels, spans, size, shapes)
        pixels, boxes = _windows(pixels, spans, shapes)
    batch, channels, height, width = pixels.shape
    rows = _resampling_weights(boxes[:, 0], boxes[:, 2], height, size)  # (B, size, H)
    columns = _resampling_weights(boxes[:, 1], boxes[:, 3], width, size)  # (B, size, W)
    narrowed = pixels.float().reshape(batch, channels * height, width) @ columns.mT.contiguous()
    return rows[:, None] @ narrowed.view(batch, channels, height, size)


def centre_view(pixels: Tensor, sizes: Tensor, size: int, fraction: float) -> Tensor:
    """The central square whose side is `fraction` of the shorter one. `sizes` are `Pack.proportions`."""
    extent = fraction * sizes.amin(dim=1, keepdim=True) / sizes
    return crop(pixels, torch.cat([(1 - extent) / 2, extent], dim=1), size, sizes)


def central_views(pack: Pack, rows: np.ndarray, size: int, fraction: float) -> Tensor:
    """`centre_view` of a few of a pack's rows."""
    return centre_view(torch.from_numpy(pack.pixels[rows]), torch.from_numpy(pack.proportions[rows]), size, fraction)


def as_uint8(views: Tensor) -> np.ndarray:
    """(..., C, H, W) on the scale 0 to 255, to pictures (..., H, W, C)."""
    return views.movedim(-3, -1).round().clamp(0, 255).byte().cpu().numpy()


def whole_view(pixels: Tensor, size: int) -> Tensor:
    """All of each image, stretched to a square. See `crop`."""
    corners = torch.zeros(len(pixels), 2, device=pixels.device)
    return crop(pixels, torch.cat([corners, corners + 1], dim=1), size)


def _in_whole_pixels(boxes: Tensor, shapes: Tensor) -> Tensor:
    """(B, 5): each box's top, left, height and width in its stored image, and 1 if it is flipped."""
    start, end = boxes[:, :2] * shapes, (boxes[:, :2] + boxes[:, 2:]) * shapes
    corner = torch.minimum(start, end).round().long().minimum(shapes - 1)
    extent = (torch.maximum(start, end).round().long() - corner).clamp(min=1)
    return torch.cat([corner, extent, (boxes[:, 3:] < 0).long()], dim=1)


def _crop_one_by_one(pixels: Tensor, spans: Tensor, size: int, shapes: Tensor) -> Tensor:
    """The same crops as `_windows` leads to, several times quicker on a CPU."""
    views = []
    for row, (rows, columns), (top, left, height, width, is_flipped) in zip(
        pixels, shapes.tolist(), spans.tolist(), strict=True
    ):
        part = row[:, : rows * columns].view(1, -1, rows, columns)[..., top : top + height, left : left + width]
        view = F.interpolate(part.float(), size, mode="bilinear", antialias=True)
        views.append(view.flip(-1) if is_flipped else view)
    return torch.cat(views)


def _windows(pixels: Tensor, spans: Tensor, shapes: Tensor) -> tuple[Tensor, Tensor]:
    """A square of pixels that starts at each box's corner, and the box as shares of that square.

    No box is more oblong than ASPECT_RANGE, so one side serves for all, and a compiled step keeps its shapes.
    """
    batch, channels, area = pixels.shape
    side = ceil(sqrt(area * ASPECT_RANGE[1])) + 2
    places = (spans[:, :2, None] + torch.arange(side, device=pixels.device)).minimum(shapes[..., None] - 1)
    index = places[:, 0, :, None] * shapes[:, 1, None, None] + places[:, 1, None, :]
    windows = pixels.gather(2, index.view(batch, 1, -1).expand(-1, channels, -1))
    height, width, is_flipped = spans[:, 2:].unbind(1)
    boxes = torch.stack([torch.zeros_like(height), width * is_flipped, height, width * (1 - 2 * is_flipped)], dim=1)
    return windows.view(batch, channels, side, side), boxes / side


def _resampling_weights(start: Tensor, extent: Tensor, stored: int, size: int) -> Tensor:
    start, extent = (start * stored)[:, None, None], (extent * stored)[:, None, None]
    sources = torch.arange(stored, device=start.device) + 0.5
    targets = start + extent * ((torch.arange(size, device=start.device) + 0.5) / size)[:, None]
    sharpness = (size / extent.abs()).clamp(max=1)
    # Pixels that only touch the box's edge lie outside it, as if it were cut out before resizing.
    inside = (sources - (start + extent / 2)).abs() < extent.abs() / 2 + 0.499
    weights = (sources * sharpness - targets * sharpness).abs_().neg_().add_(1).clamp_(min=0).mul_(inside)
    return weights.div_(weights.sum(dim=2, keepdim=True))
