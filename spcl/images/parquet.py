"""The Parquet files of a Hugging Face image data set. Listing them reads no image."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from pathlib import Path
from typing import Any

from spcl.errors import UserError, some
from spcl.images.layouts import Listing
from spcl.images.listing import IMAGE_SUFFIXES
from spcl.images.rows import ImageRow, list_rows

SUFFIX = ".parquet"
MOST_PICTURES = 5  # beside the files, as a README has. With more, it is a folder of images
ROWS_AT_ONCE = 64
_SHARD = re.compile(r"(^|[-_])\d+(-of-\d+)?(-[0-9a-f]+)?$")


def find_parquet(images: Path) -> tuple[Path, list[str]]:
    """A folder, and the data set's files within it. There are none in a folder of images."""
    if images.suffix == SUFFIX and not images.is_dir():
        return images.parent, [images.name]
    files, pictures = [], 0
    seen: set[str] = set()
    for folder, folders, names in os.walk(images, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = [name for name in folders if name[0] != "." and os.path.realpath(Path(folder, name)) not in seen]
        files += [Path(folder, name) for name in names if name.endswith(SUFFIX) and name[0] != "."]
        pictures += sum(name.lower().endswith(IMAGE_SUFFIXES) for name in names)
        if pictures > MOST_PICTURES:
            return images, []
    return images, sorted(file.relative_to(images).as_posix() for file in files)


def list_parquet(folder: Path, files: Sequence[str], split_folders: Sequence[str]) -> Listing:
    places = {file: _place(file) for file in files}
    if len(subsets := sorted({subset for subset, _ in places.values()})) > 1:
        raise UserError(
            f"{folder} holds several data sets: {some(subsets)}. Give one, as in images={folder / subsets[-1]}."
        )
    has_splits = len({split for _, split in places.values()}) > 1
    rows: list[ImageRow] = []
    for file, (_, split) in places.items():
        with _reading(folder / file) as parquet:
            image, label, names = _find_columns(folder / file, parquet.schema_arrow)
            values = parquet.read([label])[label].to_pylist() if label else [None] * parquet.metadata.num_rows
            paths = _image_names(parquet, file, image)
        rows += (
            ImageRow(path, _label(each, names), split * has_splits) for path, each in zip(paths, values, strict=True)
        )
    notes = [f"It is read as Parquet, with images from {image!r}" + (f" and labels from {label!r}." if label else ".")]
    if any(row.label == "-1" for row in rows):
        notes.append(f"The label -1 is read as a class, since {label!r} is a column of plain numbers.")
    return list_rows(folder, rows, split_folders, notes)


def read_images(folder: Path, file: str) -> Iterator[tuple[str, bytes]]:
    """Each image's name in the listing, and its bytes, of which there are none if the row lacks them."""
    with _reading(folder / file) as parquet:
        image = _find_columns(folder / file, parquet.schema_arrow)[0]
        cells = (cell for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=[image]) for cell in batch[0].to_pylist())
        for name, cell in zip(_image_names(parquet, file, image), cells, strict=True):
            yield name, (cell or {}).get("bytes") or b""


@contextmanager
def _reading(file: Path) -> Iterator[Any]:
    import pyarrow.parquet  # slow to import, and seldom needed

    try:
        with pyarrow.parquet.ParquetFile(file) as parquet:
            yield parquet
    except pyarrow.ArrowException as error:
        raise UserError(
            f"Cannot read {file} as Parquet ({error}). Download it again, by `git lfs pull` in a clone."
        ) from error


def _place(file: str) -> tuple[str, str]:
    """A file's subset and split, from a name such as data/train-00000-of-00002.parquet or train/0000.parquet."""
    *folders, stem = file.removesuffix(SUFFIX).split("/")
    split = _SHARD.sub("", stem)
    if folders and split in ("", folders[-1], "data", "part"):
        split = folders.pop()
    return "/".join(folders), split


def _find_columns(file: Path, schema: Any) -> tuple[str, str | None, list[str]]:
    """The columns of the images and of any labels, and the classes' names if labels are their numbers."""
    images = [
        each.name for each in schema if {"bytes", "path"} <= {part.name for part in getattr(each.type, "fields", ())}
    ]
    if not images:
        raise UserError(
            f"{file} has no column of images, among {some(schema.names)}. Give a Hugging Face image data set."
        )
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    named = {name: each["names"] for name, each in features.items() if isinstance(each, dict) and "names" in each}
    label = next((name for name in ("label", "labels", *named) if name in schema.names), None)
    if label and schema.field(label).type.num_fields:
        raise UserError(f"{file} has several values in each {label!r}, and spcl takes one label for each image.")
    return "image" if "image" in images else images[0], label, named.get(label or "", [])


def _image_names(parquet: Any, file: str, column: str) -> list[str]:
    """An image's own name is kept, since it may show that the image is ImageNet's."""
    own = [(cell or {}).get("path") for cell in parquet.read([f"{column}.path"])[column].to_pylist()]
    return [f"{file}/{row}" + (f"/{name.rpartition('/')[2]}" if name else "") for row, name in enumerate(own)]


def _label(value: Any, names: Sequence[str]) -> str:
    """Hugging Face marks an image that has no class by -1."""
    if value is None or (value == -1 and names) or (isinstance(value, float) and isnan(value)):
        return ""
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else str(value)
