"""Describe a user's models for planning. Reading one needs torch, so what is found is kept with the store's digests."""

import logging
import pkgutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import spcl
from spcl.config.groups import FINETUNING_KEYS
from spcl.config.init import LoadOptions, ModelDescription, is_checkpoint, source_of
from spcl.config.keys import Keys
from spcl.config.presets import Request
from spcl.datasets.categories import wnids
from spcl.digests import code_version, digest, digest_files
from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.paths import RESULTS
from spcl.store.hub import is_superseded
from spcl.store.jobs import Cost, Job

READ_MODEL = "spcl.models.reading:read_model"
log = logging.getLogger(__name__)


def with_init(request: Request, remember: bool) -> Request:
    """The request, with a description of its `init` if it has one."""
    if not (argument := request.settings.init):
        if unread := [key for key in FINETUNING_KEYS if key != "init" and key in request.keys]:
            raise UserError(f"{unread[0]}= is for a study that starts from a model. Give init=MODEL, or leave it out.")
        return request
    if Path(argument).expanduser().resolve().is_relative_to((RESULTS / request.study).resolve()):
        raise UserError(f"init={argument} is in this study, whose results the new ones would replace. Give study=NAME.")
    if "backbone" in request.keys and not is_checkpoint(argument):
        raise UserError(f"init={argument} decides the network, so leave out backbone=.")
    return replace(request, init=describe_model(argument, request.keys, request.settings.store, remember))


def describe_model(argument: str, keys: Keys, store: Path, remember: bool) -> ModelDescription:
    return describe_models([argument], keys, store, remember)[0]


def describe_models(arguments: Sequence[str], keys: Keys, store: Path, remember: bool) -> list[ModelDescription]:
    """The `LoadOptions` among `keys` go to each model that they fit, and must fit one."""
    options = LoadOptions.of(keys)
    models = [_describe(each, options, store, remember) for each in arguments]
    require_used(options, models)
    fitting = [model for model in models if model.classes == options.classes]
    if len(fitting) <= 1:
        return models
    # Where the names fit several heads, they are meant for those that have none of their own.
    plain = [_describe(model.argument, replace(options, classes=None), store, remember) for model in fitting]
    named = {model.argument: model for model in plain if _names_its_classes(model)}
    return models if len(named) == len(fitting) else [named.get(model.argument, model) for model in models]


def require_used(options: LoadOptions, models: Sequence[ModelDescription]) -> None:
    if options.mean and not any(is_checkpoint(model.argument) or model.is_live for model in models):
        raise UserError("mean= and std= are for a checkpoint. Any other model brings its own, so leave them out.")
    if options.classes and not any(model.classes == options.classes for model in models):
        heads = "; ".join(f"{model.name} {_describe_head(model)}" for model in models)
        raise UserError(f"classes= has {len(options.classes):,} names, but {heads}. Give one name for each class.")


def _describe_head(model: ModelDescription) -> str:
    return f"tells {model.outputs:,} classes apart" if model.outputs and not model.has_probe else "has no such head"


def _names_its_classes(model: ModelDescription) -> bool:
    """A checkpoint's 1,000 classes may only be assumed to be ImageNet's."""
    return bool(model.classes) and not (is_checkpoint(model.argument) and model.classes == wnids())


def _describe(argument: str, options: LoadOptions, store: Path, remember: bool) -> ModelDescription:
    file = description_file(store, argument, asdict(options), remember)
    if file.exists():
        known = ModelDescription.load(read_json(file))
        if not known.revision or not is_superseded(known.revision):
            return known
        log.warning(f"{known.name} has a new upload since {known.revision}, so it is read again.")
    _, model = pkgutil.resolve_name(READ_MODEL)(argument, options)
    if remember and not model.is_live:
        write_json(file, model.saved())
    return model


def description_file(store: Path, argument: str, options: dict[str, Any], remember: bool = False) -> Path:
    """Named by the content of a local model's files."""
    source, name = source_of(argument)
    path = Path(name.removeprefix("local-dir:")).expanduser().absolute()
    folder, names = (path, [each.name for each in path.iterdir()]) if path.is_dir() else (path.parent, [path.name])
    files = digest_files(folder, names, store / "digests", remember)
    place = str(path.resolve()) if path.exists() else None  # a cell's description holds it
    key = digest([spcl.__version__, code_version(*source), argument, place, options, files])
    return store / "digests" / f"{key}.json"


def plan_import(label: str, model: ModelDescription) -> Job:
    options = {"model": model.saved()}
    return Job("import_model", label, {"fingerprint": model.fingerprint}, options=options, cost=Cost(memory_mb=6000))
