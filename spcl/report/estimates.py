"""Means over seeds, with 95% intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev

from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half of Student's 95% interval; one seed has none
    seeds: int

    def text(self, signed: bool = False, digits: int = 1) -> str:
        sign = "+" if signed else ""
        mean = f"{self.mean:{sign}z.{digits}f}".replace("-", "−")
        return mean if self.margin is None else f"{mean} ± {self.margin:.{digits}f}"


def estimate(values: Iterable[float]) -> Estimate | None:
    values = list(values)
    if len(values) < 2:
        return Estimate(values[0], None, 1) if values else None
    margin = stdtrit(len(values) - 1, 0.975) * stdev(values) / sqrt(len(values))
    return Estimate(fmean(values), float(margin), len(values))
