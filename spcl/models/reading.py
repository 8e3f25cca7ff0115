"""Read a MODEL argument from its source, and name the classes of its head. No model is loaded only in part."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path

from spcl.config.backbones import HF, TIMM
from spcl.config.groups import CHECKPOINT_KEYS, VIEW_KEYS
from spcl.config.init import LoadOptions, ModelDescription, source_of
from spcl.config.keys import Keys, to_settings, without_unset
from spcl.datasets.categories import wnids
from spcl.digests import code_version, digest
from spcl.errors import UserError, some
from spcl.models.class_names import count_classes
from spcl.models.model import Model
from spcl.models.pretrained import POOLER
from spcl.models.sources.exports import is_model_folder
from spcl.plan.init import require_used


def read_model(argument: str, options: LoadOptions) -> tuple[Model, ModelDescription]:
    source, name = source_of(argument)
    model = import_module(source.code).read(name, options)
    folder = name.removeprefix("local-dir:")
    if argument.startswith((HF, f"{TIMM}local-dir:")) and is_model_folder(Path(folder).expanduser()):
        own = read_model(folder, LoadOptions())[0]  # its library does not read the record of its training
        history = replace(own.history, classes=model.history.classes)
        model = replace(model, history=history, pixel_range=own.pixel_range)
    if model.weights.keys() >= POOLER and not model.classifier:  # as stored before 0.7.0, unless a head needs it
        model = replace(model, config={**model.config, "class_token": True, "has_pooler": True})
    logits = model.count_logits(options.image_size)
    outputs = count_classes(logits)
    candidates = (None if model.has_probe else options.classes, model.history.classes)
    classes = next((names for names in candidates if names and len(names) == outputs), [])
    model = replace(model, history=replace(model.history, classes=classes))
    # These join the fingerprint only where they apply, so that other models keep their keys.
    additions = [*code_version(*source).values(), *(["one logit"] if logits == 1 else [])]
    summary = model.summary + (f", at revision {model.revision.partition('@')[2][:7]}" if model.revision else "")
    description = ModelDescription(
        argument,
        asdict(options),
        model.name,
        summary + ("" if model.has_probe else _describe_head(logits, classes)),
        digest(model.content() + additions),
        model.config["backbone"],
        classes,
        model.view,
        outputs,
        model.has_probe,
        str(model.cell.folder) if model.cell else None,
        model.revision,
    )
    return model, description


def load_model(argument: str, keys: Keys, also_taken: Sequence[str] = ()) -> Model:
    """For a command that works on one model, and has no store. Its view has any of `keys` that change it."""
    taken = (*CHECKPOINT_KEYS, *VIEW_KEYS, *also_taken)
    if unread := [key for key in keys if key not in taken]:
        raise UserError(f"This command has no use for {', '.join(unread)}. It takes {', '.join(taken)}.")
    options, view = LoadOptions.of(keys), {key: each for key, each in without_unset(keys).items() if key in VIEW_KEYS}
    view = to_settings(view).pick(*view)
    model, description = read_model(argument, options)
    require_used(options, [description])
    return replace(model, summary=description.summary, view=model.view | view)


def read_described(planned: ModelDescription) -> Model:
    model, found = read_model(planned.argument, LoadOptions(**planned.options))
    if found.fingerprint != planned.fingerprint:
        raise UserError(f"{model.name} has changed since this run was planned. Run again.")
    return model


def _describe_head(logits: int, classes: list[str]) -> str:
    if logits == 1:
        return f". Its head has one logit, which is positive for {classes[1] if classes else 'an unnamed class'}"
    if classes == wnids():
        return ". Its head is read in ImageNet's class order"
    if classes:
        return f". Its head has {logits:,} classes, in the order {some(classes)}"
    return f". Its head has {logits:,} unnamed classes" if logits else ""
