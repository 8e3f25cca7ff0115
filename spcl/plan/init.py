"""Read the model that a study starts from. That needs torch, so what is found is kept with the store's digests."""

import pkgutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import spcl
from spcl.config.backbones import HF, TIMM
from spcl.config.init import InitModel, is_checkpoint, read_hints
from spcl.config.presets import Request
from spcl.digests import digest, digest_files
from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.paths import RESULTS
from spcl.store.jobs import Cost, Job

DESCRIBE = "spcl.models.reading:describe_model"


def with_init(request: Request, remember: bool) -> Request:
    """The request, with a description of its `init` if it has one."""
    if not (typed := request.settings.init):
        if unread := [key for key in ("mean", "std", "prefix", "training_size", "blend") if key in request.keys]:
            raise UserError(f"{unread[0]}= is for a study that starts from a model. Give init=MODEL, or leave it out.")
        return request
    if Path(typed).expanduser().resolve().is_relative_to((RESULTS / request.study).resolve()):
        raise UserError(f"init={typed} is in this study, whose results the new ones would replace. Give study=NAME.")
    if "backbone" in request.keys and not is_checkpoint(typed):
        raise UserError(f"init={typed} decides the network, so leave out backbone=.")
    hints = read_hints(request.keys, is_checkpoint(typed))
    file = description_file(request.settings.store, typed, asdict(hints), remember)
    if file.exists():
        return replace(request, init=InitModel(**read_json(file)))
    init = pkgutil.resolve_name(DESCRIBE)(typed, hints)
    if remember:
        write_json(file, asdict(init))
    return replace(request, init=init)


def description_file(store: Path, typed: str, hints: dict[str, Any], remember: bool = False) -> Path:
    """Named by the content of a local model's files. A hub's model is taken to stay as it was first read."""
    path = Path(typed.removeprefix(HF).removeprefix(f"{TIMM}local-dir:")).expanduser().absolute()
    folder, names = (path, [each.name for each in path.iterdir()]) if path.is_dir() else (path.parent, [path.name])
    files = digest_files(folder, names, store / "digests", remember)
    return store / "digests" / f"{digest([spcl.__version__, typed, hints, files])}.json"


def plan_import(label: str, typed: str, hints: dict[str, Any], fingerprint: str) -> Job:
    options = {"typed": typed, "hints": hints}
    return Job("import_model", label, {"fingerprint": fingerprint}, options=options, cost=Cost(memory_mb=6000))
