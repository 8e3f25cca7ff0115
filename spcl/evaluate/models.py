"""Reading what a user names as MODEL: a cell, one of timm's, or a checkpoint. It loads whole, or not at all."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spcl.data.packed import read_manifest
from spcl.errors import UserError, nearest
from spcl.models.foreign import read_weights
from spcl.study.categories import wnids
from spcl.study.cells import TRAINING
from spcl.study.folders import describe_missing
from spcl.study.jobs import digest
from spcl.study.networks import TIMM
from spcl.study.store import BACKBONE, CLASSIFIER
from spcl.study.trained import TrainedCell, find_cell
from spcl.training.checkpoints import load_checkpoint, read_export_facts

USUAL_VIEW = {"image_size": 224, "centre_crop": 0.875}


@dataclass(frozen=True)
class Model:
    name: str
    account: str  # of what was loaded
    weights: dict[str, Tensor]
    facts: dict[str, Any]  # for `models.stored.build_frozen`
    view: dict[str, Any]  # its own image_size and centre_crop, and a cell's stored_size
    classes: list[str] = field(default_factory=list)  # of its own classifier, if it has one
    classifier: dict[str, Tensor] = field(default_factory=dict)  # a cell's probe
    trained_on: list[str] = field(default_factory=list)  # a cell's images
    saw_imagenet: bool | None = None  # None if nothing says
    saw_composites: bool = False
    cell: TrainedCell | None = None

    @property
    def training(self) -> dict[str, Any]:
        trained = self.cell and self.cell.result(TRAINING)
        return trained["details"] if trained else {"collapsed": False, "training_seconds": 0}

    def fingerprint(self) -> str:
        content = hashlib.sha256()
        for name, tensor in [*self.weights.items(), *self.classifier.items()]:
            content.update(name.encode() + tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes())
        return digest([content.hexdigest(), self.facts, self.classes, self.trained_on])


def read_model(typed: str, backbone: str | None = None, prefix: str | None = None) -> Model:
    """`backbone` and `prefix` say what to take from a checkpoint that leaves it open."""
    if typed.startswith(TIMM):
        return _from_timm(typed.removeprefix(TIMM))
    path = Path(typed).expanduser()
    if not path.exists():
        raise UserError(f"{describe_missing(path.absolute(), typed)} MODEL is a cell, a checkpoint or {TIMM}NAME.")
    if path.is_dir():
        return _from_cell(find_cell(path))
    exported = read_export_facts(path)
    taken = read_weights(path, backbone or exported.get("backbone"), prefix)
    account = taken.account + ("" if exported else ". The file gives no input size, and image_size= sets one")
    view, saw_composites = exported.get("view", USUAL_VIEW), exported.get("saw_composites", False)
    return Model(typed, account, taken.weights, {"backbone": taken.backbone}, view, saw_composites=saw_composites)


def _from_cell(trained: TrainedCell) -> Model:
    weights, facts = load_checkpoint(trained.weights() / BACKBONE)
    linear = trained.result("linear")
    jobs = (linear or trained.result(TRAINING) or {})["provenance"]["jobs"]
    packs = [job for job in jobs if job["stage"] == "pack_images" and job["settings"]["split"] == "train"]
    manifests = [read_manifest(trained.entry(f"pack_images/{job['key']}")) for job in packs]
    return Model(
        f"{trained.folder.parents[4].name}/{trained.cell.folder.removeprefix('cells/')}",
        f"took all {len(weights)} tensors of the cell's {facts['backbone']} backbone",
        weights,
        facts,
        {key: trained.recipe[key] for key in (*USUAL_VIEW, "stored_size")},
        classes=manifests[0].classes if linear else [],
        classifier=load_checkpoint(trained.weights("linear") / CLASSIFIER)[0] if linear else {},
        trained_on=[path for manifest in manifests for path in manifest.paths],
        saw_imagenet=False,  # whatever it saw of it is in `trained_on`
        saw_composites=trained.saw_composites,
        cell=trained,
    )


def _from_timm(name: str) -> Model:
    import timm

    if ":" not in name and not timm.is_model_pretrained(name):
        hint = nearest(name, timm.list_pretrained()) or "timm.list_pretrained() names those that it has."
        raise UserError(f"timm has no pretrained model {name!r}. {hint}")
    try:
        model: Any = timm.create_model(name, pretrained=True)
    except Exception as error:  # the hub's own errors, its HTTP client's and timm's share no base
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot get the weights of {TIMM}{name} ({reason}). Check the network, or give a checkpoint file."
        ) from error
    about, weights = model.pretrained_cfg, model.state_dict()
    full_name = ".".join(filter(None, (about["architecture"], about.get("tag"))))
    channels, height, width = about["input_size"]
    if channels != 3 or height != width:
        raise UserError(f"{TIMM}{name} takes {channels} × {height} × {width}, and spcl shows square colour images.")
    is_imagenet_classifier = model.num_classes == len(wnids()) and not about.get("label_names")
    known_as = TIMM + (name if ":" in name else full_name)  # a hub's or a folder's configuration may alter the network
    return Model(
        known_as,
        f"took all {len(weights)} tensors of timm's {full_name}" + ", with its ImageNet head" * is_imagenet_classifier,
        weights,
        {"backbone": known_as, "outputs": model.num_classes, "mean": about["mean"], "std": about["std"]},
        {"image_size": height, "centre_crop": min(1.0, about["crop_pct"]), "fixed": about.get("fixed_input_size")},
        classes=wnids() if is_imagenet_classifier else [],
        saw_imagenet=True if is_imagenet_classifier or re.search(r"in\d+k", full_name) else None,
    )
