"""Colour jitter, grey and blur, as torchvision defines them, with each image's own parameters.

Brightness, contrast and saturation are all one blend of an image with black, its mean grey and its grey.
Each image may order the four jitters its own way, so a batch runs three blends, the hue shift, and three
more blends; those that an image does not use leave it as it is.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
LUMA = (0.2989, 0.587, 0.114)
SIGMA_RANGE = (0.1, 2.0)
BLUR_RADIUS = 6  # three times the largest σ
BLENDS = 7  # three before the hue shift, three after it, and grey
COLUMNS = 3 * BLENDS + 2  # in `Appearance.table`


@dataclass(frozen=True)
class Strengths:
    jitter: float
    hue_jitter: float
    jitter_probability: float
    grey_probability: float
    blur_probability: float


@dataclass(frozen=True)
class Appearance:
    factors: np.ndarray  # (N, 4) brightness, contrast, saturation, hue shift
    order: np.ndarray  # (N, 4) the jitters, in the order that they apply
    grey: np.ndarray  # (N,) bool
    sigma: np.ndarray  # (N,) of the blur, or 0

    def table(self) -> np.ndarray:
        """(N, COLUMNS) float32 for `recolour` and `blur`: the blends' weights, the hue shift and σ."""
        rows = np.arange(len(self.order))
        blends = np.zeros((len(rows), BLENDS, 3), np.float32)  # weights of the image, its grey and its mean grey
        blends[..., 0] = 1
        position = self.order.argsort(axis=1)
        for jitter, partner in ((BRIGHTNESS, None), (SATURATION, 1), (CONTRAST, 2)):
            slot = position[:, jitter] + 2 * (position[:, jitter] > position[:, HUE])
            blends[rows, slot, 0] = self.factors[:, jitter]
            if partner:
                blends[rows, slot, partner] = 1 - self.factors[:, jitter]
        blends[self.grey, -1] = (0, 1, 0)
        columns = [blends.reshape(len(rows), -1), self.factors[:, HUE], self.sigma]
        return np.column_stack(columns).astype(np.float32)


def draw_appearance(count: int, strengths: Strengths, rng: np.random.Generator) -> Appearance:
    spread = np.array([strengths.jitter] * 3 + [strengths.hue_jitter])
    jittered = rng.random((count, 1)) < strengths.jitter_probability
    return Appearance(
        factors=np.array([1, 1, 1, 0]) + jittered * spread * rng.uniform(-1, 1, (count, 4)),
        order=rng.random((count, 4)).argsort(axis=1),
        grey=rng.random(count) < strengths.grey_probability,
        sigma=(rng.random(count) < strengths.blur_probability) * rng.uniform(*SIGMA_RANGE, count),
    )


def recolour(images: Tensor, table: Tensor) -> Tensor:
    """Jitter and grey `images` (B, 3, H, W), float32 in [0, 1], in place."""
    blends = table[:, : 3 * BLENDS].reshape(-1, BLENDS, 3, 1, 1, 1)
    for slot in range(BLENDS):
        if slot == 3:
            _shift_hue(images, table[:, -2, None, None])
        own, of_grey, of_mean = blends[:, slot].unbind(1)
        red, green, blue = images.split(1, dim=1)
        grey = (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
        mean = grey.mean(dim=(2, 3), keepdim=True)
        images.mul_(own).add_(grey.mul_(of_grey).add_(mean * of_mean)).clamp_(0, 1)
    return images


def blur(images: Tensor, table: Tensor) -> Tensor:
    """Gaussian blur of square `images` (B, C, S, S), reflected at the edges, as two matrix products."""
    batch, channels, size, _ = images.shape
    offsets = torch.arange(-BLUR_RADIUS, BLUR_RADIUS + 1, device=images.device)
    kernels = (-0.5 * (offsets / table[:, -1:].clamp(min=1e-3)).square()).softmax(dim=1)  # (B, taps)
    kernels = kernels * (kernels > 1e-12)  # denormal numbers slow a CPU down
    pixels = torch.arange(size, device=images.device)
    reflected = (size - 1) - ((size - 1) - (pixels + offsets[:, None]).abs()).abs()  # (taps, S)
    taps = (reflected[..., None] == pixels).flatten(1).float()  # (taps, S × S)
    weights = (kernels @ taps).view(batch, size, size)
    across = images.reshape(batch, channels * size, size) @ weights.mT
    return weights[:, None] @ across.view_as(images)


def _shift_hue(images: Tensor, shift: Tensor) -> None:
    """Turn hue by `shift` of a full circle. The largest and smallest channel values stay as they are."""
    red, green, blue = images.unbind(1)
    high = torch.maximum(torch.maximum(red, green), blue)
    low = torch.minimum(torch.minimum(red, green), blue)
    chroma = high - low
    # Hue in sixths of a turn from red, -3 to 3: its size from where the channels lie between low and high,
    # its sign from green against blue. This needs no branch, which a CPU would not vectorise.
    hue = (high - red).add_(green - low).add_(blue - low).div_(chroma + 1e-12)
    hue = hue.copysign_(green - blue).div_(6).add_(shift)  # in turns
    for channel, centre in ((red, 0), (green, 1 / 3), (blue, 2 / 3)):
        away = hue - centre
        distance = away.sub_(away.round()).abs_()  # around the circle, 0 to 1/2
        channel.copy_(distance.mul_(-6).add_(2).clamp_(0, 1).mul_(chroma).add_(low))


def smooth(images: Tensor, sigma: float) -> Tensor:
    """Gaussian blur of `images` (B, C, H, W), all by one σ."""

    def weights(length: int) -> Tensor:
        places = torch.arange(length, device=images.device)
        distances = (places[:, None] - places).abs() / sigma
        return (-0.5 * distances.square()).masked_fill(distances > 3, -torch.inf).softmax(dim=1).to(images)

    return weights(images.shape[-2]) @ (images.contiguous() @ weights(images.shape[-1]).T)


def sharpen(images: Tensor, amounts: Tensor, sigma: float = 1.2) -> Tensor:
    """An unsharp mask on `images` (B, C, H, W) in [0, 1], by `amounts` (B, 1, 1, 1)."""
    return (images + amounts * (images - smooth(images, sigma))).clamp_(0, 1)
