"""`spcl export`: a cell's backbone, for other programs."""

import json
from pathlib import Path

from safetensors.torch import save

from spcl.augment.views import MEAN, STD
from spcl.data.packed import read_manifest
from spcl.errors import UserError
from spcl.files import replacing
from spcl.models.checkpoints import EXPORT, load_checkpoint
from spcl.outputs.cells import TRAINING
from spcl.store.entries import BACKBONE
from spcl.store.trained import find_cell

FORMAT = 1


def export(cell: Path, file: Path, replace: bool) -> str:
    """Returns the backbone's name."""
    check_target(file, ".safetensors", replace)
    trained = find_cell(cell)
    weights, facts = load_checkpoint(trained.weights() / BACKBONE)
    about = {"format": FORMAT, **facts, "view": trained.view, "mean": MEAN, "std": STD, "cell": trained.cell._asdict()}
    about["saw_composites"] = trained.saw_composites
    images = trained.training_images(TRAINING)
    about["checksums"] = (images and read_manifest(images.folder).checksums) or []  # for finding leaks
    with replacing(file) as scratch:
        scratch.write_bytes(save(weights, {"format": "pt", EXPORT: json.dumps(about)}))
    return facts["backbone"]


def check_target(file: Path, suffix: str, replace: bool) -> None:
    if file.suffix != suffix:
        raise UserError(f"The file's name must end in {suffix}, as in {file.stem}{suffix}.")
    if file.exists() and not replace:
        raise UserError(f"{file} exists. Choose another name, or add --force to replace it.")
