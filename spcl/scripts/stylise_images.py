"""Make one styled test set: the validation images, repainted after one painting."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from spcl.data.decode import read_image
from spcl.data.packed import read_pack
from spcl.devices import claim_device, forbid_tf32
from spcl.errors import UserError
from spcl.files import replacing
from spcl.study.folders import digest_files
from spcl.study.jobs import Task
from spcl.styles.adain import AdaIN, working_side
from spcl.styles.features import Features, digest_of_stem, imagenet_features, untrained_features
from spcl.styles.gram import Painter, fit_painter, load_painter, save_painter
from spcl.styles.paintings import generate_painting
from spcl.styles.repaint import Paint, repaint_pack
from spcl.styles.views import painting_view, square_painting

THUMBNAIL_SIDE = 128


def run(task: Task) -> dict[str, Any]:
    device = claim_device(task.options["device"], task.options["threads"])
    forbid_tf32()
    painting = read_painting(task)
    val = read_pack(task.inputs["val"])
    paint: Paint
    match task.settings["style_transfer"]:
        case "gram":
            paint = fitted_painter(task, painting, device)
        case "adain":
            paint = AdaIN(task.inputs["weights"], painting_view(painting, working_side(val.side), device))
        case other:
            raise UserError(f"There is no style_transfer={other}. Choose gram or adain.")
    with replacing(task.out / "painting.png") as scratch:
        square_painting(painting, THUMBNAIL_SIDE).save(scratch)
    repaint_pack(val, paint, task.out, device)
    uses_features = task.settings.get("gram_features") == "imagenet"
    return {"images": len(val), "loss_from": digest_of_stem(loss_features(task)) if uses_features else None}


def read_painting(task: Task) -> np.ndarray:
    source = task.settings["painting"]
    if "generated" in source:
        return generate_painting(source["generated"])
    if "download" in source:
        return read_image(task.inputs["paintings"] / source["download"])
    path = Path(task.options["painting_path"])
    if not path.is_file() or digest_files(path.parent, [path.name])[path.name] != source["digest"]:
        raise UserError(f"{path} has changed or gone since this run was planned. Run again to plan afresh.")
    return read_image(path, source.get("pixel_range"))


def loss_features(task: Task) -> Features:
    if task.settings["gram_features"] == "untrained":
        return untrained_features()
    return imagenet_features(task.inputs["weights"] / "model.safetensors")


def fitted_painter(task: Task, painting: np.ndarray, device: torch.device) -> Painter:
    saved = task.out / "painter.safetensors"
    if not saved.exists():
        train, features = read_pack(task.inputs["train"]), loss_features(task)
        steps, crop = task.settings["gram_steps"], task.settings.get("gram_crop")
        save_painter(fit_painter(train, painting, features, steps, device, crop), saved)
    return load_painter(saved).to(device)
