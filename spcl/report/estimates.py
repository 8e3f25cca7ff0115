"""Two kinds of noise, each as a 95% interval: from the choice of test images, and from the seed of training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import sqrt
from statistics import NormalDist, fmean, stdev

import numpy as np
from scipy.special import stdtrit

Z = NormalDist().inv_cdf(0.975)
Interval = tuple[float, float]


@dataclass(frozen=True)
class Measurement:
    """One seed's number, with each test image's influence on it.

    Its variance over test images is the sum of the squared influences. They add image by image, so a difference of two
    measurements is paired, and an image that is scored in several styles or by several seeds counts once.
    """

    value: float
    images: np.ndarray | None = None  # ascending numbers that name them
    influences: np.ndarray | None = None
    count: int = 0  # of the images that it rests on. With 0 it has no interval
    is_percentage: bool = True  # of images, unlike a difference or a ratio of two

    @classmethod
    def of_answers(cls, images: Sequence[int], hits: Sequence[bool]) -> "Measurement":
        """The percentage of `hits`. An image may have several."""
        distinct, places = np.unique(np.array(images, np.int32), return_inverse=True)
        right = np.array(hits, float)
        influences = 100 * np.bincount(places, right - right.mean()) / len(right)
        return cls(100 * float(right.mean()), distinct, influences.astype(np.float32), len(distinct))

    def __sub__(self, other: "Measurement") -> "Measurement":
        return weighted_sum([self, other], [1, -1])

    def as_percentage_of(self, other: "Measurement") -> "Measurement":
        ratio = self.value / other.value
        return replace(weighted_sum([self, other], [100 / other.value, -100 * ratio / other.value]), value=100 * ratio)

    @property
    def interval(self) -> Interval | None:
        if not self.count:
            return None
        variance = 0 if self.influences is None else float(np.square(self.influences, dtype=float).sum())
        if self.is_percentage:
            spread = self.value * (100 - self.value)
            return wilson(self.value, spread / variance if variance > 1e-9 else self.count)
        # One made-up disagreement each way (Bonett and Price 2012), or a few real ones would look certain.
        margin = Z * sqrt(variance + 2 * (100 / self.count) ** 2)
        return self.value - margin, self.value + margin


def wilson(percentage: float, count: float) -> Interval:
    share, weight = percentage / 100, Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = sqrt(max(0, share * (1 - share)) * weight + weight**2 / 4) / (1 + weight)
    return 100 * max(0, centre - margin), 100 * min(1, centre + margin)


def weighted_sum(terms: Sequence[Measurement], weights: Sequence[float]) -> Measurement:
    pairs = list(zip(terms, weights, strict=True))
    value = sum(weight * term.value for term, weight in pairs)
    known = [
        (t.images, weight * t.influences) for t, weight in pairs if t.images is not None and t.influences is not None
    ]
    if len(known) < len(terms):
        return Measurement(value)
    images, places = np.unique(np.concatenate([each for each, _ in known]), return_inverse=True)
    influences = np.bincount(places, np.concatenate([each for _, each in known]))
    return Measurement(value, images, influences, min(term.count for term in terms), is_percentage=False)


def average(terms: Sequence[Measurement]) -> Measurement:
    if len(terms) == 1:
        return terms[0]
    mean = weighted_sum(terms, [1 / len(terms)] * len(terms))
    count = min(term.count for term in terms) if mean.images is None else len(mean.images)
    is_percentage = terms[0].is_percentage
    return replace(mean, value=fmean(term.value for term in terms), count=count, is_percentage=is_percentage)


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None = None  # half of Student's interval over seeds. One seed has none
    interval: Interval | None = None  # of the mean, over test images
    by_seed: Mapping[int, "Estimate"] = field(default_factory=dict)

    @property
    def seeds(self) -> int:
        return len(self.by_seed)

    @property
    def sign_over_images(self) -> int | None:
        """1 or -1 if the whole interval is on that side of zero, else 0. None without an interval."""
        return None if self.interval is None else (self.interval[0] > 0) - (self.interval[1] < 0)

    @property
    def sign_over_seeds(self) -> int | None:
        return None if self.margin is None else (self.mean > self.margin) - (self.mean < -self.margin)

    @property
    def sign(self) -> int | None:
        """Of a difference: 0 unless it is beyond each kind of noise that was measured."""
        signs = [each for each in (self.sign_over_images, self.sign_over_seeds) if each is not None]
        return min(signs, key=abs, default=None)

    def text(self, signed: bool = False, digits: int = 1) -> str:
        mean = _number(self.mean, signed, digits)
        return mean if self.margin is None else f"{mean} ± {self.margin:.{digits}f}"

    def interval_text(self, signed: bool = False, digits: int = 1) -> str:
        return f"[{', '.join(_number(end, signed, digits) for end in self.interval)}]" if self.interval else ""

    def whole_text(self, signed: bool = False, digits: int = 1) -> str:
        return f"{self.text(signed, digits)} {self.interval_text(signed, digits)}".strip()


def estimate(by_seed: Mapping[int, Measurement]) -> Estimate | None:
    if not by_seed:
        return None
    values, mean = [each.value for each in by_seed.values()], average(list(by_seed.values()))
    margin = float(stdtrit(len(values) - 1, 0.975) * stdev(values) / sqrt(len(values))) if values[1:] else None
    own = {seed: Estimate(each.value, interval=each.interval) for seed, each in by_seed.items()}
    return Estimate(mean.value, margin, mean.interval, own)


def paired(first: Mapping[int, Measurement], second: Mapping[int, Measurement]) -> Estimate | None:
    """The first minus the second, seed by seed and image by image."""
    return estimate({seed: first[seed] - second[seed] for seed in first if seed in second})


def _number(value: float, signed: bool, digits: int) -> str:
    return f"{value:{'+' if signed else ''}z,.{digits}f}".replace("-", "−")
