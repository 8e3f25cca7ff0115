"""Two kinds of noise, each as a 95% interval: from the choice of test images, and from the seed of training."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from statistics import stdev

from scipy.special import stdtrit

from spcl.evaluations.measures import Interval, Measurement, average


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None = None  # half of Student's interval over seeds. One seed has none
    interval: Interval | None = None  # of the mean, over test images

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

    def interval_text(self, signed: bool = False, digits: int = 1, between: str = ", ") -> str:
        return f"[{between.join(_number(end, signed, digits) for end in self.interval)}]" if self.interval else ""

    def whole_text(self, signed: bool = False, digits: int = 1) -> str:
        return f"{self.text(signed, digits)} {self.interval_text(signed, digits)}".strip()


def estimate(by_seed: Mapping[int, Measurement], level: float = 0.95) -> Estimate | None:
    """`level` is that of the interval over seeds."""
    if not by_seed:
        return None
    values, mean = [each.value for each in by_seed.values()], average(list(by_seed.values()))
    if len(values) == 1:
        return Estimate(mean.value, None, mean.interval)
    margin = stdtrit(len(values) - 1, (1 + level) / 2) * stdev(values) / sqrt(len(values))
    return Estimate(mean.value, float(margin), mean.interval)


def _number(value: float, signed: bool, digits: int) -> str:
    return f"{value:{'+' if signed else ''}z,.{digits}f}".replace("-", "−")
