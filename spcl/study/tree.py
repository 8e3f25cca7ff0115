"""Training as a tree. Cells whose first epochs are the same share the stretches that hold them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from spcl.study.methods import PHASES, UNTRAINED, Phase, phase_name


@dataclass(frozen=True)
class Stretch:
    """Epochs `start` to `end` of one cosine run. Its state at the end depends on `history`, not on any cuts."""

    budget: int
    history: tuple[tuple[str, int], ...]  # every phase since epoch 0, with the epoch at which it ends
    start: int

    @property
    def end(self) -> int:
        return self.history[-1][1] if self.history else 0

    @property
    def phase(self) -> str:
        return self.history[-1][0] if self.history else UNTRAINED

    @property
    def phases(self) -> list[Phase]:
        return [PHASES[name] for name, _ in self.history]


def path_to(method: str, budget: int, warmup_epochs: int, switch_epoch: int) -> list[Stretch]:
    """The stretches from the root to a cell.

    Every method is cut wherever any could branch, so a method added tomorrow finds its starting point.
    """
    if method == UNTRAINED:
        return [Stretch(0, (), 0)]
    names = [phase_name(method, epoch, warmup_epochs, switch_epoch) for epoch in range(budget)]
    ends = sorted({cut for cut in (warmup_epochs, switch_epoch) if 0 < cut < budget} | {budget})
    return [Stretch(budget, _runs(names[:end]), start) for start, end in zip([0, *ends], ends, strict=False)]


def _runs(names: Iterable[str]) -> tuple[tuple[str, int], ...]:
    runs, end = [], 0
    for name, run in groupby(names):
        end += len(list(run))
        runs.append((name, end))
    return tuple(runs)
