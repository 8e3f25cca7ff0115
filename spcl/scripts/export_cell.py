"""`spcl export` and `spcl embed`: a cell's backbone, or its features, for other programs."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.torch import save

from spcl.api import load_encoder
from spcl.augment.views import MEAN, STD
from spcl.data.packed import read_manifest
from spcl.devices import claim_device
from spcl.errors import UserError
from spcl.files import replacing
from spcl.study.cells import TRAINING
from spcl.study.folders import list_images, require_folder
from spcl.study.keys import parse_pairs, to_settings
from spcl.study.store import BACKBONE
from spcl.study.trained import find_cell
from spcl.training.checkpoints import EXPORT, load_checkpoint

FORMAT = 1


def export(cell: Path, file: Path, replace: bool) -> str:
    """Returns the backbone's name."""
    _check_target(file, ".safetensors", replace)
    trained = find_cell(cell)
    weights, facts = load_checkpoint(trained.weights() / BACKBONE)
    about = {"format": FORMAT, **facts, "view": trained.view, "mean": MEAN, "std": STD, "cell": trained.cell._asdict()}
    about["saw_composites"] = trained.saw_composites
    images = trained.training_images(TRAINING)
    about["checksums"] = (images and read_manifest(images.folder).checksums) or []  # for finding leaks
    with replacing(file) as scratch:
        scratch.write_bytes(save(weights, {"format": "pt", EXPORT: json.dumps(about)}))
    return facts["backbone"]


def embed(cell: Path, images: Path, file: Path, pairs: Sequence[str], replace: bool) -> tuple[int, ...]:
    """Returns the features' shape."""
    _check_target(file, ".npz", replace)
    keys = parse_pairs(pairs)
    if unread := [key for key in keys if key not in ("device", "threads", "pixel_range")]:
        raise UserError(f"spcl embed takes device=, threads= and pixel_range=, and not {', '.join(unread)}.")
    settings, encoder = to_settings({"threads": len(os.sched_getaffinity(0))} | keys), load_encoder(cell)
    require_folder(images.absolute(), "IMAGES")
    if not (paths := list_images(images)):
        raise UserError(f"{images} holds no images. Name the folder that does.")
    encoder.backbone.to(claim_device(settings.device, settings.threads))
    features = encoder.embed([images / path for path in paths], settings.pixel_range)
    with replacing(file) as scratch:
        np.savez(scratch, features=features, paths=np.array(paths))
    return features.shape


def _check_target(file: Path, suffix: str, replace: bool) -> None:
    if file.suffix != suffix:
        raise UserError(f"The file's name must end in {suffix}, as in {file.stem}{suffix}.")
    if file.exists() and not replace:
        raise UserError(f"{file} exists. Choose another name, or add --force to replace it.")
