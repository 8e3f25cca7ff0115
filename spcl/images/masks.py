"""Read a user's mask, in any of the forms that people keep them in.

One file may not show which pixels are the object, so `mask_forms` chooses a reading for the whole data set:

    {}                          light on dark, colour on black, or opaque on transparent
    {"dark": true}              the reverse
    {"void": [255]}             class numbers: all above 0 are object, except these
    {"object": [1, 3]}          exactly these numbers are object
    {"background": [r, g, b]}   colour on this colour
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from spcl.images.decode import DEEP_MODES, UPRIGHT, Unreadable, open_image, to_eight_bits, turn_upright

HALF = 128
GREY_WITHIN = 16  # lossy formats tint grey a little
MOST_LABELS = 32  # more colours than this are shades, not labels
LEAST_TRANSPARENT = 0.01  # a smaller share of transparent pixels may be an accident
Reading = Mapping[str, Any]


def decode_mask(data: bytes, height: int, width: int, image_orientation: int, reading: Reading) -> np.ndarray:
    """(height, width) uint8, 255 on the object and 0 elsewhere, aligned with the upright photograph."""
    image, orientation = open_image(data)
    mask = turn_upright(Image.fromarray(coverage(image, reading)), orientation)
    if not _same_shape(mask, height, width) and orientation == UPRIGHT:
        mask = turn_upright(mask, image_orientation)  # drawn by a program that ignored the photograph's EXIF
    if not _same_shape(mask, height, width):
        raise Unreadable(f"{image.width} × {image.height} is not the shape of its image, {width} × {height}")
    resampling = Image.Resampling.BOX if mask.width > width else Image.Resampling.BILINEAR
    return (np.asarray(mask.resize((width, height), resampling)) >= HALF).astype(np.uint8) * 255


def _same_shape(mask: Image.Image, height: int, width: int) -> bool:
    """Whether the mask has the aspect ratio of the image, to within a pixel of the smaller."""
    return abs(mask.width * height - mask.height * width) <= max(*mask.size, height, width)


def coverage(image: Image.Image, reading: Reading) -> np.ndarray:
    """(H, W) uint8: how much of each pixel is object."""
    alpha = alpha_of(image)
    found = alpha if alpha is not None and not is_stray(alpha, image) else _from_pixels(image, reading)
    return 255 - found if reading.get("dark") else found


def alpha_of(image: Image.Image) -> np.ndarray | None:
    """The alpha channel (H, W), or None if the image is fully opaque."""
    if image.mode.startswith(DEEP_MODES) or not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA"))[..., 3]
    return alpha if alpha.min() < 255 else None


def is_stray(alpha: np.ndarray, image: Image.Image) -> bool:
    """Whether the transparency outlines nothing, and the colours under it hold the mask."""
    is_uniform = alpha.min() == alpha.max() > 0
    if (alpha < HALF).mean() >= LEAST_TRANSPARENT and not is_uniform:
        return False
    if image.convert("RGB").getcolors(MOST_LABELS) and alpha.min() >= HALF:
        return True
    try:
        shades = _from_pixels(image, {})
    except Unreadable:
        return False
    return bool(shades.min() < shades.max())


def grey_values(image: Image.Image) -> np.ndarray | None:
    """(H, W) the file's own numbers, or None if it has colours."""
    if image.mode.startswith(DEEP_MODES):
        return np.asarray(image)
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L"))
    colours = np.asarray(image.convert("RGB"))
    brightest = colours.max(axis=2)
    return brightest if (brightest - colours.min(axis=2)).max() <= GREY_WITHIN else None


def _from_pixels(image: Image.Image, reading: Reading) -> np.ndarray:
    if "background" in reading:
        return _from_colours(image, reading["background"])
    values = grey_values(image)
    if "object" in reading:
        if values is None and image.mode != "P":
            raise Unreadable("it has colours, and mask_object names numbers")
        return _as_mask(np.isin(np.asarray(image) if values is None else values, reading["object"]))
    if values is None:
        return _from_colours(image, None)
    if "void" in reading:
        classes = (values > 0) & ~np.isin(values, reading["void"])
        return _as_mask(classes if classes.any() else values > 0)  # 0 and 255 alone is a mask like any other
    fits_a_byte = values.min() >= 0 and values.max() <= 255 and (image.mode != "F" or values.max() > 1)
    grey = values.astype(np.uint8) if fits_a_byte else to_eight_bits(values)
    return grey * 255 if grey.max() == 1 else grey


def _from_colours(image: Image.Image, background: Sequence[int] | None) -> np.ndarray:
    """The coverage of a coloured mask. The default background is black, or index 0 in a palette without black."""
    rgb = image.convert("RGB")
    distance = np.abs(np.asarray(rgb).astype(np.int16) - (background or 0)).max(axis=2)
    has_background = distance.min() == 0
    if image.mode == "P" and not has_background and not background:
        return _as_mask(np.asarray(image) != 0)
    if (image.mode == "P" and not background) or (has_background and rgb.getcolors(MOST_LABELS)):
        return _as_mask(distance > 0)
    if distance.max() <= GREY_WITHIN:
        return np.zeros(distance.shape, np.uint8)
    level = distance / distance.max()
    if (level < 0.1).mean() + (level > 0.9).mean() < 0.8 or (level > 0.5).all():
        raise Unreadable("it has colours, but neither a plain background nor transparency")
    return (255 * level).astype(np.uint8)


def _as_mask(inside: np.ndarray) -> np.ndarray:
    return inside.astype(np.uint8) * 255


def count_degenerate(masks: np.ndarray) -> dict[str, int]:
    """How many of (N, 1, S, S) masks have no object, and how many no background."""
    return {
        "images": len(masks),
        "blank": sum(bool(mask.max() < HALF) for mask in masks),
        "full": sum(bool(mask.min() >= HALF) for mask in masks),
    }
