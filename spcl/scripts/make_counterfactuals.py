"""Pack counterfactual images beside `labels.npy`: (N, 3), the classes of each one's shape, texture and background."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spcl.augment.composites import Cutout, from_other_classes
from spcl.datasets.cgn import drawn_per_epoch, fingerprint_cgn, list_cgn
from spcl.digests import require_unchanged
from spcl.errors import UserError, some
from spcl.images.decode import read_image, resize
from spcl.packs.packed import Manifest, Pack, as_row, read_pack, write_pack
from spcl.packs.thumbnails import pick_rows, thumbnails
from spcl.parallel import map_in_order
from spcl.randomness import generator
from spcl.store.tasks import Task

SHOWN = 10
CGN_SIDE = 256
log = logging.getLogger(__name__)

Made = tuple[Manifest, np.ndarray, Iterator[np.ndarray], int]  # the manifest, labels, images and count left out


def run(task: Task) -> dict[str, Any]:
    train = read_pack(task.inputs["train"])
    make = _read_cgn if task.settings["cgn"] else _compose
    manifest, labels, images, left_out = make(task, train, task.options["threads"])
    shape = train.pixels.shape[1:]  # the two packs' rows share a batch
    if train.manifest.shapes is not None:
        manifest = replace(manifest, shapes=np.full((len(manifest), 2), train.side))
    write_pack(task.out, manifest, shape, (as_row(image, shape) for image in images))
    np.save(task.out / "labels.npy", labels)
    rows = pick_rows(manifest, SHOWN)
    np.savez_compressed(task.out / "result.npz", images=thumbnails(read_pack(task.out), rows))
    return {
        "made_by": "CGN" if task.settings["cgn"] else "compositor",
        "images": len(manifest),
        "left_out": left_out,
        "shown": [[manifest.classes[label] for label in triple] for triple in labels[rows]],
    }


def _read_cgn(task: Task, train: Pack, threads: int) -> Made:
    folder = Path(task.options["folder"])
    require_unchanged(folder, fingerprint_cgn(folder), task.settings["cgn"])
    found, left_out = list_cgn(folder, task.settings["kind"], train.manifest.classes, len(train))
    if len(found) < (drawn := drawn_per_epoch(len(train))):
        log.warning("An epoch draws up to %d counterfactuals and %s has %d, so some repeat.", drawn, folder, len(found))
    if absent := sorted(set(range(len(train.manifest.classes))) - {each.classes[0] for each in found}):
        log.warning("No counterfactual has the shape of %s.", some([train.manifest.classes[each] for each in absent]))
    labels = np.array([each.classes for each in found])
    paths = [each.file.name for each in found]
    manifest = Manifest(train.manifest.classes, paths, labels[:, 0], np.full((len(found), 2), CGN_SIDE))
    side = train.side
    images = map_in_order(lambda each: resize(read_image(each.file), side, side), found, threads, "Packing CGN images")
    return manifest, labels, images, left_out


def _compose(task: Task, train: Pack, threads: int) -> Made:
    """Compose half as many counterfactuals as there are labelled images, as in the paper."""
    masks = read_pack(task.inputs["masks"])
    real = train.manifest

    def cut(row: int) -> Cutout:
        return Cutout(resize(train.image(row), train.side, train.side), np.array(masks.pixels[row, 0]))

    labelled = real.labelled_rows
    is_usable = map_in_order(lambda row: cut(row).is_usable(), labelled.tolist(), threads, "Checking masks")
    usable = labelled[list(is_usable)]
    if len(set(real.labels[usable])) < 2:
        raise UserError("Counterfactuals need silhouettes with both an object and a background, in two classes.")
    rng = generator(0, "counterfactuals")
    keeps_texture = task.settings["kind"] == "background"
    shapes = np.resize(rng.permutation(usable), max(1, len(labelled) // 2))
    textures, grounds = (usable[from_other_classes(real.labels[usable], real.labels[shapes], rng)] for _ in range(2))
    sources = np.column_stack([shapes, shapes if keeps_texture else textures, grounds])

    def compose(triple: list[int]) -> np.ndarray:
        shape, texture, ground = map(cut, triple)
        return shape.compose(shape.image if keeps_texture else texture.texture(), ground.background())

    manifest = Manifest(real.classes, [real.paths[row] for row in shapes], real.labels[shapes], real.sizes[shapes])
    images = map_in_order(compose, sources.tolist(), threads, "Composing counterfactuals")
    return manifest, real.labels[sources], images, len(labelled) - len(usable)
