"""Pack a labelled test set as a model is shown it, with what it takes to recognise its images elsewhere."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from spcl.data.duplicates import thumbnail
from spcl.data.originals import THUMBNAILS, checksum
from spcl.data.packed import Manifest, write_pack
from spcl.data.transform import Transform
from spcl.datasets.test_sets import fingerprint_test_set, list_test_set
from spcl.digests import require_unchanged
from spcl.errors import UserError, some
from spcl.images.decode import read_image
from spcl.images.layouts import ImageFile
from spcl.images.ranges import range_of_files
from spcl.parallel import map_in_order
from spcl.store.tasks import Task

log = logging.getLogger(__name__)


def run(task: Task) -> dict[str, Any]:
    folder, threads, transform = Path(task.options["folder"]), task.options["threads"], Transform.of(task.settings)
    listing = list_test_set(folder)
    pixel_range = range_of_files([folder / each.file for each in listing.train], task.settings["pixel_range"])

    def inspect(image: ImageFile) -> tuple[str, np.ndarray] | None:
        try:
            small = thumbnail(read_image(folder / image.file, pixel_range))
        except UserError:
            return None
        return checksum((folder / image.file).read_bytes()), small

    found = dict(zip(listing.train, map_in_order(inspect, listing.train, threads, "Checking images"), strict=True))
    readable = {image: each for image, each in found.items() if each}
    if skipped := [image.path for image in found if image not in readable]:
        if not (task.settings["skip_unreadable"] and readable):
            raise UserError(f"Cannot read {some(skipped)} in {folder}. Remove that, or set skip_unreadable=true.")
        log.warning("Skipped %d unreadable files, such as %s.", len(skipped), skipped[0])
    checksums, thumbnails = zip(*readable.values(), strict=True)
    side, labels = transform.image_size, np.array([listing.classes.index(str(each.class_name)) for each in readable])
    paths, sizes = [image.path for image in readable], np.full((len(readable), 2), side)

    def view(image: ImageFile) -> np.ndarray:
        return transform(read_image(folder / image.file, pixel_range)).transpose(2, 0, 1)

    views = map_in_order(view, list(readable), threads, "Packing views")
    write_pack(task.out, Manifest(listing.classes, paths, labels, sizes, None, list(checksums)), (3, side, side), views)
    np.save(task.out / THUMBNAILS["val"], np.stack(thumbnails))
    require_unchanged(folder, fingerprint_test_set(folder, listing), task.settings["fingerprint"])
    return {"skipped": skipped}
