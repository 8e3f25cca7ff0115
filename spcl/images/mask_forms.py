"""Choose how to read a data set's masks, from a sample of them. `masks` describes the readings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spcl.errors import UserError
from spcl.images.decode import Unreadable, open_image
from spcl.images.masks import GREY_WITHIN, HALF, MOST_LABELS, Reading, alpha_of, coverage, grey_values, is_stray

SAMPLE = 1000
MOST_NAMED = 6  # numbers in a message
FULL_SCALES = (255, 65535)
MOST_ON_THE_EDGE = 0.5  # objects that cover more of the frame's edge, on average, look like backgrounds
# Of the masks that have dark greys, the share of label maps. Between these two, only the user can tell.
SHADES_UP_TO, LABELS_FROM = 0.1, 2 / 3


@dataclass
class Forms:
    """Counts of the forms in a sample of masks. A black-and-white file fits any reading, and counts as `plain`."""

    label_maps: list[set[int]] = field(default_factory=list)  # the numbers in each
    shaded: int = 0
    plain: int = 0
    edge_colours: Counter[tuple[int, ...]] = field(default_factory=Counter)  # of coloured files that have no black
    stray_alpha: bool = False


def choose_reading(files: Sequence[Path], given: Sequence[str | int]) -> tuple[dict[str, Any], list[str]]:
    """The reading, and what to tell the user. `given` is the setting mask_object."""
    sample = [files[row * len(files) // SAMPLE] for row in range(SAMPLE)] if len(files) > SAMPLE else files
    forms = _count_forms(sample)
    reading = _given_reading(given) if given else _likely_reading(forms)
    areas, edges, differs = _measure(sample, reading)
    if not areas:
        return {}, []  # the index names each file that cannot be read
    area, edge = float(np.mean(areas)), float(np.mean(edges))
    if area in (0, 1) or (edge > MOST_ON_THE_EDGE and not given):
        raise UserError(_explain(sample, forms, area, edge))
    reading = reading if differs or given else {}  # the reading is in the job key, so prefer the default
    note = f"In the masks, the object is {_describe(reading)}: {area:.1%} of the pixels."
    # Transparency is judged file by file. stray_alpha only changes the key, so masks that trusted it are not reused.
    return reading | ({"stray_alpha": True} if forms.stray_alpha else {}), [note] if reading else []


def _given_reading(given: Sequence[str | int]) -> dict[str, Any]:
    match list(given):
        case ["light"]:
            return {}
        case ["dark"]:
            return {"dark": True}
        case ["nonzero"]:
            return {"void": []}
        case numbers:
            return {"object": sorted(numbers)}


def _likely_reading(forms: Forms) -> dict[str, Any]:
    labelled = len(forms.label_maps)
    if forms.edge_colours.total() > labelled + forms.shaded + forms.plain:
        return {"background": list(forms.edge_colours.most_common(1)[0][0])}
    if labelled <= SHADES_UP_TO * (labelled + forms.shaded):
        return {}
    if labelled < LABELS_FROM * (labelled + forms.shaded):
        raise UserError(
            f"Of the masks that have dark greys, {labelled} look like class numbers and {forms.shaded} like soft "
            "masks. Set mask_object=nonzero if all but 0 is object, or mask_object=light if only the lighter half is."
        )
    # As in VOC, a void stands alone, far above the class numbers.
    numbers = set().union(*forms.label_maps)
    has_classes = any(0 < number <= MOST_LABELS for number in numbers)
    return {"void": [each for each in FULL_SCALES if has_classes and each in numbers and each - 1 not in numbers]}


def _images(files: Sequence[Path]) -> Iterator[Image.Image]:
    for file in files:
        with suppress(OSError, Unreadable):
            yield open_image(file.read_bytes())[0]


def _count_forms(files: Sequence[Path]) -> Forms:
    forms = Forms()
    for image in _images(files):
        if (alpha := alpha_of(image)) is not None:
            if not is_stray(alpha, image):
                continue
            forms.stray_alpha = True
        values = grey_values(image)
        if values is None:
            colours = np.asarray(image.convert("RGB"))
            if colours.max(axis=2).min() > GREY_WITHIN:
                forms.edge_colours[Counter(map(tuple, _edge(colours).tolist())).most_common(1)[0][0]] += 1
            continue
        light = _inside(image, {})
        faint = (values != 0) if light is None else (values != 0) & ~light
        if not faint.any():
            forms.plain += bool(values.any())
        elif _is_label_map(values, faint):
            forms.label_maps.append(set(map(int, np.unique(values))))
        else:
            forms.shaded += 1
    return forms


def _is_label_map(values: np.ndarray, faint: np.ndarray) -> bool:
    """Whether the `faint` pixels, which a threshold would drop, are labelled regions rather than a soft edge."""
    numbers = np.unique(values)
    if not np.isfinite(numbers).all() or (numbers != numbers.round()).any():
        return False
    centre, light = values[1:-1, 1:-1], (values != 0) & ~faint
    regions = centre[_is_flat(values) & faint[1:-1, 1:-1]]
    if not light.any():
        return len(numbers) <= MOST_LABELS or 4 * len(regions) > faint.sum()
    if _edge(faint).mean() > MOST_ON_THE_EDGE:  # a background that is not quite black, unless it has several parts
        parts = np.unique(regions, return_counts=True)[1]
        return len(numbers) <= MOST_LABELS and (parts > 0.05 * values.size).sum() > 1
    is_thick = 2 * (_is_flat(light) & light[1:-1, 1:-1]).sum() > light.sum()
    is_lossy = is_thick and len(np.unique(values[light])) > 2  # which leaves patches of near black too
    return len(regions) > light.sum() / 2 and not is_lossy and _edge(light).mean() <= MOST_ON_THE_EDGE


def _is_flat(values: np.ndarray) -> np.ndarray:
    """(H - 2, W - 2): whether each inner pixel equals its four neighbours."""
    neighbours = (values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:])
    return np.logical_and.reduce([each == values[1:-1, 1:-1] for each in neighbours])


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


def _explain(files: Sequence[Path], forms: Forms, area: float, edge: float) -> str:
    if area == 0 and not (forms.label_maps or forms.shaded or forms.plain):
        return "The masks read as all blank. Give masks that mark an object, or leave out masks= and spcl makes them."
    fault = {0.0: "are all blank", 1.0: "are all object"}.get(area, f"put the object on {edge:.0%} of the frame's edge")
    if forms.label_maps and len(shares := _shares(files)) <= MOST_NAMED:
        held = (f"{number} on {whole:.0%} of the pixels and {rim:.0%} of the edge" for number, whole, rim in shares)
        return (
            f"As read, the masks {fault}. Name the object's numbers, as in mask_object={shares[-1][0]}. "
            f"They hold {'; '.join(held)}."
        )
    return (
        f"As read, the masks {fault}. Say what marks the object: mask_object=dark for black on white, light for "
        "white on black, nonzero, or its numbers, as in mask_object=1,2."
    )


def _shares(files: Sequence[Path]) -> list[tuple[int, float, float]]:
    """The masks' numbers, with their shares of the pixels and of the edge. The likeliest object comes last."""
    whole: Counter[int] = Counter()
    rim: Counter[int] = Counter()
    for values in map(grey_values, _images(files)):
        if values is not None:
            for counter, pixels in ((whole, values), (rim, _edge(values))):
                numbers, counts = np.unique(pixels, return_counts=True)
                counter.update(dict(zip(map(int, numbers), counts.tolist(), strict=True)))
    shares = [(number, count / whole.total(), rim[number] / rim.total()) for number, count in whole.items()]
    return sorted(shares, key=lambda share: share[1] - share[2])
