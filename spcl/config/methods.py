"""Methods as data: a method is a list of phases, and a phase says what learns, from which images, by which terms.

A phase's name is a line of PHASES and any suffixes, as in simclr-shape-shapeaug. A method's name is one phase, two
joined by + or a variant, and then any settings of its own, as in spcl+moco@lr=0.1.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from spcl.config.learners import BYOL, DINO, DISTIL, LEARNERS, MOCO, SIMCLR, SUPCON, SUPERVISED, Traits
from spcl.config.sweeps import base_of
from spcl.errors import nearest

if TYPE_CHECKING:
    from spcl.config.settings import Settings

RETEXTURED, DRAWN = VIEWS = "retextured", "drawn"


@dataclass(frozen=True)
class Phase:
    title: str
    about: str  # ends the report's sentence that starts with the title
    learner: str = MOCO  # module:class
    info_nce: bool = True
    prototypes: str | None = None  # what is clustered: a name in `spcl.training.prototype_sources.SOURCES`
    labels: bool = False  # whether the loss reads them
    shape_focused: bool = False  # object and background are recoloured apart
    drawn: bool = False  # some views are drawings
    counterfactuals: str | None = None  # "counterfactual" or "background": what half of each batch is

    @property
    def traits(self) -> Traits:
        return LEARNERS.get(self.learner, Traits())

    @property
    def shape_prototypes(self) -> bool:
        return self.prototypes not in (None, "photographs")

    def views(self, settings: "Settings") -> tuple[str, ...]:
        """Those of VIEWS that it trains on."""
        if self.traits.own_views:
            return tuple(settings.views)
        return (DRAWN,) if self.drawn else ()

    def needs_silhouettes(self, settings: "Settings") -> bool:
        return self.shape_prototypes or self.shape_focused or DRAWN in self.views(settings)

    @property
    def needs_labels(self) -> bool:
        return self.labels or self.counterfactuals is not None


@dataclass(frozen=True)
class Variant:
    """A name for another method under other settings, so that one study can hold both."""

    title: str
    about: str
    method: str
    settings: dict[str, Any] = field(default_factory=dict)


PHASES = {
    "moco": Phase("MoCo v2", "learns to match two views of one image, against a queue of others."),
    "pcl": Phase("PCL", "adds to MoCo a pull to the centre of each photograph's cluster.", prototypes="photographs"),
    "shapeproto": Phase(
        "ShapeProtoNCE alone",
        "uses the shape prototypes and nothing else, after the warm-up.",
        info_nce=False,
        prototypes="silhouettes",
    ),
    "supervised": Phase("Supervised", "learns to predict the labels.", SUPERVISED, labels=True),
    "simclr": Phase("SimCLR", "learns to match two views of one image, against the rest of its batch.", SIMCLR),
    "supcon": Phase("SupCon", "learns to match all views of one class, against the rest.", SUPCON, labels=True),
    "byol": Phase("BYOL", "learns to predict, from one view, what a slow copy of itself makes of another.", BYOL),
    "dino": Phase("DINO", "learns to sort one view as a slow copy of itself sorts another.", DINO),
    "distil": Phase("Distilled", "learns to give its first answers to an image that is retextured or drawn.", DISTIL),
}


class Suffix(NamedTuple):
    about: str
    field: str  # of `Phase`
    value: Any


SHAPE, SPCL = "shape", "spcl"  # `spcl` is `moco-shape`
CONTROLS = ("shuffled", "box", "ellipse")  # each follows -shape
SUFFIXES = {
    SHAPE: Suffix(
        "adds to {} a pull to the centre of each image's silhouette's cluster, its shape prototype.",
        "prototypes",
        "silhouettes",
    ),
    "shuffled": Suffix(
        "is a control that gives each image another image's silhouette.", "prototypes", "shuffled silhouettes"
    ),
    "box": Suffix(
        "is a control that replaces each silhouette by a square of the same area and place.", "prototypes", "boxes"
    ),
    "ellipse": Suffix(
        "is a control that replaces each silhouette by an ellipse of the same area, place, proportions and tilt.",
        "prototypes",
        "ellipses",
    ),
    "shapeaug": Suffix(
        "recolours object and background apart in each view, so that the contrast between them marks the outline.",
        "shape_focused",
        True,
    ),
    DRAWN: Suffix("shows {} some of its views as line drawings, silhouettes or cartoons.", "drawn", True),
    "counterfactual": Suffix(
        "trains half on images whose object texture and background both come from other classes.",
        "counterfactuals",
        "counterfactual",
    ),
    "background": Suffix(
        "trains half on images whose background comes from another class.", "counterfactuals", "background"
    ),
}
UNTRAINED, INITIAL = "random", "initial"
NOT_TRAINED = (UNTRAINED, INITIAL)
VARIANTS = {
    "spcl-layers": Variant(
        "S-PCL, layers", "also has shape prototypes at earlier stages.", "spcl", {"prototype_layers": [3]}
    ),
    "spcl-fade": Variant(
        "S-PCL, fading", "fades its shape term out after the switch epoch.", "spcl+moco", {"fade_share": 0.5}
    ),
    "spcl-sure": Variant(
        "S-PCL, sure masks",
        "leaves the most uncertain silhouettes out of its shape term.",
        "spcl",
        {"doubtful_share": 0.1},
    ),
}


class Description(NamedTuple):
    title: str
    about: str


class UnknownPhase(ValueError):
    def __str__(self) -> str:
        (name,) = self.args
        known = [*PHASES, SPCL, *VARIANTS, *NOT_TRAINED]
        suffixed = filter(_is_phase, (f"{stem}-{suffix}" for stem in (*PHASES, SPCL) for suffix in SUFFIXES))
        hint = nearest(name, [*known, *suffixed]) or f"Choose from {', '.join(known)}."
        return f"{name!r} is not a method. {hint} A learner takes the suffixes -{', -'.join(SUFFIXES)}."


def _split(name: str) -> tuple[str, list[str]]:
    """A phase's line in PHASES, and its suffixes in the order of SUFFIXES."""
    words = name.split("-")
    if words[0] == SPCL and name not in PHASES:
        words[:1] = ["moco", SHAPE]
    count = max((count for count in range(1, len(words) + 1) if "-".join(words[:count]) in PHASES), default=0)
    line, suffixes = "-".join(words[:count]), words[count:]
    if not count or not set(suffixes) <= set(SUFFIXES):
        raise UnknownPhase(name)
    if set(suffixes) & set(CONTROLS) and SHAPE not in suffixes:
        raise ValueError(f"a control is of the shape term, so write {line}-{SHAPE}-{'-'.join(suffixes)}")
    fields = [SUFFIXES[suffix].field for suffix in suffixes if suffix not in CONTROLS]
    is_twice = len(set(fields)) < len(fields) or any(getattr(PHASES[line], field) for field in fields)
    if is_twice or len(suffixes) - len(fields) > 1:
        raise ValueError(f"{name} has two kinds of prototype, of control or of composite. Keep one")
    if "counterfactuals" in fields and set(fields) & {"shape_focused", "drawn"}:
        raise ValueError(f"{name} cannot be made, since composites have no masks for -shapeaug or -{DRAWN}")
    if PHASES[line].traits.own_views and set(fields) - {"prototypes"}:
        raise ValueError(f"{line} makes its own views, so the only suffix that it takes is -{SHAPE}")
    return line, sorted(suffixes, key=list(SUFFIXES).index)


def _join(line: str, suffixes: list[str]) -> str:
    return "-".join([SPCL, *suffixes[1:]] if line == "moco" and SHAPE in suffixes else [line, *suffixes])


def _is_phase(name: str) -> bool:
    try:
        return bool(_split(name))
    except ValueError:
        return False


def phase_of(name: str) -> Phase:
    line, suffixes = _split(name)
    phase = PHASES[line]
    for suffix in suffixes:
        about, changed, value = SUFFIXES[suffix]
        title = f"{phase.title}, {suffix}" if (line, suffix) != ("moco", SHAPE) else "S-PCL"
        phase = replace(phase, title=title, about=about.format(phase.title), **{changed: value})
    return phase


def without(name: str, *dropped: str) -> str:
    """The name of a phase without some of its suffixes. Names that mean the same phase give the same one."""
    line, suffixes = _split(name)
    return _join(line, [suffix for suffix in suffixes if suffix not in dropped])


def warm_up_of(name: str) -> str:
    """The phase that comes first, before there are any prototypes."""
    line, suffixes = _split(without(name, SHAPE, *CONTROLS))
    if not PHASES[line].traits.has_prototypes:
        return _join(line, suffixes)
    focus = ["shapeaug"] if PHASES[line].shape_focused else []
    return _join("moco", focus + suffixes)


def describe(name: str) -> Description:
    """The report's title and description of a method, or of one part of a hybrid."""
    if known := VARIANTS.get(name) or (_is_phase(name) and phase_of(name)):
        return Description(known.title, known.about)
    if name == UNTRAINED:
        return Description("Untrained", "is the network as it is before training: the floor that any method must beat.")
    if name == INITIAL:
        return Description("Initial", "is the model that every method starts from, untouched.")
    return Description(name, "is no longer defined.")


def check_method(method: str) -> str:
    parts = base_of(method).split("+")
    if len(parts) > 2:
        raise ValueError("a hybrid has two parts, as in spcl+moco")
    if len(parts) == 2 and (whole := next((part for part in parts if part in (*VARIANTS, *NOT_TRAINED)), None)):
        raise ValueError(f"{whole!r} is not a method of a hybrid")
    if len({(phase.learner, phase.labels, phase.counterfactuals) for phase in phases_of(method)}) > 1:
        raise ValueError("a hybrid's parts must have the same learner and images, as in simclr-shape+simclr")
    return method


def is_defined(method: str) -> bool:
    """A method that a user added may have been renamed or removed since it ran."""
    try:
        return bool(check_method(method))
    except ValueError:
        return False


def is_trained(method: str) -> bool:
    return base_of(method) not in NOT_TRAINED


def parts_of(method: str) -> list[str]:
    """The phases that a method's name stands for: none, one, or a hybrid's two."""
    name = base_of(method)
    name = VARIANTS[name].method if name in VARIANTS else name
    return [] if name in NOT_TRAINED else [without(part) for part in name.split("+")]


def phases_of(method: str) -> list[Phase]:
    return [phase_of(name) for name in parts_of(method)]


def traits_of(method: str) -> Traits:
    """Those of its learner, which the parts of a hybrid share."""
    return next((phase.traits for phase in phases_of(method)), Traits())


def is_spcl(method: str) -> bool:
    """Whether some of it is the S-PCL paper's method, or a control of that."""
    return is_defined(method) and any(
        phase.traits.has_prototypes and phase.shape_prototypes for phase in phases_of(method)
    )


def needs_init(method: str) -> bool:
    return base_of(method) == INITIAL or traits_of(method).needs_init


def canonical(method: str) -> str:
    """One name for each method, less its own settings: `spcl` for `moco-shape@lr=0.1`."""
    name = base_of(method)
    return "+".join(without(part) if _is_phase(part) and part not in VARIANTS else part for part in name.split("+"))


def baselines_of(method: str) -> list[str]:
    """What a variant should be compared with: itself without each thing that it adds."""
    name = canonical(method)
    if name in VARIANTS:
        return list(dict.fromkeys([VARIANTS[name].method, family(name)]))
    if not _is_phase(name):
        return []
    line, suffixes = _split(name)
    if set(suffixes) & set(CONTROLS):  # the claims compare S-PCL with its controls
        return [] if line == "moco" else [without(name, *CONTROLS)]
    if not suffixes and (PHASES[line].shape_focused or PHASES[line].counterfactuals):
        return [family(name)]
    return [without(name, suffix) for suffix in suffixes]


def family(method: str) -> str:
    """`supcon` for `supcon-shapeaug`."""
    return canonical(method).partition("+")[0].partition("-")[0]
