"""Methods as data: a method is a list of phases, and a phase is a set of loss terms."""

from dataclasses import dataclass

from spcl.errors import suggest


@dataclass(frozen=True)
class Phase:
    info_nce: bool
    prototypes: str | None = None  # what is clustered: a name in `spcl.training.prototype_sources.SOURCES`

    @property
    def needs_silhouettes(self) -> bool:
        return self.prototypes not in (None, "photographs")


UNTRAINED = "random"
WARM_UP = Phase(info_nce=True)
PHASES = {
    "moco": WARM_UP,
    "pcl": Phase(info_nce=True, prototypes="photographs"),
    "spcl": Phase(info_nce=True, prototypes="silhouettes"),
    "shapeproto": Phase(info_nce=False, prototypes="silhouettes"),
    "spcl-shuffled": Phase(info_nce=True, prototypes="shuffled silhouettes"),
    "spcl-box": Phase(info_nce=True, prototypes="boxes"),
}


def check_method(method: str) -> str:
    parts = method.split("+")
    if len(parts) > 2:
        raise ValueError("a hybrid has two parts, as in spcl+moco")
    valid = [*PHASES, UNTRAINED] if len(parts) == 1 else list(PHASES)
    for part in parts:
        if part not in valid:
            raise ValueError(f"{part!r} is not a method{' of a hybrid' * (len(parts) - 1)}. {suggest(part, valid)}")
    return method


def phase_name(method: str, epoch: int, warmup_epochs: int, switch_epoch: int) -> str:
    """The entry of PHASES that `method` trains with in `epoch`, which counts from 0."""
    first, _, second = method.partition("+")
    if second and epoch >= switch_epoch:
        return second
    return "moco" if epoch < warmup_epochs else first
