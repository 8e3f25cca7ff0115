"""Cue conflicts that keep inner contours: one photograph, repainted with patches of another's object.

This is texture transfer in the manner of Efros and Freeman (2001), with two sizes of patch. Small ones can follow a
contour but carry little texture, and large ones do the reverse. No training augmentation may use it, or the conflicts
would test on what was trained. Every length is a share of the image's side.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from spcl.augment.composites import Cutout
from spcl.images.masks import HALF


class Brush(NamedTuple):
    radius: float  # from a patch's middle to its edge
    inside: float  # the least share of a patch that lies on the texture image's object. The rest is never painted
    relit: float  # how far a patch's mean brightness is moved to the guide's
    randomness: float  # noise in the choice of patches, so that one patch does not fill a plain area
    taper: int  # the higher, the less that overlapping patches mix


FINE = Brush(radius=3 / 224, inside=1, relit=1, randomness=0, taper=1)
BROAD = Brush(radius=1 / 6, inside=0.65, relit=0.6, randomness=20, taper=4)
CANDIDATES = 600  # patches to choose from
SAMPLES = 6  # about how many points along a patch's side are compared
CLOSE_ENOUGH = 7  # grey levels

GRAIN = 1.4 / 224  # the blur that takes the finest texture out of the guide
SEPARATION = 25  # grey levels added between object and background
CONTRAST = 70  # the least standard deviation of the guide on the object, so that a plain texture still shows a shape
MID_TONES = (70, 185)  # the guide's mean stays within these, to leave room for that contrast

MARGIN = 12 / 224  # around the object, so that both sides of its outline are drawn
CONTOUR_BLUR = 1.2 / 224
CONTOUR_WIDTH = 2.5 / 224
CONTOUR_SHARE = 0.85  # of the object and its margin, the steepest first
CONTOUR_COVER = 0.8  # below 1, so that the broad brush's texture runs across the contours too
LEAST_SLOPE = 224  # grey levels over the whole side. Anything gentler is no contour
SHADING = 2 / 224  # on the object, whatever is coarser than this comes from the fine brush


def repaint(own: Cutout, pattern: Cutout, rng: np.random.Generator) -> np.ndarray:
    """The contours of `own`'s object, in a frame full of the texture of `pattern`'s. Both must be usable."""
    grown = ndimage.maximum_filter(own.mask >= HALF, 1 + 2 * max(1, round(MARGIN * len(own.mask))))
    colour = pattern.image[pattern.mask >= HALF].mean(axis=0).round().astype(np.uint8)
    # The texture image's background is never painted, and this keeps it out of the choice of patches as well.
    pattern = pattern._replace(image=np.where(pattern.mask[..., None] >= HALF, pattern.image, colour))
    guide = _guide(own, pattern, grown)
    fine = _paint(colour, guide, pattern, FINE, rng)
    broad = _paint(fine, guide, pattern, BROAD, rng)
    # The fine brush stays on the object, as it would also draw the scenery, which gives the class away.
    change = _blur(grown, MARGIN / 2)[..., None] * (fine - broad)
    on_contours = CONTOUR_COVER * _contours(guide, grown)[..., None] * change
    return np.rint(broad + on_contours + _blur(change - on_contours, SHADING)).clip(0, 255).astype(np.uint8)


def _guide(own: Cutout, pattern: Cutout, grown: np.ndarray) -> np.ndarray:
    """The brightness that the patches should follow: `own`'s, in the tones of `pattern`'s object."""
    grey = _grey(own.image)
    figure = own.mask >= HALF
    grey += np.copysign(SEPARATION, grey[figure].mean() - grey[~figure].mean()) * (own.mask / np.float32(255))
    tones = _grey(pattern.image)[pattern.mask >= HALF]
    standard = (grey - grey[grown].mean()) / max(grey[grown].std(), 1)
    return (standard * max(tones.std(), CONTRAST) + tones.mean().clip(*MID_TONES)).clip(0, 255).astype(np.float32)


def _contours(guide: np.ndarray, grown: np.ndarray) -> np.ndarray:
    """1 along contours, and 0 where it is plain."""
    slope = _blur(np.hypot(*np.gradient(_blur(guide, CONTOUR_BLUR))), CONTOUR_WIDTH)
    strong = max(np.quantile(slope[grown], 1 - CONTOUR_SHARE), LEAST_SLOPE / len(guide))
    return (2 * slope / strong - 1).clip(0, 1)


def _paint(under: np.ndarray, guide: np.ndarray, pattern: Cutout, brush: Brush, rng: np.random.Generator) -> np.ndarray:
    """Overlapping patches over the whole frame, each chosen to look like the guide. `under` shows in any gap."""
    size = len(guide)
    inside = pattern.mask >= HALF
    radius, sources = _sources(inside, brush, rng)
    step = max(1, round(1.1 * radius))
    places = np.mgrid[: size + step - 1 : step, : size + step - 1 : step].reshape(2, -1)
    places = (places + rng.integers(-(step // 4), step // 4 + 1, places.shape)).clip(0, size - 1)  # or a grid shows

    pattern_grey = _grey(pattern.image)
    wanted, offered = _describe(guide, places, radius), _describe(pattern_grey, sources, radius)
    wanted_light, offered_light = (brush.relit * each.mean(axis=1, keepdims=True) for each in (wanted, offered))
    chosen = _choose(wanted - wanted_light, offered - offered_light, brush.randomness, rng)

    patches = _patches(pattern.image, sources, radius)[chosen] + (wanted_light - offered_light[chosen])[..., None, None]
    window = np.hanning(2 * radius + 3)[1:-1].astype(np.float32) ** brush.taper
    # Paint thins out towards `pattern`'s outline, which would otherwise show as a seam.
    depth = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L2, 3)
    weights = _patches(np.minimum(depth / (radius / 4), 1), sources, radius)[chosen] * np.outer(window, window)
    side = size + 2 * radius
    pixels = _patches(np.arange(side**2).reshape(side, side), places + radius, radius).ravel()
    layers = [weights * patches[:, channel] for channel in range(3)] + [weights]
    sums = np.dstack([np.bincount(pixels, each.ravel(), side**2).reshape(side, side) for each in layers])
    sums = sums[radius:-radius, radius:-radius]
    return ((sums[..., :3] + 1e-4 * under) / (sums[..., 3:] + 1e-4)).astype(np.float32)


def _sources(inside: np.ndarray, brush: Brush, rng: np.random.Generator) -> tuple[int, np.ndarray]:
    """The radius of the patches, less for a thin object, and the rows and columns of their middles."""
    radius = max(1, round(brush.radius * len(inside)))
    while True:
        fits = ndimage.uniform_filter(inside.astype(np.float32), 2 * radius + 1, mode="constant") > brush.inside - 1e-3
        middles = np.argwhere(fits & inside)
        if radius == 1 or len(middles) >= radius**2:  # or else they are all nearly the same patch
            return radius, rng.choice(middles, min(CANDIDATES, len(middles)), replace=False).T
        radius = max(1, int(0.85 * radius))


def _choose(wanted: np.ndarray, offered: np.ndarray, randomness: float, rng: np.random.Generator) -> np.ndarray:
    """For each row of `wanted`, the index of a similar row of `offered`."""
    costs = wanted @ (-2 * offered.T)
    costs += (offered**2).sum(axis=1)
    costs += (wanted**2).sum(axis=1, keepdims=True)
    # Relative to each patch's lowest cost anywhere. Otherwise the plainest would win, and the texture be lost.
    costs /= costs.min(axis=0) + CLOSE_ENOUGH**2 * wanted.shape[1]
    if randomness:
        costs *= 1 + randomness * rng.random(costs.shape, np.float32)
    return costs.argmin(axis=1)


def _describe(grey: np.ndarray, middles: np.ndarray, radius: int) -> np.ndarray:
    """A thumbnail of each patch, as a row."""
    step = max(1, (2 * radius + 1) // SAMPLES)
    kept = slice(2 * radius % step // 2, None, step)
    return _patches(cv2.blur(grey, (step, step)), middles, radius)[:, kept, kept].reshape(middles.shape[1], -1)


def _patches(image: np.ndarray, middles: np.ndarray, radius: int) -> np.ndarray:
    """The square patches around `middles`, as (N, side, side) or (N, C, side, side)."""
    padded = np.pad(image, [(radius, radius)] * 2 + [(0, 0)] * (image.ndim - 2), "reflect")
    return sliding_window_view(padded, (2 * radius + 1,) * 2, (0, 1))[middles[0], middles[1]]


def _grey(image: np.ndarray) -> np.ndarray:
    return _blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), GRAIN)


def _blur(image: np.ndarray, share: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), share * len(image))
