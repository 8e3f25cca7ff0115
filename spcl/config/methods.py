"""Methods as data: a method is a list of phases, and a phase says what learns, from which images, by which terms."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from spcl.errors import suggest

MOCO = "spcl.training.learners.moco:Moco"
SIMCLR = "spcl.training.learners.pairs:SimCLR"
SUPCON = "spcl.training.learners.pairs:SupCon"
SUPERVISED = "spcl.training.learners.supervised:Supervised"
DISTIL = "spcl.training.learners.distil:Distil"
# The settings that each of these reads, besides those of every training job. Any other learner is given them all.
LEARNER_KEYS = {
    MOCO: ("embedding_size", "temperature", "key_momentum", "queue_size"),
    SIMCLR: ("embedding_size", "temperature"),
    SUPCON: ("embedding_size", "temperature"),
    SUPERVISED: (),
    DISTIL: (),
}


@dataclass(frozen=True)
class Phase:
    title: str
    about: str  # ends the report's sentence that starts with the title
    learner: str = MOCO  # module:class
    info_nce: bool = True
    prototypes: str | None = None  # what is clustered: a name in `spcl.training.prototype_sources.SOURCES`
    labels: bool = False  # whether the loss reads them
    shape_focused: bool = False  # object and background are recoloured apart
    counterfactuals: str | None = None  # "counterfactual" or "background": what half of each batch is

    @property
    def shape_prototypes(self) -> bool:
        return self.prototypes not in (None, "photographs")

    @property
    def needs_silhouettes(self) -> bool:
        return self.shape_prototypes or self.shape_focused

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
    "spcl": Phase(
        "S-PCL",
        "adds to MoCo a pull to the centre of each image's silhouette's cluster, its shape prototype.",
        prototypes="silhouettes",
    ),
    "shapeproto": Phase(
        "ShapeProtoNCE alone",
        "uses the shape prototypes and nothing else, after the warm-up.",
        info_nce=False,
        prototypes="silhouettes",
    ),
    "spcl-shuffled": Phase(
        "S-PCL, shuffled",
        "is a control that gives each image another image's silhouette.",
        prototypes="shuffled silhouettes",
    ),
    "spcl-box": Phase(
        "S-PCL, box",
        "is a control that replaces each silhouette by a square of the same area and place.",
        prototypes="boxes",
    ),
    "spcl-ellipse": Phase(
        "S-PCL, ellipse",
        "is a control that replaces each silhouette by an ellipse of the same area, place, proportions and tilt.",
        prototypes="ellipses",
    ),
    "supervised": Phase("Supervised", "learns to predict the labels.", SUPERVISED, labels=True),
    "simclr": Phase("SimCLR", "learns to match two views of one image, against the rest of its batch.", SIMCLR),
    "supcon": Phase("SupCon", "learns to match all views of one class, against the rest.", SUPCON, labels=True),
    "distil": Phase("Distilled", "learns to give its first answers when the texture is another image's.", DISTIL),
}


def _add_suffix(suffix: str, methods: tuple[str, ...], about: str, **changes: Any) -> None:
    for method in methods:
        title = f"{PHASES[method].title}, {suffix}"
        PHASES[f"{method}-{suffix}"] = replace(PHASES[method], title=title, about=about, **changes)


_add_suffix(
    "shapeaug",
    ("moco", "spcl", "supervised", "simclr", "supcon"),
    "recolours object and background apart in each view, so that the contrast between them marks the outline.",
    shape_focused=True,
)
_add_suffix(
    "counterfactual",
    ("supervised", "simclr", "supcon"),
    "trains half on images whose object texture and background both come from other classes.",
    counterfactuals="counterfactual",
)
_add_suffix(
    "background",
    ("supervised", "simclr", "supcon"),
    "trains half on images whose background comes from another class.",
    counterfactuals="background",
)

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


def describe(name: str) -> Description:
    """The report's title and description of a method, or of one part of a hybrid."""
    if known := PHASES.get(name) or VARIANTS.get(name):
        return Description(known.title, known.about)
    if name == UNTRAINED:
        return Description("Untrained", "is the network as it is before training: the floor that any method must beat.")
    if name == INITIAL:
        return Description("Initial", "is the model that every method starts from, untouched.")
    return Description(name, "is no longer defined.")


def check_method(method: str) -> str:
    parts = method.split("+")
    if len(parts) > 2:
        raise ValueError("a hybrid has two parts, as in spcl+moco")
    hybrid_parts = [name for name, phase in PHASES.items() if phase.learner == MOCO]
    valid = [*PHASES, *VARIANTS, *NOT_TRAINED] if len(parts) == 1 else hybrid_parts
    for part in parts:
        if part not in valid:
            raise ValueError(
                f"{part!r} is not a method{' of a hybrid' if len(parts) > 1 else ''}. {suggest(part, valid)}"
            )
    return method


def parts_of(method: str) -> list[str]:
    """The entries of PHASES that a method's name stands for: none, one, or a hybrid's two."""
    method = VARIANTS[method].method if method in VARIANTS else method
    return [] if method in NOT_TRAINED else method.split("+")


def phases_of(method: str) -> list[Phase]:
    return [PHASES[name] for name in parts_of(method)]


def needs_init(method: str) -> bool:
    return method == INITIAL or any(phase.learner == DISTIL for phase in phases_of(method))


def baselines_of(method: str) -> list[str]:
    """What a variant should be compared with."""
    if method in VARIANTS:
        return list(dict.fromkeys([VARIANTS[method].method, family(method)]))
    is_variant = method in PHASES and (PHASES[method].shape_focused or PHASES[method].counterfactuals)
    return [family(method)] if is_variant else []


def family(method: str) -> str:
    """`supcon` for `supcon-shapeaug`."""
    return method.partition("-")[0]
