"""Choose how to read a data set's masks, from a sample of them. `masks` describes the readings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spcl.data.decode import Unreadable, open_image
from spcl.data.masks import GREY_WITHIN, HALF, MOST_LABELS, Reading, alpha_of, coverage, grey_values, is_stray
from spcl.errors import UserError

SAMPLE = 1000
FULL_SCALES = (255, 65535)
MOST_ON_THE_EDGE = 0.5  # objects that cover more of the frame's edge, on average, look like backgrounds


@dataclass
class Census:
    """What a sample of masks holds. Files of 0 and full scale alone fit any reading, and are in no count."""

    label_maps: list[set[int]] = field(default_factory=list)  # the numbers in each
    shaded: int = 0
    binary: list[set[int]] = field(default_factory=list)
    edge_colours: Counter[tuple[int, ...]] = field(default_factory=Counter)  # of coloured files that have no black
    stray_alpha: bool = False


def choose_reading(files: Sequence[Path], given: Sequence[str | int]) -> tuple[dict[str, Any], list[str]]:
    """The reading, and what to tell the user. `given` is the setting mask_object."""
    sample = [files[row * len(files) // SAMPLE] for row in range(SAMPLE)] if len(files) > SAMPLE else files
    census = _take_census(sample)
    told = _given_reading(given)
    reading = told or _likely_reading(census)
    areas, edges, differs = _measure(sample, reading)
    if not areas:
        return {}, []  # the index names each file that cannot be read
    area, edge = float(np.mean(areas)), float(np.mean(edges))
    if area in (0, 1) or (edge > MOST_ON_THE_EDGE and not given):
        raise UserError(_explain(sample, census, area, edge))
    reading = reading if differs or told else {}  # the plainest reading that gives these masks names their pack
    note = f"In the masks, the object is {_describe(reading)}: {area:.1%} of the pixels."
    # A file's transparency is judged alone. The mark only keeps this work apart from any that trusted it.
    return reading | ({"stray_alpha": True} if census.stray_alpha else {}), [note] if reading else []


def _given_reading(given: Sequence[str | int]) -> dict[str, Any]:
    match list(given):
        case [] | ["light"]:
            return {}
        case ["dark"]:
            return {"dark": True}
        case ["nonzero"]:
            return {"void": []}
        case numbers:
            return {"object": sorted(numbers)}


def _likely_reading(census: Census) -> dict[str, Any]:
    if census.edge_colours.total() > len(census.label_maps) + len(census.binary) + census.shaded:
        return {"background": list(census.edge_colours.most_common(1)[0][0])}
    if len(census.label_maps) <= census.shaded:
        return {}
    numbers = set().union(*census.label_maps)
    if 0 not in numbers and len(numbers) == 2 and min(numbers) < HALF <= max(numbers):
        return {}  # two shades of grey
    if numbers <= {0, HALF - 1, HALF, 255}:
        return {}  # a matting trimap
    return {"void": [number for number in FULL_SCALES if _is_void(number, numbers, census)]}


def _is_void(number: int, numbers: set[int], census: Census) -> bool:
    """As in VOC: it stands far above class numbers, and mostly comes with them rather than alone."""
    beside, alone = (sum(number in each for each in files) for files in (census.label_maps, census.binary))
    return beside > alone and number - 1 not in numbers and any(0 < each <= MOST_LABELS for each in numbers)


def _images(files: Sequence[Path]) -> Iterator[Image.Image]:
    for file in files:
        with suppress(OSError, Unreadable):
            yield open_image(file.read_bytes())[0]


def _take_census(files: Sequence[Path]) -> Census:
    census = Census()
    for image in _images(files):
        if (alpha := alpha_of(image)) is not None:
            if not is_stray(alpha, image):
                continue
            census.stray_alpha = True
        values = grey_values(image)
        if values is None:
            colours = np.asarray(image.convert("RGB"))
            if colours.max(axis=2).min() > GREY_WITHIN:
                census.edge_colours[Counter(map(tuple, _edge(colours).tolist())).most_common(1)[0][0]] += 1
            continue
        numbers = np.unique(values)
        if any(set(numbers[:3].tolist()) <= {0, white} for white in (1, *FULL_SCALES)):
            census.binary += [{int(numbers[-1])}] if numbers[-1] else []
        elif _is_label_map(values, numbers):
            census.label_maps.append(set(map(int, numbers)))
        else:
            census.shaded += 1
    return census


def _is_label_map(values: np.ndarray, numbers: np.ndarray) -> bool:
    """Labels fill regions and meet in jumps. Shades lie in thin bands, or climb step by step."""
    if not np.isfinite(numbers).all() or (numbers != numbers.round()).any():
        return False
    if len(numbers) <= MOST_LABELS and (numbers[~np.isin(numbers, FULL_SCALES)] <= MOST_LABELS).all():
        return True
    steps = np.abs(np.diff(values.astype(np.int64), axis=1))
    if (steps == 1).sum() > 2 * (steps > 1).sum():
        return False
    centre = values[1:-1, 1:-1]
    inner = (centre == values[:-2, 1:-1]) & (centre == values[2:, 1:-1])
    inner &= (centre == values[1:-1, :-2]) & (centre == values[1:-1, 2:])
    between = numbers[1:-1]  # the darkest and the lightest fill regions in a soft mask too
    return bool(2 * np.isin(between, centre[inner]).sum() >= len(between))


def _edge(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _measure(files: Sequence[Path], reading: Reading) -> tuple[list[float], list[float], bool]:
    """Each object's share of its frame and of the frame's edge, and whether the plain reading gives another."""
    areas, edges, differs = [], [], False
    for image in _images(files):
        if (inside := _inside(image, reading)) is not None:
            areas.append(inside.mean())
            edges.append(_edge(inside).mean())
        if reading and not differs:
            plain = _inside(image, {})
            differs = (inside is None) != (plain is None) or (inside is not None and (inside != plain).any())
    return areas, edges, bool(differs)


def _inside(image: Image.Image, reading: Reading) -> np.ndarray | None:
    try:
        return coverage(image, reading) >= HALF
    except Unreadable:
        return None


def _describe(reading: Reading) -> str:
    if "void" in reading:
        return "every number above 0" + "".join(f", but for {number}, which is void" for number in reading["void"])
    if "object" in reading:
        return f"the numbers {', '.join(map(str, reading['object']))}"
    if "background" in reading:
        return f"whatever is not the colour {tuple(reading['background'])}"
    return "what is dark"


def _explain(files: Sequence[Path], census: Census, area: float, edge: float) -> str:
    if area == 0 and not (census.label_maps or census.binary or census.shaded):
        return "The masks are all blank. Give masks that mark an object, or leave out masks= and spcl makes them."
    fault = {0.0: "are all blank", 1.0: "are all object"}.get(area, f"put the object on {edge:.0%} of the frame's edge")
    if census.label_maps and (shares := _shares(files)):
        return (
            f"As read, the masks {fault}. Name the object's numbers, as in mask_object={shares[-1][0]}. They hold "
            + "; ".join(
                f"{number} on {whole:.0%} of the pixels and {rim:.0%} of the edge" for number, whole, rim in shares
            )
            + "."
        )
    return (
        f"As read, the masks {fault}. Say what marks the object: mask_object=dark for black on white, light for "
        "white on black, nonzero, or its numbers, as in mask_object=1,2."
    )


def _shares(files: Sequence[Path]) -> list[tuple[int, float, float]]:
    """The commonest numbers, with their shares of the pixels and of the edge. The likeliest object comes last."""
    whole: Counter[int] = Counter()
    rim: Counter[int] = Counter()
    for values in map(grey_values, _images(files)):
        if values is not None:
            for counter, pixels in ((whole, values), (rim, _edge(values))):
                numbers, counts = np.unique(pixels, return_counts=True)
                counter.update(dict(zip(map(int, numbers), counts.tolist(), strict=True)))
    shares = [(number, count / whole.total(), rim[number] / rim.total()) for number, count in whole.most_common(6)]
    return sorted(shares, key=lambda share: share[1] - share[2])
