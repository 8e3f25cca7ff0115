"""Read a MODEL argument: a cell, a checkpoint, or a model of timm or transformers. None is loaded only in part."""

import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from spcl.augment.views import MEAN, STD
from spcl.config.backbones import HF, TIMM
from spcl.config.groups import VIEW_KEYS
from spcl.config.init import Hints, InitModel
from spcl.config.methods import family
from spcl.config.settings import Settings
from spcl.data.packed import read_manifest
from spcl.datasets.categories import wnids
from spcl.errors import UserError
from spcl.models.checkpoints import load_checkpoint
from spcl.models.exports import read_export
from spcl.models.history import HISTORY, History, read_history
from spcl.models.model import Model
from spcl.models.normalisation import implied_std, is_plausible
from spcl.models.pretrained import runs_at
from spcl.models.state_dicts import extract_weights, read_weights
from spcl.models.stored import LIVE_MODULES, build_pretrained
from spcl.models.tensor_files import read_tensors
from spcl.outputs.cells import TRAINING
from spcl.paths import describe_missing
from spcl.store.entries import BACKBONE, CLASSIFIER
from spcl.store.trained import TrainedCell, find_cell

DEFAULT_VIEW = Settings().pick(*VIEW_KEYS)


def read_model(typed: str, hints: Hints) -> Model:
    if typed.startswith(TIMM):
        return _from_timm(typed.removeprefix(TIMM), hints)
    if typed.startswith(HF):
        return _from_transformers(typed, hints)
    if typed in LIVE_MODULES:
        return _from_module(typed, hints)
    path = Path(typed).expanduser()
    if not path.exists():
        raise UserError(
            f"{describe_missing(path.absolute(), typed)} MODEL is a cell, a checkpoint, {TIMM}NAME or {HF}NAME."
        )
    if (path / "config.json").exists():
        raise UserError(f"{typed} looks like a saved model. Write {HF}{typed}, or {TIMM}local-dir:{typed} for timm's.")
    return from_cell(find_cell(path)) if path.is_dir() else _from_checkpoint(typed, path, hints)


def describe_model(typed: str, hints: Hints) -> InitModel:
    """What planning needs to know of the model that a study starts from."""
    return describe(typed, hints, read_model(typed, hints))


def describe(typed: str, hints: Hints, model: Model) -> InitModel:
    network = build_pretrained(model.weights, model.facts, model.classifier)
    side = hints.image_size or model.view["image_size"]
    if not runs_at(network, side):
        raise UserError(f"{model.name} cannot take image_size={side}. Leave it out.")
    about = (model.name, model.account, model.fingerprint(), model.facts["backbone"], model.history.classes)
    view = {key: model.view[key] for key in VIEW_KEYS}
    logits = network.outputs(torch.zeros(1, 3, side, side)).logits
    return InitModel(typed, asdict(hints), *about, view, 0 if logits is None else logits.shape[1])


def from_cell(trained: TrainedCell, with_probe: bool = True) -> Model:
    """A fine-tuned cell keeps the head and the history of the model that it started from."""
    folder = trained.weights()
    weights, facts = load_checkpoint(folder / BACKBONE)
    history = replace(read_history(folder), thumbnails=None)
    has_first_head = (folder / HISTORY).exists() and family(trained.cell.method) != "supervised"
    has_probe = with_probe and not history.classes and trained.result("linear") is not None
    head = (trained.weights("linear") if has_probe else folder) / CLASSIFIER
    if images := trained.training_images("linear" if has_probe else TRAINING):
        manifest = read_manifest(images.folder)
        history = replace(
            history,
            classes=manifest.classes if has_probe else history.classes,
            trained_on=list(dict.fromkeys(history.trained_on + manifest.paths)),
            checksums=history.checksums + (manifest.checksums or []),
        )
    account = f"took all {len(weights)} tensors of the cell's {facts['backbone']} backbone"
    images = trained.training_images(TRAINING)
    pack = images.folder if images and images.is_whole() else None
    if images and pack is None:
        account += ". Its packed images are damaged, so only exact copies of them can be marked"
    return Model(
        f"{trained.folder.parents[4].name}/{trained.cell.folder.removeprefix('cells/')}",
        account,
        weights,
        facts,
        trained.view,
        history,
        load_checkpoint(head)[0] if head.exists() and (has_probe or has_first_head) else {},
        trained,
        pack,
        has_probe,
    )


def _from_module(name: str, hints: Hints) -> Model:
    """Its code is unknown, so its name is new each time, and no stored score is taken for its own."""
    classes = list(hints.classes or ())
    facts = {"backbone": name, "classifies": bool(classes), "mean": hints.mean or MEAN, "std": hints.std or STD}
    account = "took the module as it is" + (f", with its head of {len(classes):,} classes" if classes else "")
    return Model(name.rpartition("#")[0], account, {}, facts, DEFAULT_VIEW, History(classes))


def _from_transformers(typed: str, hints: Hints) -> Model:
    from spcl.models import from_transformers

    name = os.path.expanduser(typed.removeprefix(HF))  # noqa: PTH111 - it may be no path
    network, classifies, processor = from_transformers.download(name)
    view, normalisation = from_transformers.read_preprocessing(name, processor)
    classes = from_transformers.read_classes(network.config) if classifies else []
    is_imagenets = classes[-len(wnids()) :] == wnids()
    config = json.loads(network.config.to_json_string(use_diff=False))
    facts = {"backbone": typed, "config": config, "classifies": classifies, **normalisation}
    weights = network.state_dict()
    account = f"took all {len(weights)} tensors of a {type(network).__name__}"
    if classes:
        account += f", with its {'ImageNet' if is_imagenets else 'own'} head"
    if not runs_at(build_pretrained(weights, facts), view["image_size"]):
        raise UserError(f"{typed} is neither an image classifier nor a backbone with pooled features. Choose one.")
    return Model(typed, account, weights, facts, view, History(classes, saw_imagenet=is_imagenets or None))


def _from_checkpoint(typed: str, path: Path, hints: Hints) -> Model:
    if exported := read_export(typed, path):
        return exported
    if hints.backbone and hints.backbone.startswith(TIMM):
        model = _from_timm_checkpoint(typed, path, hints.backbone, hints)
    else:
        taken = read_weights(path, hints.backbone, hints.prefix)
        model = Model(
            typed,
            f"{taken.account}. The file gives no input size, and image_size= sets one",
            taken.weights,
            {"backbone": taken.backbone},
            DEFAULT_VIEW,
            History(taken.classes),
            {name.removeprefix("fc."): tensor for name, tensor in taken.head.items()},
            own_keys=taken.own_keys,
            rest=taken.rest,
        )
    _check_normalisation(model, hints)
    if hints.mean and hints.std:
        account = f"{model.account}. Its inputs are normalised as given"
        return replace(model, account=account, facts=model.facts | {"mean": hints.mean, "std": hints.std})
    return model


def _from_timm_checkpoint(typed: str, path: Path, backbone: str, hints: Hints) -> Model:
    from spcl.models import from_timm

    about = from_timm.describe(backbone.removeprefix(TIMM))
    tensors = read_tensors(path)
    taken = None
    if hints.image_size and about["fixed_input_size"]:
        with suppress(UserError):  # if it was not trained at that size, it is read at timm's own and resampled
            taken = extract_weights(tensors, path, backbone, hints.prefix, hints.image_size)
            about |= {"input_size": (3, hints.image_size, hints.image_size)}
    taken = taken or extract_weights(tensors, path, backbone, hints.prefix)
    account = f"{taken.account}. It gets the preprocessing of {from_timm.full_name(about)}"
    history = History(taken.classes)
    model = Model(typed, account, taken.weights | taken.head, {"backbone": backbone}, {}, history, rest=taken.rest)
    options = {"num_classes": taken.head_width}
    if about["fixed_input_size"]:
        options["img_size"] = about["input_size"][-1]
    return _with_timm_preprocessing(model, about, options, hints)


def _check_normalisation(model: Model, hints: Hints) -> None:
    """Refuse an implausible std. A given one is refused only if the default fits: it may be for another model."""
    mean, std = model.facts.get("mean", MEAN), model.facts.get("std", STD)
    implied = implied_std(model.weights)
    if implied is None or is_plausible(hints.std or std, implied) or (hints.std and not is_plausible(std, implied)):
        return
    usual = " ".join(f"{key}={','.join(map(str, values))}" for key, values in (("mean", mean), ("std", std)))
    way_out = (
        "Leave out mean= and std=, which hold for every checkpoint, and score those that need them apart."
        if hints.std
        else "Give the mean= and std= that it was trained with, on a scale of 0 to 1: mean=0 std=1 for inputs of 0 to "
        f"1, or mean=0.5 std=0.5 for -1 to 1. If only its images were unusual, give {usual}."
    )
    raise UserError(
        f"{model.name} seems made for other inputs: its first batch norm suggests photographs divided by a std of "
        f"about {implied:.2g}. {way_out}"
    )


def _from_timm(name: str, hints: Hints) -> Model:
    from spcl.models import from_timm

    network = from_timm.download(name)
    about = network.pretrained_cfg
    weights = network.state_dict()
    full_name = from_timm.full_name(about)
    is_imagenet_classifier = network.num_classes == len(wnids()) and not about.get("label_names")
    known_as = TIMM + (name if ":" in name else full_name)  # a hub's or a folder's configuration may alter the network
    account = f"took all {len(weights)} tensors of timm's {full_name}"
    if is_imagenet_classifier:
        account += ", with its ImageNet head"
        history = History(wnids(), saw_imagenet=True)
    else:
        history = History(saw_imagenet=True if re.search(r"in\d+k", full_name) else None)
    model = Model(known_as, account, weights, {"backbone": known_as}, {}, history)
    return _with_timm_preprocessing(model, about, {"num_classes": network.num_classes}, hints)


def _with_timm_preprocessing(model: Model, about: dict[str, Any], options: dict[str, Any], hints: Hints) -> Model:
    from spcl.models import from_timm

    view = from_timm.read_transform(about)
    weights = model.weights
    if hints.image_size and hints.image_size != view["image_size"]:
        name = model.facts["backbone"].removeprefix(TIMM)
        weights, options = from_timm.resize(name, about, weights, options, hints.image_size)
    facts = model.facts | {"timm_options": options, "mean": about["mean"], "std": about["std"]}
    return replace(model, weights=weights, facts=facts, view=view)
