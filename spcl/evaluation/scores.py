"""An evaluation's metrics, with the flags that they must be read with."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

UNLEAKED = "unleaked_"  # starts the name of a metric's twin, over only the images that did not leak


@dataclass
class Scores:
    metrics: dict[str, Any]  # numbers, or None for one that is withheld, and then a flag says why
    flags: dict[str, list[str]] = field(default_factory=dict)  # each reason, with the metrics that it bears on

    def flag(self, reason: str, metrics: Iterable[str]) -> None:
        if names := [name for name in metrics if name in self.metrics]:
            self.flags.setdefault(reason, []).extend(names)

    def add(self, other: "Scores", prefix: str = "") -> None:
        self.metrics |= {prefix + name: value for name, value in other.metrics.items()}
        for reason, names in other.flags.items():
            self.flag(reason, [prefix + name for name in names])
