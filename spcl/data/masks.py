"""Read a user's mask, in any of the forms that people keep them in."""

import numpy as np
from PIL import Image

from spcl.data.decode import DEEP_MODES, UPRIGHT, Unreadable, open_image, to_eight_bits, turn_upright

HALF = 128
GREY_WITHIN = 16  # lossy formats tint grey a little
MOST_LABELS = 32  # more colours than this are shades, not labels


def decode_mask(data: bytes, height: int, width: int, image_orientation: int) -> np.ndarray:
    """(height, width) uint8, 255 on the object and 0 elsewhere, aligned with the upright photograph."""
    image, orientation = open_image(data)
    mask = turn_upright(Image.fromarray(_coverage(image)), orientation)
    if not _same_shape(mask, height, width) and orientation == UPRIGHT:
        mask = turn_upright(mask, image_orientation)  # drawn by a program that ignored the photograph's EXIF
    if not _same_shape(mask, height, width):
        raise Unreadable(f"{image.width} × {image.height} is not the shape of its image, {width} × {height}")
    resampling = Image.Resampling.BOX if mask.width > width else Image.Resampling.BILINEAR
    return (np.asarray(mask.resize((width, height), resampling)) >= HALF).astype(np.uint8) * 255


def _same_shape(mask: Image.Image, height: int, width: int) -> bool:
    """Whether one is the other at another scale, give or take a pixel of the smaller."""
    return abs(mask.width * height - mask.height * width) <= max(*mask.size, height, width)


def _coverage(image: Image.Image) -> np.ndarray:
    """(H, W) uint8: how much of each pixel is object."""
    if image.mode.startswith(DEEP_MODES):
        values = np.asarray(image)
        fits_a_byte = values.min() >= 0 and values.max() <= 255 and (image.mode != "F" or values.max() > 1)
        grey = values.astype(np.uint8) if fits_a_byte else to_eight_bits(values)
    else:
        if image.has_transparency_data and (alpha := np.asarray(image.convert("RGBA"))[..., 3]).min() < 255:
            return alpha
        grey = np.asarray(image.convert("L")) if image.mode in ("1", "L", "LA") else _from_colours(image)
    return grey * 255 if grey.max() == 1 else grey


def _from_colours(image: Image.Image) -> np.ndarray:
    rgb = image.convert("RGB")
    colours = np.asarray(rgb)
    brightest = colours.max(axis=2)
    if (brightest - colours.min(axis=2)).max() <= GREY_WITHIN:
        return brightest
    has_black = brightest.min() == 0
    if image.mode == "P" or (has_black and rgb.getcolors(MOST_LABELS)):
        background = brightest == 0 if has_black else np.asarray(image) == 0
        return np.where(background, 0, 255).astype(np.uint8)
    level = brightest / brightest.max()
    if (level < 0.1).mean() + (level > 0.9).mean() < 0.8 or (level > 0.5).all():
        raise Unreadable("it has colours, but neither a black background nor transparency")
    return (255 * level).astype(np.uint8)


def count_degenerate(masks: np.ndarray) -> dict[str, int]:
    """How many of (N, 1, S, S) masks have no object, and how many no background."""
    return {
        "images": len(masks),
        "blank": sum(bool(mask.max() < HALF) for mask in masks),
        "full": sum(bool(mask.min() >= HALF) for mask in masks),
    }
