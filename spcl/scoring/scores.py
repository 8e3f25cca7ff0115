"""An evaluation's metrics, and the flags that qualify them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from spcl.evaluations.measures import CHANCE, UNLEAKED, Measured, Prediction


@dataclass
class Scores:
    metrics: dict[str, Any]  # None means withheld, and a flag says why
    flags: dict[str, list[str]] = field(default_factory=dict)  # each reason, with the metrics that it applies to
    # For each reason that is a leak, and each metric: how many images have no known leak, and how many were scored.
    unleaked: dict[str, dict[str, Sequence[int]]] = field(default_factory=dict)

    @classmethod
    def of(cls, measured: Measured) -> "Scores":
        return cls({metric: each.value for metric, each in measured.items()})

    def flag(self, reason: str, metrics: Iterable[str]) -> None:
        if names := [name for name in metrics if name in self.metrics]:
            self.flags.setdefault(reason, []).extend(names)

    def add(self, other: "Scores", prefix: str = "", suffix: str = "") -> None:
        self.metrics |= {prefix + name + suffix: value for name, value in other.metrics.items()}
        for reason, names in other.flags.items():
            self.flag(reason, [prefix + name + suffix for name in names])
        for reason, counts in other.unleaked.items():
            self.unleaked.setdefault(reason, {}).update({prefix + name + suffix: n for name, n in counts.items()})

    def flag_leak(self, reason: str, rows: Sequence[Prediction], measure: Callable[[Sequence[Any]], "Scores"]) -> None:
        """Flag every score as possibly inflated, and add the scores of the rows that are not `leaked`, if any."""
        unleaked = [row for row in rows if not row["leaked"]]
        inflated = [name for name, value in self.metrics.items() if value is not None and name != CHANCE]
        self.flag(reason, inflated)
        counts = tuple(len({row["path"] for row in each}) for each in (unleaked, rows))
        self.unleaked[reason] = dict.fromkeys(inflated, counts)
        if unleaked:
            scores = measure(unleaked)
            scores.metrics.pop(CHANCE, None)
            self.add(scores, UNLEAKED)
