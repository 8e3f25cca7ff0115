"""Read a data set's own files, in the order that its index gives them."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spcl.datasets.base import Dataset, Location, find_dataset
from spcl.errors import UserError
from spcl.files import check_format, read_json
from spcl.images.decode import PixelRange, Unreadable, read_bytes
from spcl.images.layouts import Listing
from spcl.images.masks import Reading, decode_mask
from spcl.packs.packed import UNLABELLED, LazyRows, Manifest, read_manifest, write_pack
from spcl.packs.transform import Transform
from spcl.parallel import map_in_order
from spcl.store.entries import read_record
from spcl.store.tasks import Task

FORMAT = 1
THUMBNAILS = {"train": "training.npy", "val": "held_out.npy"}  # beside the index, to recognise its images elsewhere


class Record(NamedTuple):
    """A row of the index."""

    path: str
    label: int
    file: str
    offset: int
    length: int
    checksum: str  # of the bytes
    height: int
    width: int
    orientation: int
    mask: str | None = None
    mask_checksum: str | None = None


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Index(NamedTuple):
    pixel_range: PixelRange | None
    classes: list[str]
    copied: list[str]  # the held-out images that have a copy or near copy among the training images
    train: list[Record]
    val: list[Record]


def read_index(folder: Path) -> Index:
    saved = read_json(folder / "index.json")
    check_format(saved["format"], FORMAT, folder / "index.json")
    train, val = ([Record(*row) for row in saved[split]] for split in ("train", "val"))
    return Index(saved.get("pixel_range"), saved["classes"], saved.get("copied", []), train, val)


@dataclass
class Originals:
    """A data set's files as they are today. A row is a full-size upright (H, W, 3) uint8 image, decoded on demand."""

    dataset: Dataset
    location: Location
    pixel_range: PixelRange | None = None
    mask_reading: Reading = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)  # none until the files have been checked

    @classmethod
    def of(cls, task: Task, pixel_range: PixelRange | None = None) -> "Originals":
        given = task.options["source"]
        dataset = find_dataset(given["kind"])
        if origin := task.inputs.get("source"):
            location = dataset.locate_in(origin)
        else:
            masks = Path(given["masks"]) if given["masks"] else None
            location = Location(Path(given["folder"]), masks, given["split_folders"], given["imagenet_classes"])
        return cls(dataset, dataset.look_into(location), pixel_range, task.settings.get("mask_reading", {}))

    def list_images(self) -> Listing:
        return self.dataset.list_images(self.location)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, row: int) -> np.ndarray:
        record = self.records[row]
        data = _read_unchanged(self.location.images / record.file, record.checksum, record.offset, record.length)
        return self.dataset.decode(data, self.pixel_range)[0]

    def mask(self, row: int) -> np.ndarray:
        """(H, W) uint8, aligned with image `row`."""
        record = self.records[row]
        assert self.location.masks and record.mask
        data = _read_unchanged(self.location.masks / record.mask, record.mask_checksum)
        return decode_mask(data, record.height, record.width, record.orientation, self.mask_reading)

    def views(self, transform: Transform) -> LazyRows:
        shape = (len(self), 3, transform.image_size, transform.image_size)
        return LazyRows(shape, lambda row: transform(self[row]).transpose(2, 0, 1))

    def pack_views(self, folder: Path, manifest: Manifest, transform: Transform, threads: int) -> None:
        views = self.views(transform)
        rows = map_in_order(views.read, range(len(self)), threads, "Packing views")
        write_pack(folder, manifest, views.shape[1:], rows)

    def manifest(self, side: int | None = None, with_checksums: bool = False) -> Manifest:
        """For a pack of the whole images or, given their `side`, of square views."""
        sizes = [(side, side) if side else (record.height, record.width) for record in self.records]
        return Manifest(
            self.classes,
            [record.path for record in self.records],
            np.array([record.label for record in self.records], np.int64),
            np.array(sizes, np.int64),
            checksums=[record.checksum for record in self.records] if with_checksums else None,
        )


def _read_unchanged(path: Path, expected: str | None, offset: int = 0, length: int = -1) -> bytes:
    try:
        data = read_bytes(path, offset, length)
    except Unreadable as error:
        raise UserError(f"{path} can no longer be read ({error}). Run again.") from error
    if checksum(data) != expected:
        raise UserError(
            f"{path} changed after this run was planned. Run again. If this message comes back, delete the "
            "data set's entry under index_images in the store."
        )
    return data


def open_originals(task: Task, split: str) -> Originals:
    """The images of "train" or "val" that their pack has, in its order.

    The task needs the index job as its input "index", and that job's own inputs and options.
    """
    index = read_index(task.inputs["index"])
    records = index.train if split == "train" else index.val
    if pack := task.inputs.get(split):
        paths, by_path = read_manifest(pack).paths, {record.path: record for record in records}
        labelled = [record.path for record in records if record.label != UNLABELLED]
        if paths not in (list(by_path), labelled) and not (set(paths) <= set(by_path) and _is_sample(pack)):
            raise UserError(
                f"{pack} holds other images than the data set's split now has, so no mask would meet its image. "
                "Give this study another store=FOLDER."
            )
        records = [by_path[path] for path in paths]
    return replace(Originals.of(task, index.pixel_range), classes=index.classes, records=records)


def _is_sample(pack: Path) -> bool:
    return bool(read_record(pack)["jobs"][-1]["settings"].get("most_images"))
