"""Gather a few pictures and facts of a data set, so that a study's folder alone is enough for its report."""

from typing import Any

import numpy as np

from spcl.data.decode import read_image, resize
from spcl.data.packed import Pack, read_manifest, read_pack
from spcl.evaluation.samples import STYLE_ROLE, as_uint8, pick_rows, pictures, styled_packs
from spcl.study.jobs import Task
from spcl.study.store import read_record

SILHOUETTES_SHOWN = 10
LARGEST_SIDE = 192


def run(task: Task) -> dict[str, Any]:
    return {"images": _images, "silhouettes": _silhouettes, "styles": _styles}[task.settings["of"]](task)


def _images(task: Task) -> dict[str, Any]:
    if "val" in task.inputs:  # a mistyped name should not wait for training to end
        pick_rows(read_manifest(task.inputs["val"]), 1, task.settings["smoothgrad_images"])
    return read_record(task.inputs["index"])["summary"]


def _silhouettes(task: Task) -> dict[str, Any]:
    train, masks = read_pack(task.inputs["train"]), read_pack(task.inputs["masks"])
    rows = pick_rows(train.manifest, SILHOUETTES_SHOWN)
    np.savez_compressed(task.out / "result.npz", images=_squares(train, rows), masks=_squares(masks, rows))
    return read_record(task.inputs["masks"])["summary"]


def _styles(task: Task) -> dict[str, Any]:
    val, styled = read_pack(task.inputs["val"]), styled_packs(task.inputs)
    rows = pick_rows(val.manifest, task.settings["smoothgrad_count"], task.settings["smoothgrad_images"])
    images = np.stack([_squares(pack, rows) for pack in (val, *styled.values())])
    paintings = [resize(read_image(task.inputs[STYLE_ROLE + name] / "painting.png"), 128, 128) for name in styled]
    np.savez_compressed(task.out / "result.npz", images=images, paintings=np.stack(paintings))
    return {"styles": list(styled)}


def _squares(pack: Pack, rows: np.ndarray) -> np.ndarray:
    return as_uint8(pictures(pack, rows, min(pack.pixels.shape[-1], LARGEST_SIDE), 1.0))
