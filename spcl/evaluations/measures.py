"""From a result's rows to its metrics. A script stores their values, and a report adds their intervals."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isclose, sqrt
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # planning imports this module, and starts sooner without numpy
    import numpy as np

UNLEAKED = "unleaked_"  # prefix of a metric that is computed without the leaked images
BY_SHAPE, BY_TEXTURE, BIAS = "conflict_by_shape", "conflict_by_texture", "shape_bias"
CHANCE = "conflict_chance"  # the chance level of BY_SHAPE and BY_TEXTURE, which no leak affects
K = TypeVar("K")
V = TypeVar("V")
Z = NormalDist().inv_cdf(0.975)
Interval = tuple[float, float]
Prediction = dict[str, Any]  # a row of a result. Its values are all text once it has been read from a CSV file


@dataclass(frozen=True)
class Measurement:
    """One seed's number, with each test image's influence on it.

    Its variance over test images is the sum of the squared influences. They add image by image, so a difference of two
    measurements is paired, and an image that is scored in several styles or by several seeds counts once.
    """

    value: float
    images: "np.ndarray | None" = None  # ascending numbers that name them
    influences: "np.ndarray | None" = None
    count: int = 0  # of the images that it rests on. With 0 it has no interval
    is_percentage: bool = True  # of images, unlike a difference or a ratio of two

    @classmethod
    def of_answers(cls, images: Sequence[int], hits: Sequence[bool]) -> "Measurement":
        """The percentage of `hits`. An image may have several."""
        import numpy as np

        distinct, places = np.unique(np.array(images, np.int64), return_inverse=True)
        right = np.array(hits, float)
        influences = 100 * np.bincount(places, right - right.mean()) / len(right)
        return cls(100 * float(right.sum()) / len(right), distinct, influences.astype(np.float32), len(distinct))

    def __sub__(self, other: "Measurement") -> "Measurement":
        return weighted_sum([self, other], [1, -1])

    def as_percentage_of(self, other: "Measurement") -> "Measurement":
        ratio = self.value / other.value
        return replace(weighted_sum([self, other], [100 / other.value, -100 * ratio / other.value]), value=100 * ratio)

    def checked_against(self, stored: float) -> "Measurement":
        """A stored value has this interval only if it is this value."""
        return replace(self, value=stored) if isclose(self.value, stored, abs_tol=1e-6) else Measurement(stored)

    @property
    def interval(self) -> Interval | None:
        if not self.count:
            return None
        variance = 0 if self.influences is None else float((self.influences.astype(float) ** 2).sum())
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
    import numpy as np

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


Measured = dict[str, Measurement]  # by metric


def share(metric: str, rows: Sequence[Prediction], is_hit: Callable[[Prediction], bool]) -> Measured:
    """The percentage of `rows` that are hits, if there are any rows. Rows of the same set and path are of one image."""
    images = [hash((row.get("set", ""), row.get("path", id(row)))) for row in rows]
    return {metric: Measurement.of_answers(images, list(map(is_hit, rows)))} if rows else {}


def accuracies(rows: Sequence[Prediction], tops: Sequence[int] = (1, 5)) -> Measured:
    """Of the rows that have the `rank` of their true class."""
    ranked = [row for row in rows if str(row.get("rank")).isdecimal()]
    found: Measured = {}
    for top in tops:
        found |= share(f"top{top}", ranked, partial(_is_within, top))
    return found


def _is_within(top: int, row: Prediction) -> bool:
    return int(row["rank"]) <= top


def conflicts(rows: Sequence[Prediction], answer: str = "prediction", shape: str = "label") -> Measured:
    """The shares of cue conflicts answered by each cue, and the shape bias. `answer` and `shape` name columns."""
    rows = [row for row in rows if row[shape] != row.get("texture")]
    textured = [row for row in rows if row.get("texture")]
    following = [row for row in textured if row[answer] in (row[shape], row["texture"])]
    return (
        share(BY_SHAPE, rows, lambda row: row[answer] == row[shape])
        | share(BY_TEXTURE, textured, lambda row: row[answer] == row["texture"])
        | share(BIAS, following, lambda row: row[answer] == row[shape])
    )


def for_each(column: str, rows: Iterable[Prediction], measure: Callable[[Sequence[Prediction]], Measured]) -> Measured:
    """The metrics of each group of rows, as `<metric>_<value of the column>`."""
    groups = group((row[column], row) for row in rows)
    return {f"{metric}_{value}": each for value, own in groups.items() for metric, each in measure(own).items()}


def group(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def is_true(value: Any) -> bool:
    return str(value) == "True"
