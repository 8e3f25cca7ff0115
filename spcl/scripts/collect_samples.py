"""Gather a few pictures and facts of a data set, so that a study's folder alone is enough for its report."""

from typing import Any

import numpy as np

from spcl.datasets.paintings import STYLE_ROLE
from spcl.images.decode import read_image, resize
from spcl.packs.packed import read_manifest, read_pack, styled_packs
from spcl.packs.thumbnails import pick_rows, thumbnails
from spcl.randomness import generator
from spcl.store.entries import read_record
from spcl.store.tasks import Task

SHOWN = 10


def run(task: Task) -> dict[str, Any]:
    collectors = {"images": _images, "silhouettes": _silhouettes, "views": _views, "styles": _styles}
    return collectors[task.settings["of"]](task)


def _images(task: Task) -> dict[str, Any]:
    if "val" in task.inputs:  # a mistyped name should not wait for training to end
        pick_rows(read_manifest(task.inputs["val"]), 1, task.settings["smoothgrad_images"])
    return read_record(task.inputs["index"])["summary"]


def _silhouettes(task: Task) -> dict[str, Any]:
    train, masks = read_pack(task.inputs["train"]), read_pack(task.inputs["masks"])
    rows = pick_rows(train.manifest, SHOWN)
    np.savez_compressed(task.out / "result.npz", images=thumbnails(train, rows), masks=thumbnails(masks, rows))
    return read_record(task.inputs["masks"])["summary"] | {"shown_classes": train.manifest.classes_of(rows)}


def _views(task: Task) -> dict[str, Any]:
    """Each image's plain view, and the same one made shape-focused."""
    import torch  # takes seconds, which the other samples need not spend

    from spcl.augment.crops import as_uint8
    from spcl.augment.views import Views

    train, masks = read_pack(task.inputs["train"]), read_pack(task.inputs["masks"])
    views = Views.of(task.settings)
    rows = pick_rows(train.manifest, SHOWN)
    rng = generator(0, "sample views")
    plain = views.draw(train.manifest.sizes[rows], train.shapes[rows], rng)
    pixels, covers = torch.from_numpy(train.pixels[rows]), torch.from_numpy(masks.pixels[rows])
    made: dict[str, Any] = {
        name: as_uint8(255 * views.pictures(pixels, torch.from_numpy(parameters), covers))
        for name, parameters in (("plain", plain), ("focused", views.add_background(plain, rng)))
    }
    np.savez_compressed(task.out / "result.npz", images=thumbnails(train, rows), **made)
    return {"shown_classes": train.manifest.classes_of(rows)}


def _styles(task: Task) -> dict[str, Any]:
    val = read_pack(task.inputs["val"])
    styled = styled_packs(task.inputs)
    rows = pick_rows(val.manifest, task.settings["smoothgrad_count"], task.settings["smoothgrad_images"])
    images = np.stack([thumbnails(pack, rows) for pack in (val, *styled.values())])
    paintings = [resize(read_image(task.inputs[STYLE_ROLE + name] / "painting.png"), 128, 128) for name in styled]
    np.savez_compressed(task.out / "result.npz", images=images, paintings=np.stack(paintings))
    return {"styles": list(styled), "shown_classes": val.manifest.classes_of(rows)}
