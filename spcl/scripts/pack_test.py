"""Pack a labelled test set as a model is shown it, with what it takes to recognise its images elsewhere."""

from pathlib import Path
from typing import Any

import numpy as np

from spcl.datasets.base import Location
from spcl.datasets.folder import OwnImages
from spcl.datasets.inventory import inventory_of
from spcl.datasets.test_sets import scored_part
from spcl.digests import require_unchanged
from spcl.images.ranges import range_of_files
from spcl.packs.checks import Checks, thumbnails_of
from spcl.packs.originals import THUMBNAILS, Originals
from spcl.packs.transform import Transform
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    settings, threads, origin = task.settings, task.options["threads"], task.inputs.get("source")
    dataset = OwnImages()
    location = dataset.locate_in(origin) if origin else dataset.look_into(Location(Path(task.options["folder"])))
    folder, listing = location.images, scored_part(dataset.list_images(location))
    files = [] if origin else [folder / image.file for image in listing.train]
    pixel_range = range_of_files(files, settings["pixel_range"])
    originals = Originals(dataset, location, pixel_range, classes=listing.classes)
    checks = Checks(originals, listing, threads)
    pictures = checks.inspect_images()
    checks.check_readable(may_skip=settings["skip_unreadable"] and bool(pictures))
    if not origin:
        found = inventory_of(listing, folder, None, False, None, False).fingerprints["train"]
        require_unchanged(folder, found, settings["fingerprint"])
    checks.finish({})

    originals.records = [picture.record for picture in pictures]
    manifest = originals.manifest(settings["image_size"], with_checksums=True)
    originals.pack_views(task.out, manifest, Transform.of(settings), threads)
    np.save(task.out / THUMBNAILS["val"], thumbnails_of(pictures))
    return {"skipped": list(checks.unreadable)}
