"""Choose one range of values for all of a data set's images that have more than 8 bits.

Cameras and microscopes put 8 to 14 bits into 16-bit files, and no single file says how many.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from spcl.errors import UserError
from spcl.images.decode import PixelRange, Unreadable, deep_values, is_deep, read_header, why_refused
from spcl.progress import progress

SENSOR_WHITES = [2**bits - 1 for bits in (*range(8, 15), 16)]
LEAST_CONTRAST = 1 / 16  # of the range. An image that spans less looks blank
LEAST_USED = 1 / 4  # of the range, by all images together. With less, an offset or stray pixels have set it
log = logging.getLogger(__name__)


class Levels(NamedTuple):
    """Statistics of the pixel values of one image."""

    is_float: bool
    least: float
    most: float
    dark: float  # the 0.1st and 99.9th percentiles, which dead and hot pixels do not move
    bright: float


class Choice(NamedTuple):
    pixel_range: PixelRange | None  # None without deep images, or where floats and integers each have their own
    unusual: PixelRange | None  # the same, unless it is the files' full scale
    notes: list[str]


def scan_images(files: Sequence[Path | str]) -> tuple[list[Levels], int]:
    """The deep images' levels, and how many files are refused. Those that cannot be read are reported elsewhere."""
    deep, refused = [], 0
    for file in progress(files, "Looking at images"):
        with suppress(OSError, Unreadable), open(file, "rb") as stream:  # noqa: PTH123 - a Path for each is slow
            header = read_header(stream)
            if why_refused(header):
                refused += 1
            elif is_deep(header):  # only these are decoded
                stream.seek(0)
                deep.append(_levels(deep_values(stream.read())))
    return deep, refused


def _levels(values: np.ndarray) -> Levels:
    colours = values[..., :3] if values.ndim == 3 else values
    step = max(1, min(colours.shape[:2]) // 256)
    dark, bright = np.percentile(colours[::step, ::step], (0.1, 99.9)).tolist()
    return Levels(values.dtype.kind == "f", colours.min().item(), colours.max().item(), dark, bright)


def choose_range(splits: Sequence[Sequence[Levels]], given: Sequence[float] = ()) -> Choice:
    """`splits` has the deep images of each split, and `given` is the setting pixel_range."""
    deep = [each for split in splits for each in split]
    if not deep:
        return Choice(None, None, [])
    least, most = min(each.least for each in deep), max(each.most for each in deep)
    found = f"{len(deep):,} images have more than 8 bits, with values from {least:g} to {most:g}."
    chosen = (given[0], given[1]) if given else _fitting_range(splits, least, most, found)
    scale = f"with pixel_range={chosen[0]:g},{chosen[1]:g}" if chosen else "at full scale"
    notes = [f"{found} They are read {scale}."]
    if clipped := sum(not _holds(chosen or _full_scale(each), each) for each in deep):
        notes.append(f"{clipped:,} images have values outside pixel_range, which become black or white.")
    if flat := _count_flat(deep, chosen):
        notes.append(f"{flat:,} images span under a sixteenth of that range, and look nearly blank.")
    is_full_scale = not clipped and all(chosen in (None, _full_scale(each)) for each in deep)
    return Choice(chosen, None if is_full_scale else chosen, notes)


def range_of_files(files: Sequence[Path | str], given: Sequence[float] = ()) -> PixelRange | None:
    """Choose and log the range to pass to `decode_image`, for a command that reads images outside a study."""
    choice = choose_range([scan_images(files)[0]], given)
    for note in choice.notes:
        log.log(logging.WARNING if choice.unusual and not given else logging.INFO, note)
    return choice.unusual


def _fitting_range(splits: Sequence[Sequence[Levels]], least: float, most: float, found: str) -> PixelRange | None:
    """The fewest bits that hold every value, or else the values' own span. None for each file's full scale."""
    deep = [each for split in splits for each in split]

    def is_clear(pixel_range: PixelRange | None) -> bool:
        return all(2 * _count_flat(split, pixel_range) <= len(split) for split in splits)

    if len({each.is_float for each in deep}) > 1:
        if all(_holds(_full_scale(each), each) for each in deep) and is_clear(None):
            return None
        raise UserError(f"{found} Some hold floats and some integers. Give black and white as pixel_range=BLACK,WHITE.")
    whites = [1, *SENSOR_WHITES] if deep[0].is_float else SENSOR_WHITES
    usual = next(((0.0, float(white)) for white in whites if least >= 0 and most <= white), None)
    holds_bytes = usual == (0, 255) and not deep[0].is_float
    if usual and (holds_bytes or least == most):
        return usual  # as files of 8 bits would be read, however dark
    used = max(each.bright for each in deep) - min(each.dark for each in deep)
    for black, white in filter(None, (usual, (float(least), float(most)))):
        if least < most and used >= LEAST_USED * (white - black) and is_clear((black, white)):
            return black, white
    typical = (
        f"{median(each.dark for each in split):g} to {median(each.bright for each in split):g}"
        for split in filter(None, splits)
    )
    raise UserError(
        f"{found} In that range many would look nearly blank, since a typical one spans only "
        f"{', and a held-out one '.join(typical)}. Give the values of black and white as pixel_range=BLACK,WHITE."
    )


def _full_scale(levels: Levels) -> PixelRange:
    return (0, 1) if levels.is_float else (0, 65535)


def _holds(pixel_range: PixelRange, levels: Levels) -> bool:
    return pixel_range[0] <= levels.least and levels.most <= pixel_range[1]


def _count_flat(deep: Sequence[Levels], pixel_range: PixelRange | None) -> int:
    ranges = [pixel_range or _full_scale(each) for each in deep]
    return sum(
        each.bright - each.dark < LEAST_CONTRAST * (white - black)
        for each, (black, white) in zip(deep, ranges, strict=True)
    )
