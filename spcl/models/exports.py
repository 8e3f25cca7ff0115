"""A model as a file for other programs. Its metadata lets spcl read it back with no further settings."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from spcl.augment.views import MEAN, STD
from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.errors import UserError, some
from spcl.files import check_format, replacing
from spcl.models.history import History
from spcl.models.model import Model
from spcl.models.tensor_files import read_tensors

FORMAT = 2  # format 1 is a backbone alone, with spcl's normalisation
EXPORT = "spcl_export"  # the key of the metadata


def write_export(file: Path, model: Model, **about: Any) -> None:
    keys = {name: model.own_keys.get(name, name) for name in model.weights}
    head = {name: model.own_keys.get(f"fc.{name}", f"fc.{name}") for name in model.classifier}
    tensors = model.rest | {keys[name]: each for name, each in model.weights.items()}
    tensors |= {head[name]: each for name, each in model.classifier.items()}
    history = {name: value for name, value in asdict(model.history).items() if name not in ("thumbnails", "trained_on")}
    about = {"format": FORMAT, "mean": MEAN, "std": STD, **model.facts, "view": model.view, **history, **about}
    about |= {"facts": list(model.facts), "keys": keys, "head": head}
    with replacing(file) as scratch:
        apart = {key: tensor.detach().contiguous().clone() for key, tensor in tensors.items()}
        scratch.write_bytes(save(apart, {"format": "pt", EXPORT: json.dumps(about)}))


def read_export(typed: str, file: Path) -> Model | None:
    """None for a file that spcl did not write."""
    try:
        with safe_open(file, "pt") as opened:
            about = json.loads((opened.metadata() or {})[EXPORT])
    except (SafetensorError, KeyError):
        return None
    check_format(about["format"], FORMAT, file)
    tensors = read_tensors(file)
    keys, head = about.get("keys", {key: key for key in tensors}), about.get("head", {})
    taken = {*keys.values(), *head.values()}
    if lost := sorted(key for key in taken if key not in tensors or not tensors[key].isfinite().all()):
        raise UserError(f"{file} has been altered: it has no finite {some(lost)}. Export it again.")
    return Model(
        typed,
        f"took all {len(taken)} tensors of an exported {about['backbone']}",
        {name: tensors[key] for name, key in keys.items()},
        {name: about[name] for name in about.get("facts", ["backbone"])},
        Settings().pick(*VIEW_KEYS) | about["view"],
        History(**{name: about[name] for name in vars(History()) if name in about}),
        {name: tensors[key] for name, key in head.items()},
        own_keys=keys | {f"fc.{name}": key for name, key in head.items()},
        rest={key: tensor for key, tensor in tensors.items() if key not in taken},
    )
