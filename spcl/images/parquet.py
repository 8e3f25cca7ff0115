"""Read Parquet and JSON Lines files into a `Table`, which reads no image, and Parquet files' images."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from spcl.errors import UserError, first_line, some
from spcl.images.columns import COLUMNS, Table, as_column_name
from spcl.images.listing import IMAGE_SUFFIXES, walk

SUFFIX = ".parquet"
MOST_PICTURES = 5  # beside the files, as a README has. With more, it is a folder of images
ROWS_AT_ONCE = 64
NO_LABELS = (*COLUMNS["split"], *COLUMNS["group"])
_NUMBERED_SHARD = re.compile(r"(?P<start>.*?)(?P<number>\d+)-of-(?P<count>\d{1,6})\b")
_SHARD = re.compile(r"(^|[-_])\d+(-of-\d+)?(-[0-9a-f]+)?$")
_EMBEDDED = re.compile(r"\.parquet/\d+(/|$)")


def is_embedded(path: str) -> bool:
    """Whether it names a row of a Parquet file, and not a file of its own."""
    return bool(_EMBEDDED.search(path))


def find_parquet(images: Path) -> list[str]:
    """The data set's files, within its folder. There are none in a folder of images."""
    if images.suffix == SUFFIX and not images.is_dir():
        return [images.name]
    files, pictures = [], 0
    for name in walk(str(images), (SUFFIX, *IMAGE_SUFFIXES), []) if images.is_dir() else ():
        if name.endswith(SUFFIX):
            files.append(name)
        elif (pictures := pictures + 1) > MOST_PICTURES:
            return []
    _require_all_shards(images, files)
    return sorted(files)


def read_shards(folder: Path, files: Sequence[str]) -> list[Table]:
    subsets, splits = zip(*map(_place, files), strict=True)
    if len(named := sorted(set(subsets))) > 1:
        raise UserError(f"{folder} holds several data sets: {some(named)}. Give one, as in {folder / named[-1]}.")
    tables = [read_parquet_table(folder, file) for file in files]
    if len(files) == 1 and (shard := _NUMBERED_SHARD.match(files[0])) and int(shard["count"]) > 1:
        note = f"{files[0]} is only one of its split's {int(shard['count'])} shards."
        return [replace(tables[0], notes=[*tables[0].notes, note])]
    if len(set(splits)) > 1:
        tables = [replace(table, split=split) for table, split in zip(tables, splits, strict=True)]
    return [table for table in tables if table.numbers] or tables


def read_parquet_table(folder: Path, file: str) -> Table:
    with _reading(folder / file) as parquet:
        schema = parquet.schema_arrow
        image, names = _find_images(schema), _class_names(schema)
        values = parquet.read([each.name for each in schema if _is_simple(each.type)])
        cells = {name: _as_text(values, name, names.get(name, ())) for name in schema.names if name != image}
        known = {"path": _image_paths(parquet, file, image), "mask": [""] * len(values)} if image else {}
    sought = ("label", "labels", *(name for name in names if as_column_name(name) not in NO_LABELS))
    label = next((name for name in sought if cells.get(name)), "")
    known |= {"label": cells.pop(label)} if label else {}
    sources = [f"{what} from {name!r}" for what, name in (("images", image), ("labels", label)) if name]
    notes = [f"It is read as Parquet, with {' and '.join(sources)}."] if sources else []
    numbers = range(1, len(values) + 1)
    return Table(folder / file, list(cells), list(cells.values()), numbers, "row", known, names.get(label, ()), notes)


def read_json_lines(file: Path) -> Table:
    import pyarrow.json  # slow to import, and seldom needed

    try:
        values = pyarrow.json.read_json(file)
        cells = [[cell.strip() for cell in _as_text(values, name)] for name in values.column_names]
    except (pyarrow.ArrowException, ValueError) as error:
        raise UserError(f"Cannot read {file} as JSON Lines in UTF-8 ({first_line(error)}). Correct it.") from error
    return Table(file, values.column_names, cells, range(1, len(values) + 1), "row")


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
                "part on purpose, name one file, or take -of-N out of the files' names."
            )


def read_images(folder: Path, file: str) -> Iterator[tuple[str, bytes]]:
    """Each image's path in the listing, and its bytes, of which there are none if the row lacks them."""
    with _reading(folder / file) as parquet:
        if image := _find_images(parquet.schema_arrow):
            contents = (cell.get("bytes") or b"" for cell in _image_cells(parquet, image))
            yield from zip(_image_paths(parquet, file, image), contents, strict=True)


@contextmanager
def _reading(file: Path) -> Iterator[Any]:
    import pyarrow.parquet  # slow to import, and seldom needed

    try:
        with pyarrow.parquet.ParquetFile(file) as parquet:
            yield parquet
    except (pyarrow.ArrowException, OSError, ValueError, LookupError) as error:
        raise UserError(
            f"Cannot read {file} as Parquet ({first_line(error)}). Download it again, by `git lfs pull` in a clone."
        ) from error


def _place(file: str) -> tuple[str, str]:
    """A file's subset and split, from a name such as data/train-00000-of-00002.parquet or train/0000.parquet."""
    *folders, stem = file.removesuffix(SUFFIX).split("/")
    split = _SHARD.sub("", stem)
    if folders and split in ("", folders[-1], "data", "part"):
        split = folders.pop()
    return "/".join(folders), split


def _find_images(schema: Any) -> str | None:
    found = [each.name for each in schema if {"bytes", "path"} <= {p.name for p in getattr(each.type, "fields", ())}]
    return "image" if "image" in found else next(iter(found), None)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """For each column whose numbers stand for names, those names."""
    try:
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
        named = {name: each["names"] for name, each in features.items() if isinstance(each, dict) and "names" in each}
        return {column: [str(name) for name in names[:]] for column, names in named.items()}
    except (ValueError, AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"its huggingface metadata is malformed: {error}") from error


def _image_cells(parquet: Any, column: str) -> Iterator[dict[str, Any]]:
    return (cell or {} for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=[column]) for cell in batch[0].tolist())


def _image_paths(parquet: Any, file: str, image: str) -> list[str]:
    """A row without bytes names a file. Any other keeps its image's name, which may show that it is ImageNet's."""
    place = [column.path for column in parquet.schema].index(f"{image}.bytes")
    chunks = (parquet.metadata.row_group(group).column(place) for group in range(parquet.num_row_groups))
    counts = (each.statistics if each.physical_type == "BYTE_ARRAY" else None for each in chunks)  # else pyarrow aborts
    has_all = all(each is not None and each.null_count == 0 for each in counts)  # which saves reading them
    paths = []
    for row, cell in enumerate(_image_cells(parquet, f"{image}.path" if has_all else image)):
        name = cell.get("path") or ""
        is_linked = name and not has_all and cell["bytes"] is None
        paths.append(name if is_linked else f"{file}/{row}/{name.rpartition('/')[2]}" if name else f"{file}/{row}")
    return paths


def _is_simple(kind: Any) -> bool:
    return not kind.num_fields and "binary" not in str(kind)


def _as_text(values: Any, column: str, names: Sequence[str] = ()) -> list[str]:
    """A column of a pyarrow table. Its numbers stand for any `names`."""
    if column not in values.column_names or not _is_simple(values[column].type):
        return []
    # Two classes may share a name. The second becomes "crane2", as in Hugging Face's own copy of ImageNet.
    seen: Counter[str] = Counter()
    texts = {-1: ""} if names else {}  # its mark of an image that has no class
    for number, name in enumerate(names):
        seen[name] += 1
        texts[number] = name if seen[name] == 1 else f"{name}{seen[name]}"
    cells = values[column].to_pylist()
    if names and (odd := [each for each in cells if isinstance(each, int) and each not in texts]):
        raise ValueError(f"its metadata names {len(names)} classes, and its column {column!r} has {odd[0]}")
    return ["" if each is None or each != each else texts.get(each, str(each)) for each in cells]  # NaN is not itself
