"""What a phase clusters. Each source gives one embedding for every pretraining image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spcl.augment.crops import centre_view, whole_view
from spcl.config.settings import Settings
from spcl.randomness import generator

PIXEL_VARIANCE = 1 / 12


@dataclass(frozen=True)
class PrototypeSource:
    pack: str  # "images" or "masks"
    view: Callable[[Settings, Tensor, Tensor], Tensor]  # of stored pixels, given the originals' sizes
    donors: Callable[[int, int], np.ndarray] | None = None  # (images, seed) to the row that stands in for each


def other_images(count: int, seed: int) -> np.ndarray:
    """For each image another one, the same in every epoch: the next in a random ring."""
    ring = generator(seed, "donors").permutation(count)
    donors = np.empty(count, np.int64)
    donors[ring] = np.roll(ring, 1)
    return donors


def squares(masks: Tensor, sizes: Tensor) -> Tensor:
    """For `masks` (B, 1, S, S), 0 to 255, squares of the same area and centre in the originals' geometry.

    The area is kept exactly: a square that would cross the frame moves inside it, and one that is wider
    than the frame grows along it.
    """
    side = masks.shape[-1]
    object_ = masks[:, 0].float() / 255
    profiles = torch.stack([object_.mean(dim=2), object_.mean(dim=1)], dim=1)  # (B, 2, S), down and across
    area = profiles[:, :1].mean(dim=2)  # (B, 1), as a share of the frame
    edges = torch.arange(side, device=masks.device) / side
    centre = (profiles * (edges + 0.5 / side)).mean(dim=2) / area.clamp(min=1e-9)  # (B, 2)
    extent = ((area * sizes.prod(dim=1, keepdim=True)).sqrt() / sizes).clamp(max=1).maximum(area)
    start = (centre - extent / 2).clamp(min=0).minimum(1 - extent)[..., None]
    covered = ((start + extent[..., None]).minimum(edges + 1 / side) - start.maximum(edges)).clamp(min=0) * side
    return 255 * covered[:, None, 0, :, None] * covered[:, None, 1, None, :]


def ellipses(masks: Tensor) -> Tensor:
    """For float `masks` (B, 1, S, S), 0 to 255, ellipses with their centres and the shape of their second moments.

    Each grows until it has its mask's area, even where the frame cuts it. Moments stretch with the image, so the
    originals' sizes do not matter.
    """
    weights = masks.flatten(1) / 255  # (B, S·S)
    area = weights.sum(dim=1, keepdim=True)
    shares = weights / area.clamp(min=1e-9)
    places = torch.cartesian_prod(*[torch.arange(masks.shape[-1], device=masks.device).float()] * 2)
    down, across = (axis - (shares * axis).sum(dim=1, keepdim=True) for axis in places.T)
    tall, wide, tilt = ((shares * each).sum(dim=1, keepdim=True) for each in (down**2, across**2, down * across))
    slope_down = (wide + PIXEL_VARIANCE) * down - tilt * across
    slope_across = (tall + PIXEL_VARIANCE) * across - tilt * down
    radii = (down * slope_down + across * slope_across).clamp(min=0).sqrt()  # equal along each ellipse
    rim = radii.sort(dim=1).values.gather(1, area.long().clamp(max=len(places) - 1))
    depth = (rim - radii) * radii.clamp(min=1e-6) / torch.hypot(slope_down, slope_across).clamp(min=1e-6)  # in pixels
    return 255 * ((depth + 0.5).clamp(0, 1) * (area >= 0.5)).view(masks.shape)


def centre(settings: Settings, pixels: Tensor, sizes: Tensor) -> Tensor:
    return centre_view(pixels, sizes, settings.image_size, settings.centre_crop)


def whole(settings: Settings, masks: Tensor, sizes: Tensor) -> Tensor:
    """The uncropped mask, since a crop would cut the outline that is to be clustered."""
    return whole_view(masks, settings.image_size)


def box(settings: Settings, masks: Tensor, sizes: Tensor) -> Tensor:
    return whole(settings, squares(masks, sizes), sizes)


def ellipse(settings: Settings, masks: Tensor, sizes: Tensor) -> Tensor:
    return ellipses(whole(settings, masks, sizes))


SOURCES = {
    "photographs": PrototypeSource("images", centre),
    "silhouettes": PrototypeSource("masks", whole),
    "shuffled silhouettes": PrototypeSource("masks", whole, donors=other_images),
    "boxes": PrototypeSource("masks", box),
    "ellipses": PrototypeSource("masks", ellipse),
}
