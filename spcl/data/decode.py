"""Turn image files into upright uint8 arrays, by their content and whatever their names say."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from spcl.errors import UserError

MAX_PIXELS = 150_000_000
FORMATS = {"JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF"}
UPRIGHT = 1
TURNS = {  # EXIF orientation to what undoes it
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DEEP_MODES = ("I", "F")  # the first letter of every mode with more than 8 bits

Image.MAX_IMAGE_PIXELS = None  # open_image has a limit of its own, with a clearer message
Image.init()
_DECODERS = [name for name in Image.ID if name in FORMATS]


class Unreadable(UserError):
    """Says why, but not which file."""


def open_image(data: bytes) -> tuple[Image.Image, int]:
    """The decoded image as it is stored, and its EXIF orientation."""
    try:
        image = Image.open(io.BytesIO(data), formats=_DECODERS)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width} × {image.height} is over the limit of {MAX_PIXELS:,} pixels")
        image.load()  # turns a TIFF upright, and drops its orientation
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except UnidentifiedImageError as error:
        raise Unreadable("not in an image format that spcl reads" if data else "empty file") from error
    except MemoryError:
        raise  # no fault of the file's, so it must never be skipped
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise Unreadable(str(error)) from error
    return image, orientation if orientation in TURNS else UPRIGHT


def turn_upright(image: Image.Image, orientation: int) -> Image.Image:
    return image if orientation == UPRIGHT else image.transpose(TURNS[orientation])


def decode_image(data: bytes) -> tuple[np.ndarray, int]:
    """(H, W, 3) uint8 upright RGB, transparency laid over white, and the orientation it was stored in."""
    image, orientation = open_image(data)
    if image.mode.startswith(DEEP_MODES):
        image = Image.fromarray(to_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(turn_upright(image.convert("RGB"), orientation)), orientation


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Floats span 0 to 1, and integers 0 to 65,535."""
    white = 1 if values.dtype.kind == "f" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise Unreadable(f"its {values.dtype} values lie outside 0 to {white}")
    return np.rint(values.astype(np.float32) * (255 / white)).astype(np.uint8)


def read_image(path: Path) -> np.ndarray:
    """(H, W, 3) uint8 RGB, upright."""
    try:
        return decode_image(path.read_bytes())[0]
    except (OSError, Unreadable) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UserError(f"Cannot read {path}: {reason}. Replace or remove it.") from error


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Stretch uint8 (H, W) or (H, W, 3), antialiased. Bicubic, as training resamples the result again."""
    return np.array(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))
