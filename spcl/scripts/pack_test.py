"""Pack a labelled test set as a model is shown it, with what it takes to recognise its images elsewhere."""

from pathlib import Path
from typing import Any

import numpy as np

from spcl.data.index import check_readable, finish_checks, inspect_images, thumbnails_of
from spcl.data.originals import THUMBNAILS, Files, Originals
from spcl.data.packed import write_pack
from spcl.data.transform import Transform
from spcl.datasets.base import Dataset, Location
from spcl.images.ranges import range_of_files
from spcl.parallel import map_in_order
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    settings, folder, threads = task.settings, Path(task.options["folder"]), task.options["threads"]
    listing = Dataset().list_images(Location(folder))
    pixel_range = range_of_files([folder / image.file for image in listing.train], settings["pixel_range"])
    files = Files(Dataset(), Location(folder), pixel_range, {})
    pictures, unreadable = inspect_images(files, listing, threads)
    problems = check_readable(unreadable, may_skip=settings["skip_unreadable"] and bool(pictures))
    finish_checks(files, {"train": settings["fingerprint"]}, problems)

    originals, transform = Originals(files, listing.classes, [each.record for each in pictures]), Transform.of(settings)
    side, rows = transform.image_size, range(len(originals))
    views = map_in_order(lambda row: transform(originals[row]).transpose(2, 0, 1), rows, threads, "Packing views")
    write_pack(task.out, originals.manifest(side, with_checksums=True), (3, side, side), views)
    np.save(task.out / THUMBNAILS["val"], thumbnails_of(pictures))
    return {"skipped": list(unreadable)}
