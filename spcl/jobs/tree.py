"""Training as a tree. Cells whose first epochs are the same share the segments that hold them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from spcl.config.methods import UNTRAINED, Phase, family, parts_of, phase_of, warm_up_of
from spcl.config.settings import Settings


@dataclass(frozen=True)
class Segment:
    """Epochs `start` to `end` of one run. Its state at the end depends on `history`, not on any cuts."""

    budget: int
    history: tuple[tuple[str, int], ...]  # every phase since epoch 0, with the epoch at which it ends
    start: int
    schedule_keys: tuple[str, ...] = ()  # the settings that have shaped it in ways that `history` does not show

    @property
    def end(self) -> int:
        return self.history[-1][1] if self.history else 0

    @property
    def phase(self) -> str:
        return self.history[-1][0] if self.history else UNTRAINED

    @property
    def phases(self) -> list[Phase]:
        return [phase_of(name) for name, _ in self.history]


def continues_plain_run(method: str, settings: Settings) -> bool:
    parts = parts_of(method)
    is_supervised = len(parts) == 1 and phase_of(parts[0]).traits.trains_head
    return is_supervised and parts[0] != family(method) and settings.finetune_epochs > 0


def path_to(method: str, budget: int, settings: Settings) -> list[Segment]:
    """The segments from the root to a cell."""
    parts = parts_of(method)
    if not parts:
        return [Segment(0, (), 0)]
    if continues_plain_run(method, settings):
        return _finetuning_path(parts[0], budget, settings.finetune_epochs)
    first = phase_of(parts[0])
    if first.traits.has_prototypes or first.prototypes or parts[1:]:
        return _branching_path(parts, budget, settings)
    return [Segment(budget, ((parts[0], budget),), 0)]


def fading_epochs(budget: int, settings: Settings) -> range:
    """The epochs, counted from 0, in which a hybrid's first prototype term fades out."""
    if not settings.fade_share:
        return range(0)
    switch = settings.switch_epoch
    return range(switch, switch + round(settings.fade_share * max(0, budget - switch)))


def _branching_path(parts: list[str], budget: int, settings: Settings) -> list[Segment]:
    """Every method is cut wherever any could branch, so a method added tomorrow finds its starting point."""
    first, last = parts[0], parts[-1]
    warm_up = warm_up_of(first)
    fades = len(parts) == 2 and phase_of(first).prototypes and bool(fading_epochs(budget, settings))
    handover = fading_epochs(budget, settings).stop if fades else settings.switch_epoch
    names = [
        last if len(parts) == 2 and epoch >= handover else warm_up if epoch < settings.warmup_epochs else first
        for epoch in range(budget)
    ]
    cuts = (settings.warmup_epochs, settings.switch_epoch, handover)
    ends = sorted({cut for cut in cuts if 0 < cut < budget} | {budget})
    return [
        Segment(
            budget,
            _runs(names[:end]),
            start,
            ("switch_epoch", "fade_share") if fades and end > settings.switch_epoch else (),
        )
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _finetuning_path(method: str, budget: int, finetune_epochs: int) -> list[Segment]:
    """A whole run of the plain method, which its other variants share, and then the variant's own epochs."""
    plain = max(0, budget - finetune_epochs)
    before = ((family(method), plain),) if plain else ()
    finetuning = Segment(budget, (*before, (method, budget)), plain, ("finetune_epochs",))
    return [Segment(plain, before, 0), finetuning] if plain else [finetuning]


def _runs(names: Iterable[str]) -> tuple[tuple[str, int], ...]:
    runs, end = [], 0
    for name, run in groupby(names):
        end += len(list(run))
        runs.append((name, end))
    return tuple(runs)
