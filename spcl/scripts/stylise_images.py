"""Make one styled test set: the validation images, repainted after one painting."""

import pkgutil
from pathlib import Path
from typing import Any

import numpy as np

from spcl.config.backends import STYLE_BACKENDS
from spcl.devices import claim_device, forbid_tf32
from spcl.digests import digest_files
from spcl.errors import UserError
from spcl.files import replacing
from spcl.images.decode import read_image
from spcl.packs.packed import read_pack
from spcl.store.tasks import Task
from spcl.styles.paintings import generate_painting
from spcl.styles.repaint import repaint_pack
from spcl.styles.views import square_painting

THUMBNAIL_SIDE = 128


def run(task: Task) -> dict[str, Any]:
    device = claim_device(task.options["device"], task.options["threads"])
    forbid_tf32()
    painting = read_painting(task)
    val = read_pack(task.inputs["val"])
    stylist = pkgutil.resolve_name(STYLE_BACKENDS[task.settings["style_transfer"]].code)(task, painting, device)
    with replacing(task.out / "painting.png") as scratch:
        square_painting(painting, THUMBNAIL_SIDE).save(scratch)
    repaint_pack(val, stylist.paint, task.out, device)
    return {"images": len(val), "loss_from": stylist.loss_from}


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
