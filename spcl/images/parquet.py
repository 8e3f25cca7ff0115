"""Read the Parquet files of a Hugging Face image data set: into a `Table`, which reads no image, or their images."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spcl.errors import UserError, some
from spcl.images.listing import IMAGE_SUFFIXES, walk
from spcl.images.tables import COLUMNS, Table, as_column_name

SUFFIX = ".parquet"
MOST_PICTURES = 5  # beside the files, as a README has. With more, it is a folder of images
ROWS_AT_ONCE = 64
NO_LABELS = (*COLUMNS["split"], *COLUMNS["group"])
_NUMBERED_SHARD = re.compile(r"(?P<start>.*?)(?P<number>\d+)-of-(?P<count>\d{1,6})\b")
_SHARD = re.compile(r"(^|[-_])\d+(-of-\d+)?(-[0-9a-f]+)?$")


def find_parquet(images: Path) -> tuple[Path, list[str]]:
    """A folder, and the data set's files within it. There are none in a folder of images."""
    if images.suffix == SUFFIX and not images.is_dir():
        return images.parent, [images.name]
    files, pictures = [], 0
    for name in walk(str(images), (SUFFIX, *IMAGE_SUFFIXES), []) if images.is_dir() else ():
        if name.endswith(SUFFIX):
            files.append(name)
        elif (pictures := pictures + 1) > MOST_PICTURES:
            return images, []
    _require_all_shards(images, files)
    return images, sorted(files)


def read_parquet_table(folder: Path, files: Sequence[str]) -> Table:
    """One table of all the files. Each image's path is its place among them."""
    places = {file: _place(file) for file in files}
    if len(subsets := sorted({subset for subset, _ in places.values()})) > 1:
        raise UserError(
            f"{folder} holds several data sets: {some(subsets)}. Give one, as in images={folder / subsets[-1]}."
        )
    paths, labels, splits = [], [], []
    header: dict[str, None] = {}  # the other columns of all the files, in order
    labels_from, names = "", []  # of the files that have labels, which others may lack
    for file, (_, split) in places.items():
        with _reading(folder / file) as parquet:
            image, label = _find_columns(folder / file, parquet.schema_arrow)
            paths += _image_names(parquet, file, image)
            labels += _cells(folder / file, parquet, label)
            splits += [split] * parquet.metadata.num_rows
            header |= dict.fromkeys(name for name in parquet.schema_arrow.names if name not in (image, label))
            if label:
                labels_from, names = f" and labels from {label!r}", _class_names(parquet.schema_arrow).get(label, [])

    def read_column(place: int) -> list[str]:
        cells = []
        for file in files:
            with _reading(folder / file) as parquet:
                cells += _cells(folder / file, parquet, list(header)[place])
        return cells

    notes = [f"It is read as Parquet, with images from {image!r}{labels_from}."]
    if len(files) == 1 and (shard := _NUMBERED_SHARD.match(files[0])) and int(shard["count"]) > 1:
        notes.append(f"{files[0]} is only one of its split's {int(shard['count'])} shards.")
    return Table(
        folder if len(files) > 1 else folder / files[0],
        list(header),
        read_column,
        range(1, len(paths) + 1),
        unit="row",
        known={"path": paths, "mask": [""] * len(paths)} | ({"label": labels} if labels_from else {}),
        splits=splits if len(set(splits)) > 1 else (),
        class_names=names,
        notes=notes,
    )


def _require_all_shards(folder: Path, files: Sequence[str]) -> None:
    found = defaultdict(set)
    for shard in filter(None, map(_NUMBERED_SHARD.match, files)):
        found[shard["start"], shard["count"]].add(int(shard["number"]))
    for (start, count), numbers in found.items():
        first = 1 if int(count) in numbers else 0
        missing = [number for number in range(first, first + int(count)) if number not in numbers]
        if missing:
            names = some([f"{start}{number:0{len(count)}}-of-{count}" for number in missing])
            raise UserError(
                f"{folder} lacks the shards {names}, so it is only a part of the data set. Download them. To use a "
                "part on purpose, name one file in images=, or take -of-N out of the files' names."
            )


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


def _find_columns(file: Path, schema: Any) -> tuple[str, str | None]:
    """The columns of the images and of any labels."""
    images = [
        each.name for each in schema if {"bytes", "path"} <= {part.name for part in getattr(each.type, "fields", ())}
    ]
    if not images:
        raise UserError(
            f"{file} has no column of images, among {some(schema.names)}. Give a Hugging Face image data set."
        )
    sought = ("label", "labels", *(name for name in _class_names(schema) if as_column_name(name) not in NO_LABELS))
    label = next((name for name in sought if name in schema.names), None)
    return "image" if "image" in images else images[0], label


def _class_names(schema: Any) -> dict[str, list[str]]:
    """For each column whose numbers stand for names, those names."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {name: each["names"] for name, each in features.items() if isinstance(each, dict) and "names" in each}


def _image_names(parquet: Any, file: str, column: str) -> list[str]:
    """An image's own name is kept, since it may show that the image is ImageNet's."""
    own = [(cell or {}).get("path") for cell in parquet.read([f"{column}.path"])[column].to_pylist()]
    return [f"{file}/{row}" + (f"/{name.rpartition('/')[2]}" if name else "") for row, name in enumerate(own)]


def _cells(file: Path, parquet: Any, column: str | None) -> list[str]:
    """A column as text, which is blank if the file lacks it."""
    if column not in parquet.schema_arrow.names:
        return [""] * parquet.metadata.num_rows
    if parquet.schema_arrow.field(column).type.num_fields:
        raise UserError(f"{file} has several values in each {column!r}, and spcl takes one for each image.")
    # Two classes may share a name. The second becomes "crane2", as in Hugging Face's own copy of ImageNet.
    names = _class_names(parquet.schema_arrow).get(column or "", [])
    seen: Counter[str] = Counter()
    texts = {-1: ""} if names else {}  # its mark of an image that has no class
    for number, name in enumerate(names):
        seen[name] += 1
        texts[number] = name if seen[name] == 1 else f"{name}{seen[name]}"
    values = parquet.read([column])[column].to_pylist()
    return ["" if each is None or each != each else texts.get(each, str(each)) for each in values]  # NaN is not itself
