"""Turn image files into upright uint8 arrays, by their content and whatever their names say."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from spcl.errors import UserError

MAX_PIXELS = 150_000_000
MAX_ASPECT = 100  # of the longer side to the shorter
FORMATS = {"JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF"}
UPRIGHT = 1
DEEP_MODES = ("I", "F")  # the first letter of every mode with more than 8 bits
PixelRange = tuple[float, float]  # the values of black and white
PNG_METADATA = (b"iCCP", b"tEXt", b"zTXt", b"iTXt", b"pHYs", b"tIME", b"sRGB", b"gAMA", b"cHRM", b"bKGD", b"sBIT")


def _check_chunk(stream: Any, kind: bytes, data: bytes) -> None:
    """Pillow would refuse a PNG for the checksum of a chunk that has no say in its pixels."""
    check = PngImagePlugin.ChunkStream.crc_skip if kind in PNG_METADATA else PngImagePlugin.ChunkStream.crc
    check(stream, kind, data)


PngImagePlugin.PngStream.crc = _check_chunk  # type: ignore[assignment]
Image.MAX_IMAGE_PIXELS = None  # read_header has a limit of its own, with a clearer message
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # or a colour profile of 1 MB would be too large
Image.init()
_DECODERS = [name for name in Image.ID if name in FORMATS]


class Unreadable(UserError):
    """The message gives the reason, and the caller adds the file name."""


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise Unreadable("not in an image format that spcl reads") from error
    except MemoryError:
        raise  # not the file's fault, so the file must not be skipped
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise Unreadable(str(error)) from error


def read_bytes(path: Path, offset: int = 0, length: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise Unreadable(error.strerror) from error


def read_header(stream: BinaryIO) -> Image.Image:
    """Open an image and check its size, without decoding its pixels."""
    with _decoding():
        image = Image.open(stream, formats=_DECODERS)
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(f"{image.width} × {image.height} is over the limit of {MAX_PIXELS:,} pixels")
    return image


def why_refused(header: Any) -> str | None:
    """Why a file is refused although it would decode: the picture would be useless or wrong."""
    if max(header.size) > MAX_ASPECT * min(header.size):
        return f"{header.width} × {header.height} has one side over {MAX_ASPECT} times the other"
    if header.format == "TIFF" and is_deep(header):
        if header.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2 and header.mode in ("RGB", "RGBA"):
            return "its 16-bit colours are stored plane by plane, which spcl cannot read"
        if header.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0:
            return "it has more than 8 bits, with 0 as white, which spcl cannot read"
    return None


def is_deep(header: Any) -> bool:
    """Whether the file has more than 8 bits a channel. For colour, Pillow's mode does not say."""
    if header.mode.startswith(DEEP_MODES):
        return True
    if header.mode not in ("RGB", "RGBA") or not header.tile:
        return False
    if header.format == "TIFF":
        return max(header.tag_v2.get(ExifTags.Base.BitsPerSample, (8,))) == 16
    layout = str(header.tile[0].args)
    return (header.format == "PNG" and ";16" in layout) or (header.format == "PPM" and "65535" in layout)


def open_image(data: bytes) -> tuple[Image.Image, int]:
    """The decoded image as it is stored, and its EXIF orientation."""
    if not data:
        raise Unreadable("empty file")
    image = read_header(io.BytesIO(data))
    if reason := why_refused(image):
        raise Unreadable(reason)
    with _decoding():
        image.load()  # turns a TIFF upright, and drops its orientation
    orientation: Any = None
    with suppress(Unreadable), _decoding():  # EXIF that cannot be parsed gives no orientation
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    return image, orientation if orientation in range(2, 9) else UPRIGHT


def deep_values(data: bytes, image: Image.Image | None = None) -> np.ndarray:
    """The raw values, (H, W) or (H, W, 3 or 4), of a file of more than 8 bits. `image` is from `open_image`."""
    image = image or open_image(data)[0]
    if image.mode.startswith(DEEP_MODES):
        values = np.asarray(image)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise Unreadable("it has values that are not finite")
        is_unsigned = getattr(image, "tag_v2", {}).get(ExifTags.Base.SampleFormat, (1,))[0] == 1
        return values.view(np.uint32) if values.dtype == np.int32 and is_unsigned else values
    import cv2  # Pillow keeps only the upper 8 bits of a colour

    stored = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None or stored.ndim != 3:
        raise Unreadable("its 16-bit colours are in a form that spcl cannot read")
    return stored[..., [2, 1, 0, 3][: min(stored.shape[2], len(image.mode))]]  # a fourth band need not be transparency


def turn_upright(image: Image.Image, orientation: int) -> Image.Image:
    image.info.clear()  # Pillow would rewrite the file's own metadata, which may be malformed
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image


def decode_image(data: bytes, pixel_range: PixelRange | None = None) -> tuple[np.ndarray, int]:
    """(H, W, 3) uint8 upright RGB, transparency laid over white, and the orientation it was stored in.

    A file of more than 8 bits spans `pixel_range`, or else its full scale.
    """
    image, orientation = open_image(data)
    if pixel_range and is_deep(read_header(io.BytesIO(data))):
        image = Image.fromarray(_within_range(deep_values(data, image), *pixel_range))
    elif image.mode.startswith(DEEP_MODES):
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


def _within_range(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Quantise to 256 equal bins, so that 8-bit values come back exactly, whether shifted up or stretched."""
    span = white - black + (values.dtype.kind != "f")
    pixels = ((values.astype(np.float64) - black) * 256 / span).clip(0, 255).astype(np.uint8)
    if values.ndim == 3 and values.shape[2] == 4:
        opaque = 65535 if values[..., 3].max() > white else white
        pixels[..., 3] = np.rint(values[..., 3] * (255 / opaque))
    return pixels


def read_image(path: Path, pixel_range: PixelRange | None = None) -> np.ndarray:
    """(H, W, 3) uint8 RGB, upright."""
    try:
        return decode_image(read_bytes(path), pixel_range)[0]
    except Unreadable as error:
        raise UserError(f"Cannot read {path}: {error}. Replace or remove it.") from error


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Stretch uint8 (H, W) or (H, W, 3), antialiased. Bicubic, as training resamples the result again."""
    return np.array(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))
