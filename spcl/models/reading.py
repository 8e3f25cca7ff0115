"""Read a MODEL argument: a cell, a timm model or a checkpoint. A model that would load only in part is refused."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spcl.augment.views import MEAN, STD
from spcl.config.backbones import TIMM
from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.data.packed import read_manifest
from spcl.datasets.categories import wnids
from spcl.digests import digest
from spcl.errors import UserError
from spcl.models.checkpoints import load_checkpoint, read_export_facts
from spcl.models.history import History
from spcl.models.normalisation import implied_std, is_plausible
from spcl.models.state_dicts import extract_weights, read_weights
from spcl.models.tensor_files import read_tensors
from spcl.outputs.cells import TRAINING
from spcl.paths import describe_missing
from spcl.store.entries import BACKBONE, CLASSIFIER
from spcl.store.trained import TrainedCell, find_cell

DEFAULT_VIEW = Settings().pick(*VIEW_KEYS)


@dataclass(frozen=True)
class Hints:
    """The user's options for the models. All but `image_size` supply what a checkpoint does not record."""

    backbone: str | None = None
    prefix: str | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    image_size: int | None = None


@dataclass(frozen=True)
class Model:
    name: str
    account: str  # tells the user what was loaded
    weights: dict[str, Tensor]
    facts: dict[str, Any]  # for `models.stored.build_frozen`
    view: dict[str, Any]  # its own values of VIEW_KEYS, and a cell's stored_size
    history: History
    classifier: dict[str, Tensor] = field(default_factory=dict)  # its own, if that is not among `weights`
    cell: TrainedCell | None = None
    training_pack: Path | None = None  # only for a cell

    @property
    def training(self) -> dict[str, Any]:
        trained = self.cell.result(TRAINING) if self.cell else None
        return trained["details"] if trained else {"collapsed": False, "training_seconds": 0}

    def fingerprint(self) -> str:
        content = hashlib.sha256()
        for name, tensor in [*self.weights.items(), *self.classifier.items()]:
            content.update(name.encode() + tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes())
        return digest([content.hexdigest(), self.facts, asdict(self.history), self.training_pack is None])


def read_model(typed: str, hints: Hints) -> Model:
    if typed.startswith(TIMM):
        return _from_timm(typed.removeprefix(TIMM), hints)
    path = Path(typed).expanduser()
    if not path.exists():
        raise UserError(f"{describe_missing(path.absolute(), typed)} MODEL is a cell, a checkpoint or {TIMM}NAME.")
    return _from_cell(find_cell(path)) if path.is_dir() else _from_checkpoint(typed, path, hints)


def _from_cell(trained: TrainedCell) -> Model:
    weights, facts = load_checkpoint(trained.weights() / BACKBONE)
    has_probe = trained.result("linear") is not None
    history = History(saw_imagenet=False, saw_composites=trained.saw_composites)
    if images := trained.training_images("linear" if has_probe else TRAINING):
        manifest = read_manifest(images.folder)
        classes = manifest.classes if has_probe else []
        history = replace(history, classes=classes, trained_on=manifest.paths, checksums=manifest.checksums or [])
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
        load_checkpoint(trained.weights("linear") / CLASSIFIER)[0] if has_probe else {},
        trained,
        pack,
    )


def _from_checkpoint(typed: str, path: Path, hints: Hints) -> Model:
    if exported := read_export_facts(path):
        taken = read_weights(path, exported["backbone"], hints.prefix)
        history = History(checksums=exported.get("checksums", []), saw_composites=exported.get("saw_composites", False))
        view = DEFAULT_VIEW | exported["view"]
        return Model(typed, taken.account, taken.weights, {"backbone": taken.backbone}, view, history)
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
            History(wnids() if taken.head else []),
            {name.removeprefix("fc."): tensor for name, tensor in taken.head.items()},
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
    history = History(wnids() if taken.head else [])
    model = Model(typed, account, taken.weights | taken.head, {"backbone": backbone}, {}, history)
    options = {"num_classes": len(history.classes)}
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
