"""List what a user gives as `images=` or `test=`: a folder, a table, or a folder with tables in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spcl.errors import UserError, some
from spcl.images.columns import Table, read_columns
from spcl.images.csv_files import TINY_IMAGENET, read_csv_table
from spcl.images.layouts import Listing, find_top, list_folder, nfc
from spcl.images.listing import list_images, walk
from spcl.images.parquet import find_parquet, read_json_lines, read_parquet_table, read_shards
from spcl.images.split_folders import find_splits
from spcl.images.tables import list_tables
from spcl.paths import require_folder, slug

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet")
# The tables that label the images around them: Hugging Face's, Roboflow's and Tiny ImageNet's.
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv", TINY_IMAGENET)


def is_table(given: Path) -> bool:
    return given.suffix.lower() in SUFFIXES and not given.is_dir()


def root_of(given: Path) -> Path:
    """Where the paths of its listing start."""
    return given.parent if is_table(given) else given


def name_of(given: Path) -> str:
    return slug(given.stem if is_table(given) else given.resolve().name if given.name == ".." else given.name)


def list_own_images(given: Path, split_folders: Sequence[str] = (), key: str = "images") -> Listing:
    """`key` is the setting that named it."""
    root = root_of(given)
    require_folder(root, key)
    if shards := [file for file in find_parquet(given) if Path(file).name not in METADATA]:
        return list_tables(root, read_shards(root, shards), split_folders)
    if is_table(given):
        return list_tables(root, [_read_table(root, given.name)], split_folders)
    files = sorted(walk(str(root), (*METADATA, ".parquet"), []))
    found = (_read_table(root, file) for file in files if Path(file).name in METADATA)
    if tables := list(filter(_is_metadata, found)):
        return _list_by_metadata(root, tables, split_folders)
    listing = list_folder(root, split_folders)
    if not listing.classes and (unread := sorted({*files, *(file.name for file in root.glob("[!.]*.csv"))})):
        listing.notes.insert(0, f"No labels are read from {some(unread)}. Name a table with a column label in {key}=.")
    return listing


def _read_table(root: Path, name: str) -> Table:
    file = root / name
    readers = {".parquet": lambda file: read_parquet_table(file.parent, file.name), ".jsonl": read_json_lines}
    return replace(readers.get(file.suffix.lower(), read_csv_table)(file), prefix=name.removesuffix(file.name))


def _is_metadata(table: Table) -> bool:
    """Another table may have such a name, or hold only captions."""
    return table.place_of(["filename"]) is not None and "label" in {*table.known, *read_columns(table, [])}


def _list_by_metadata(root: Path, tables: list[Table], split_folders: Sequence[str]) -> Listing:
    """The folders give the splits, and the classes of a split that has no table."""
    top = find_top(root, list_images(root) or [""], split_folders)
    contents = {name: list(folder.folders) for name, folder in top.folders.items()}
    has_splits = set(split_folders) & set(contents) if split_folders else find_splits(top.path, contents, ())[0]
    splits = {path: name for name, folder in top.folders.items() for path in folder.images} if has_splits else {}
    notes = [f"Its labels are in {some([table.prefix + table.file.name for table in tables])}."]
    prefixes = tuple(table.prefix for table in tables)
    for name, split in top.folders.items() if has_splits else ():
        if name and not any(path.startswith(prefixes) for path in split.images):
            labels = {path: nfc(label) for label, folder in split.unwrapped().folders.items() for path in folder.images}
            known = {"path": list(labels), "label": list(labels.values())}
            tables.append(Table(split.path, [], [], range(1, len(labels) + 1), "image", known))
    if (unlisted := len(top.images) - sum(len(table.numbers) for table in tables)) > 0:
        notes.append(f"{unlisted:,} image(s) are in no table, and are left out.")
    listing = list_tables(root, tables, split_folders, splits)
    with suppress(UserError):  # class folders keep their names and their keys, if the tables add nothing to them
        by_folders = list_folder(root, split_folders)
        folders = {image.path: image.class_name for image in by_folders.train + by_folders.val}
        pairs = {(folders.get(image.path), image.class_name) for image in listing.train + listing.val}
        # Each folder has one label, and that is not the name of another folder.
        alike = {folder for folder, label in pairs if label == folder or label not in by_folders.classes}
        is_same = alike == set(by_folders.classes) and len(pairs) == len(alike) == len(listing.classes)
        if is_same and set(listing.reading) <= {"path", "label"}:
            return by_folders
    return replace(listing, notes=notes + listing.notes)
