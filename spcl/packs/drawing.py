"""Draw the `shapes` data set. The class is the outline; colours and patterns say nothing about it, unless asked."""

import colorsys
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

SUPERSAMPLING = 4
MOST_TURN = np.radians(15)
MOST_SHIFT = 0.06  # of the image's side
RADII = (0.36, 0.44)  # of the image's side
TONES = ((0.95, 0.75), (0.42, 0.26))  # the two brightnesses of a light pattern, and of a dark one


def draw_shape(
    name: str, size: int, random: np.random.Generator, hue: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A (size, size, 3) uint8 picture and its (size, size) uint8 mask. `hue` (0 to 1) fixes the object's hue."""
    mask = _draw_outline(name, size, random)
    # Of object and background, a random one is light and the other dark, so that the outline always shows.
    hues = random.random(2)
    tones = random.permutation(TONES)
    if hue is not None:
        hues[0] = hue
    figure, ground = (
        _paint(size, _colour(each, random, first), _colour(each + 0.08, random, second), random)
        for each, (first, second) in zip(hues, tones, strict=True)
    )
    cover = mask[..., None] / 255
    return np.rint(255 * (cover * figure + (1 - cover) * ground)).astype(np.uint8), mask


def _draw_outline(name: str, size: int, random: np.random.Generator) -> np.ndarray:
    turn = np.exp(1j * random.uniform(-MOST_TURN, MOST_TURN))
    centre = complex(*(0.5 + random.uniform(-MOST_SHIFT, MOST_SHIFT, 2)))
    points = (outlines()[name] * turn * random.uniform(*RADII) + centre) * size * SUPERSAMPLING
    canvas = Image.new("L", (size * SUPERSAMPLING,) * 2)
    ImageDraw.Draw(canvas).polygon([(point.real, point.imag) for point in points.tolist()], fill=255)
    return np.array(canvas.reduce(SUPERSAMPLING))


@cache
def outlines() -> dict[str, np.ndarray]:
    """Polygons as complex numbers, about the unit circle in size. The imaginary axis points down."""

    def ring(corners: int) -> np.ndarray:
        return -1j * np.exp(2j * np.pi * np.arange(corners) / corners)

    def mirrored(*right_half: complex) -> np.ndarray:
        return np.concatenate([right_half, -np.conj(right_half[::-1])])

    t = np.linspace(0, 2 * np.pi, 64)
    heart_height = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    arc = np.exp(1j * np.linspace(0.32 * np.pi, 1.68 * np.pi, 32))
    hollow = 0.55 - 0.75 * np.sin(t[:32]) + 1j * arc[-1].imag * np.cos(t[:32])
    return {
        "arrow": mirrored(-1j, 0.8 - 0.05j, 0.3 - 0.05j, 0.3 + 0.95j),
        "circle": 0.88 * ring(64),
        "crescent": np.concatenate([arc, hollow]) + 0.15,
        "cross": mirrored(0.3 - 0.95j, 0.3 - 0.3j, 0.95 - 0.3j, 0.95 + 0.3j, 0.3 + 0.3j, 0.3 + 0.95j),
        "heart": (16 * np.sin(t) ** 3 - 1j * (heart_height + 2)) / 16.5,
        "square": mirrored(0.74 - 0.74j, 0.74 + 0.74j),
        "star": ring(10) * np.tile([1.05, 0.47], 5) + 0.07j,
        "triangle": 1.1 * ring(3) + 0.2j,
    }


def _colour(hue: float, random: np.random.Generator, brightness: float) -> np.ndarray:
    saturation, value = random.uniform(0.3, 0.7), brightness + random.uniform(-0.05, 0.05)
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value))


def _paint(size: int, first: np.ndarray, second: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(size, size, 3) in 0 to 1: stripes, checks, dots, waves or rings in two colours."""
    axis = (np.arange(size) + 0.5) / size
    plane = axis + 1j * axis[:, None] - complex(*random.random(2))
    plane *= np.exp(2j * np.pi * random.random()) * 2 * np.pi * random.uniform(4, 8)
    x, y = plane.real.astype(np.float32), plane.imag.astype(np.float32)
    patterns = (
        lambda: np.sin(x),
        lambda: np.sin(x) * np.sin(y),
        lambda: np.cos(x) + np.cos(y) - 0.8,
        lambda: np.sin(x + 1.5 * np.sin(0.7 * y)),
        lambda: np.sin(np.hypot(x, y)),
    )
    blend = np.clip(0.5 + patterns[random.integers(len(patterns))](), 0, 1)[..., None]
    return first + blend * (second - first)
