"""Read a MODEL argument from its source, and name the classes of its head. No model is loaded only in part."""

from dataclasses import asdict, replace
from importlib import import_module

from spcl.config.init import LoadOptions, ModelDescription, source_of
from spcl.datasets.categories import wnids
from spcl.digests import code_version, digest
from spcl.errors import UserError, some
from spcl.models.class_names import count_classes
from spcl.models.model import Model
from spcl.models.pretrained import POOLER


def read_model(argument: str, options: LoadOptions) -> tuple[Model, ModelDescription]:
    source, name = source_of(argument)
    model = import_module(source.code).read(name, options)
    if model.weights.keys() >= POOLER and not model.classifier:  # as stored before 0.7.0, unless a head needs it
        model = replace(model, config={**model.config, "class_token": True, "has_pooler": True})
    logits = model.count_logits(options.image_size)
    outputs = count_classes(logits)
    candidates = (None if model.has_probe else options.classes, model.history.classes)
    classes = next((names for names in candidates if names and len(names) == outputs), [])
    model = replace(model, history=replace(model.history, classes=classes))
    # These join the fingerprint only where they apply, so that other models keep their keys.
    additions = [*code_version(*source).values(), *(["one logit"] if logits == 1 else [])]
    description = ModelDescription(
        argument,
        asdict(options),
        model.name,
        model.summary + ("" if model.has_probe else _describe_head(logits, classes)),
        digest(model.content() + additions),
        model.config["backbone"],
        classes,
        model.view,
        outputs,
        model.has_probe,
        str(model.cell.folder) if model.cell else None,
    )
    return model, description


def describe(argument: str, options: LoadOptions) -> ModelDescription:
    return read_model(argument, options)[1]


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
