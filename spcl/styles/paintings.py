"""Three patterns that stand in for paintings where nothing may be downloaded."""

from collections.abc import Callable

import numpy as np

from spcl.errors import UserError, suggest

SIDE = 256


def stripes(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Wavy diagonal bands in the colours of fire."""
    palette = np.array([(60, 8, 30), (205, 30, 35), (250, 140, 20), (255, 235, 130), (225, 70, 25)])
    bands = 30 * (x + y) + 1.2 * np.sin(14 * (x - y))
    return palette[np.floor(bands).astype(int) % len(palette)]


def mosaic(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Green, violet and ivory tiles, with dark joints."""
    palette = np.array([(20, 150, 70), (150, 215, 60), (150, 50, 170), (245, 240, 205), (10, 100, 70)])
    random, across = np.random.default_rng(0), 12
    corners = np.indices((across, across)).reshape(2, -1)
    centres = (corners + random.uniform(0.2, 0.8, corners.shape)) / across  # (2, tiles)
    distances = np.hypot(y[..., None] - centres[0], x[..., None] - centres[1])  # (H, W, tiles)
    colours = palette[random.integers(len(palette), size=across**2)][distances.argmin(-1)]
    nearest = np.partition(distances, 1, axis=-1)
    colours[nearest[..., 1] - nearest[..., 0] < 0.012] = (15, 20, 20)
    return colours


def swirls(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Blue and white whirlpools."""
    palette = np.array([(8, 18, 80), (25, 80, 200), (70, 195, 235), (240, 250, 255), (35, 120, 215)])
    eyes = [(0.22, 0.25, 1), (0.3, 0.75, -1), (0.75, 0.3, -1), (0.78, 0.78, 1)]
    for eye_y, eye_x, direction in eyes:
        offset = (x - eye_x) + 1j * (y - eye_y)
        turned = offset * np.exp(4j * direction * np.exp(-((np.abs(offset) / 0.2) ** 2)))
        y, x = eye_y + turned.imag, eye_x + turned.real
    return palette[np.floor(28 * y).astype(int) % len(palette)]


PAINTINGS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "stripes": stripes,
    "mosaic": mosaic,
    "swirls": swirls,
}


def generate_painting(name: str) -> np.ndarray:
    """(SIDE, SIDE, 3) uint8 RGB."""
    if name not in PAINTINGS:
        raise UserError(f"There is no generated painting called {name!r}. {suggest(name, PAINTINGS)}")
    y, x = (np.indices((SIDE, SIDE)) + 0.5) / SIDE
    return PAINTINGS[name](y, x).astype(np.uint8)
