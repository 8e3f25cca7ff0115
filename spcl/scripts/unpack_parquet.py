"""Copy the images of Parquet files into one plain file, from which any of them can be read alone."""

from pathlib import Path

from spcl.datasets.folder import LISTING, UNPACKED, fingerprint_parquet
from spcl.digests import require_unchanged
from spcl.errors import UserError
from spcl.files import replacing, write_json
from spcl.images.own_images import list_own_images, root_of
from spcl.images.parquet import find_parquet, is_embedded, read_images
from spcl.progress import progress
from spcl.store.tasks import Task


def run(task: Task) -> None:
    given = Path(task.options["folder"])
    folder, listing = root_of(given), list_own_images(given, task.settings["split_folders"])
    wanted, places = {image.path for image in listing.train + listing.val}, {}
    with replacing(task.out / UNPACKED) as scratch, scratch.open("wb") as unpacked:
        for file in progress(find_parquet(given), "unpacking file"):
            for name, content in read_images(folder, file):
                if name in wanted and is_embedded(name):
                    places[name] = (unpacked.tell(), unpacked.write(content))
        for name in sorted(wanted - set(places)):
            if not (folder / name).is_file():
                raise UserError(f"{given} has no bytes for {name}, and there is no such file. Put it there.")
            places[name] = (unpacked.tell(), unpacked.write((folder / name).read_bytes()))
    require_unchanged(folder, fingerprint_parquet(given, listing), task.settings["files"])
    splits = {"train": listing.train, "val": listing.val}
    rows = {
        name: [(each.path, each.class_name, UNPACKED, *places[each.path]) for each in splits[name]] for name in splits
    }
    write_json(task.out / LISTING, {"classes": listing.classes, "groups": listing.groups, **rows})
