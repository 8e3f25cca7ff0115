"""Pack a labelled test set as a model is shown it, with what it takes to recognise its images elsewhere."""

from pathlib import Path
from typing import Any

import numpy as np

from spcl.datasets.base import Dataset, Location
from spcl.images.ranges import range_of_files
from spcl.packs.checks import Checks, thumbnails_of
from spcl.packs.originals import THUMBNAILS, Originals
from spcl.packs.transform import Transform
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    settings, folder, threads = task.settings, Path(task.options["folder"]), task.options["threads"]
    listing = Dataset().list_images(Location(folder))
    pixel_range = range_of_files([folder / image.file for image in listing.train], settings["pixel_range"])
    originals = Originals(Dataset(), Location(folder), pixel_range, classes=listing.classes)
    checks = Checks(originals, listing, threads)
    pictures = checks.inspect_images()
    checks.check_readable(may_skip=settings["skip_unreadable"] and bool(pictures))
    checks.finish({"train": settings["fingerprint"]})

    originals.records = [picture.record for picture in pictures]
    manifest = originals.manifest(settings["image_size"], with_checksums=True)
    originals.pack_views(task.out, manifest, Transform.of(settings), threads)
    np.save(task.out / THUMBNAILS["val"], thumbnails_of(pictures))
    return {"skipped": list(checks.unreadable)}
