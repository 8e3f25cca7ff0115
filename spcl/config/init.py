"""The sources of a user's models, the settings for reading one, and what planning knows of it."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from spcl.config.backbones import HF, TIMM
from spcl.config.groups import CHECKPOINT_KEYS
from spcl.config.keys import Keys, to_settings, without_unset
from spcl.errors import UserError, some

MODULE = "module:"
SAVED_NAMES = {"argument": "typed", "options": "hints", "summary": "account"}  # in study.json


class ModelSource(NamedTuple):
    code: str  # a module with `read(name, options) -> Model` and `build(config) -> Pretrained`
    version: int | None = None  # see `digests.code_version`


# By how a MODEL argument, or the name of a stored network, starts.
MODEL_SOURCES = {
    TIMM: ModelSource("spcl.models.sources.from_timm", version=1),
    HF: ModelSource("spcl.models.sources.from_transformers", version=1),
    MODULE: ModelSource("spcl.models.sources.from_module", version=1),
    "": ModelSource("spcl.models.sources.from_path", version=1),
}


def source_of(argument: str) -> tuple[ModelSource, str]:
    """The source, and the argument without that source's prefix."""
    prefix = max((each for each in MODEL_SOURCES if argument.startswith(each)), key=len)
    return MODEL_SOURCES[prefix], argument.removeprefix(prefix)


@dataclass(frozen=True)
class LoadOptions:
    """The user's settings for reading models. All but `image_size` supply what a model's file may not record."""

    backbone: str | None = None
    prefix: str | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    image_size: int | None = None
    classes: list[str] | None = None

    @classmethod
    def of(cls, given: Keys) -> Self:
        keys = {key: value for key, value in without_unset(given).items() if key in (*CHECKPOINT_KEYS, "image_size")}
        if ("mean" in keys) != ("std" in keys):
            raise UserError("Give both mean= and std=, as in mean=0.5 std=0.5.")
        backbone = keys.get("backbone")
        if str(backbone).startswith(TIMM):  # it may have a tag, which a backbone to train from nothing may not
            del keys["backbone"]
        settings = to_settings(keys)
        mean, std = list(settings.mean), list(settings.std)
        if mean and std and not (0 <= min(mean) <= max(mean) <= 1 and 0 < min(std) <= max(std) <= 1):
            raise UserError(
                "mean= and std= are for pixels of 0 to 1, and std= is above 0. Divide those for 0 to 255 by 255."
            )
        if repeated := [name for name, count in Counter(settings.classes).items() if count > 1]:
            raise UserError(f"classes= repeats {some(repeated)}. Give each of the head's classes a name of its own.")
        side = settings.image_size if "image_size" in keys else None
        return cls(backbone, given.get("prefix"), mean or None, std or None, side, list(settings.classes) or None)


@dataclass(frozen=True)
class ModelDescription:
    """All of a model but its tensors, so that planning needs no torch."""

    argument: str  # MODEL, as the user gave it
    options: dict[str, Any]  # the `LoadOptions` with which it is read
    name: str
    summary: str  # tells the user what was loaded
    fingerprint: str
    backbone: str
    classes: list[str]  # of its own head, or none if nothing names them
    view: dict[str, Any]  # its values of VIEW_KEYS, and a cell's stored_size
    outputs: int = 0  # how many classes its trained head tells apart, or 0 without one
    has_probe: bool = False  # whether that head is a cell's linear probe
    cell: str | None = None  # the cell's folder, if it is one
    revision: str | None = None  # of a model from the hub, as REPOSITORY@COMMIT

    @property
    def is_live(self) -> bool:
        """Whether it is a module in this process, which no command can name."""
        return self.argument.startswith(MODULE)

    def saved(self) -> dict[str, Any]:
        return {SAVED_NAMES.get(name, name): value for name, value in asdict(self).items()}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> Self:
        names = {saved_name: name for name, saved_name in SAVED_NAMES.items()}
        return cls(**{names.get(name, name): value for name, value in saved.items()})


def is_checkpoint(argument: str) -> bool:
    return Path(argument).expanduser().is_file()
