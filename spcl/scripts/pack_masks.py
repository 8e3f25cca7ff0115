"""Pack the silhouettes of one split, from a folder of masks or from a model's shards."""

import logging
from collections.abc import Iterator

import numpy as np

from spcl.images.decode import resize
from spcl.images.masks import count_degenerate
from spcl.packs.checks import Checks
from spcl.packs.originals import Originals, open_originals
from spcl.packs.packed import read_pack, write_pack
from spcl.parallel import map_in_order
from spcl.store.tasks import Task

log = logging.getLogger(__name__)


def run(task: Task) -> dict[str, int]:
    split = "val" if "val" in task.inputs else "train"
    originals = open_originals(task, split)
    size = read_pack(task.inputs[split]).side
    masks = _from_shards(task, size) if "silhouettes" in task.settings else _from_folder(task, originals, split, size)
    write_pack(task.out, originals.manifest(), (1, size, size), (mask[None] for mask in masks))
    summary = count_degenerate(np.asarray(read_pack(task.out).pixels))
    if summary["blank"] or summary["full"]:
        log.warning("Of %(images)d silhouettes, blank: %(blank)d, full: %(full)d. They are kept.", summary)
    return summary


def _from_shards(task: Task, size: int) -> Iterator[np.ndarray]:
    for number in range(sum(role.startswith("shard") for role in task.inputs)):
        for mask in np.load(task.inputs[f"shard{number}"] / "masks.npy", mmap_mode="r"):
            yield resize(mask, size, size)


def _from_folder(task: Task, originals: Originals, split: str, size: int) -> Iterator[np.ndarray]:
    rows = range(len(originals))
    threads = task.options["threads"]
    if split == "val":  # the index leaves their masks out, as few evaluations need them
        part = "val_masks" if "val_masks" in task.settings else "masks"
        listing = originals.list_images()
        checks = Checks(originals, listing, threads)
        entries = listing.val if part == "val_masks" else listing.train
        originals.records = checks.attach_masks(entries, originals.records)
        checks.finish({part: task.settings[part]}, "cues and fusion need the held-out images' masks. ")
    return map_in_order(lambda row: resize(originals.mask(row), size, size), rows, threads, "Packing masks")
