"""Copy the images of Parquet files into one plain file, from which any of them can be read alone."""

from pathlib import Path

from spcl.datasets.folder import LISTING, UNPACKED
from spcl.digests import digest, digest_files, require_unchanged
from spcl.files import replacing, write_json
from spcl.images.parquet import find_parquet, read_images, read_parquet_table
from spcl.images.tables import list_table
from spcl.progress import progress
from spcl.store.tasks import Task


def run(task: Task) -> None:
    folder, files = find_parquet(Path(task.options["folder"]))
    listing = list_table(read_parquet_table(folder, files), task.settings["split_folders"])
    wanted, places = {image.path for image in listing.train + listing.val}, {}
    with replacing(task.out / UNPACKED) as scratch, scratch.open("wb") as unpacked:
        for file in progress(files, "unpacking file"):
            for name, content in read_images(folder, file):
                if name in wanted:
                    places[name] = (unpacked.tell(), unpacked.write(content))
    require_unchanged(folder, digest(digest_files(folder, files)), task.settings["files"])
    splits = {"train": listing.train, "val": listing.val}
    rows = {
        name: [(each.path, each.class_name, UNPACKED, *places[each.path]) for each in splits[name]] for name in splits
    }
    write_json(task.out / LISTING, {"classes": listing.classes, "groups": listing.groups, **rows})
