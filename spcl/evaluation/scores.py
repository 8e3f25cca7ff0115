"""An evaluation's metrics, and the flags that qualify them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

UNLEAKED = "unleaked_"  # prefix of a metric that is computed without the leaked images
CHANCE = "conflict_chance"  # the chance level of conflict_by_shape and conflict_by_texture, which no leak affects


@dataclass
class Scores:
    metrics: dict[str, Any]  # None means withheld, and a flag says why
    flags: dict[str, list[str]] = field(default_factory=dict)  # each reason, with the metrics that it applies to

    def flag(self, reason: str, metrics: Iterable[str]) -> None:
        if names := [name for name in metrics if name in self.metrics]:
            self.flags.setdefault(reason, []).extend(names)

    def add(self, other: "Scores", prefix: str = "", suffix: str = "") -> None:
        self.metrics |= {prefix + name + suffix: value for name, value in other.metrics.items()}
        for reason, names in other.flags.items():
            self.flag(reason, [prefix + name + suffix for name in names])

    def flag_leak(self, reason: str, unleaked: Sequence[Any], measure: Callable[[Sequence[Any]], "Scores"]) -> None:
        """Flag every score as possibly inflated, and add the scores of the `unleaked` images alone, if any."""
        self.flag(reason, [name for name, value in self.metrics.items() if value is not None and name != CHANCE])
        if unleaked:
            scores = measure(unleaked)
            scores.metrics.pop(CHANCE, None)
            self.add(scores, UNLEAKED)
