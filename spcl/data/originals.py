"""Read a data set's own files, in the order that its index gives them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spcl.data.packed import UNLABELLED, Manifest, read_manifest
from spcl.datasets.base import Dataset, Location, find_dataset
from spcl.errors import UserError
from spcl.files import check_format, read_json, write_json
from spcl.images.decode import PixelRange, Unreadable, read_bytes
from spcl.images.masks import Reading, decode_mask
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


@dataclass(frozen=True)
class Files:
    """Where a data set's files are today, and how they are read."""

    dataset: Dataset
    location: Location
    pixel_range: PixelRange | None
    mask_reading: Reading

    @classmethod
    def of(cls, task: Task, pixel_range: PixelRange | None) -> "Files":
        given = task.options["source"]
        dataset = find_dataset(given["kind"])
        if origin := task.inputs.get("source"):
            location = dataset.locate_in(origin)
        else:
            masks = Path(given["masks"]) if given["masks"] else None
            location = Location(Path(given["folder"]), masks, given["split_folders"], given["imagenet_classes"])
        return cls(dataset, dataset.look_into(location), pixel_range, task.settings.get("mask_reading", {}))

    def decode(self, data: bytes) -> tuple[np.ndarray, int]:
        return self.dataset.decode(data, self.pixel_range)


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Index(NamedTuple):
    pixel_range: PixelRange | None
    classes: list[str]
    splits: dict[str, list[Record]]  # "train" and "val"
    copied: list[str]  # the held-out images that have a copy or near copy among the training images


def write_index(folder: Path, index: Index) -> None:
    about = {name: value for name, value in index._asdict().items() if name != "splits"}
    write_json(folder / "index.json", {"format": FORMAT, **about, **index.splits})


def read_index(folder: Path) -> Index:
    saved = read_json(folder / "index.json")
    check_format(saved["format"], FORMAT, folder / "index.json")
    splits = {split: [Record(*row) for row in saved[split]] for split in ("train", "val")}
    return Index(saved.get("pixel_range"), saved["classes"], splits, saved.get("copied", []))


@dataclass
class Originals:
    """Full-size upright (H, W, 3) uint8 images, decoded when asked for."""

    files: Files
    classes: list[str]
    records: list[Record]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, row: int) -> np.ndarray:
        record = self.records[row]
        data = _read_unchanged(self.files.location.images / record.file, record.checksum, record.offset, record.length)
        return self.files.decode(data)[0]

    def mask(self, row: int) -> np.ndarray:
        """(H, W) uint8, aligned with image `row`."""
        record = self.records[row]
        assert self.files.location.masks and record.mask
        data = _read_unchanged(self.files.location.masks / record.mask, record.mask_checksum)
        return decode_mask(data, record.height, record.width, record.orientation, self.files.mask_reading)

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
    records = index.splits[split]
    if pack := task.inputs.get(split):
        paths, by_path = read_manifest(pack).paths, {record.path: record for record in records}
        labelled = [record.path for record in records if record.label != UNLABELLED]
        if paths not in (list(by_path), labelled) and not (set(paths) <= set(by_path) and _is_sample(pack)):
            raise UserError(
                f"{pack} holds other images than the data set's split now has, so no mask would meet its image. "
                "Give this study another store=FOLDER."
            )
        records = [by_path[path] for path in paths]
    return Originals(Files.of(task, index.pixel_range), index.classes, records)


def _is_sample(pack: Path) -> bool:
    return bool(read_record(pack)["jobs"][-1]["settings"].get("most_images"))
