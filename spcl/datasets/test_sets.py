"""The labelled folders that `test=` names. They are only ever scored."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from spcl.datasets.categories import unanswerable
from spcl.datasets.inventory import inventory_of
from spcl.errors import UserError, some, suggest
from spcl.images.csv_files import read_csv_table
from spcl.images.layouts import list_folder, nfc
from spcl.images.tables import as_column_name
from spcl.paths import require_folder, slug

TEST_ROLE = "test:"  # and the set's name, among a job's inputs
HELD_OUT = "held-out"  # the name under which a data set's own held-out images count as a test set
MAPPING_FILE = "classes.csv"


class TestSet(NamedTuple):
    name: str
    folder: str
    classes: list[str]
    images: int
    fingerprint: str
    mapping: Mapping[str, str] = {}  # from MAPPING_FILE: the folder that each of a head's classes counts for


def is_mapped(mapping: Mapping[str, str], classes: Sequence[str]) -> bool:
    """Whether a mapping is meant for a classifier of these classes. Any other answers by the folders' own names."""
    return len(unanswerable(list(mapping), classes)) < len(mapping)


def describe_test_sets(folders: Sequence[Path], cache: Path, remember: bool) -> list[TestSet]:
    sets: dict[str, TestSet] = {}
    for number, folder in enumerate(folders, 1):
        test = describe_test_set(folder, "test", cache, remember)
        while test.name in (*sets, HELD_OUT):
            test = test._replace(name=f"{test.name}-{number}")
        sets[test.name] = test
    return list(sets.values())


def describe_test_set(folder: Path, key: str, cache: Path, remember: bool) -> TestSet:
    """It is read as a data set of class folders, with no splits. `key` is the setting that named it."""
    require_folder(folder, key)
    listing = list_folder(folder)
    if not listing.classes:
        raise UserError(f"{key}={folder} needs two or more class folders. Sort its images into them.")
    if listing.val:
        raise UserError(f"{key}={folder} has splits. Name the folder of the one to score, as in {key}=data/val.")
    inventory = inventory_of(listing, folder, None, False, cache, remember)
    mapping = _read_mapping(folder / MAPPING_FILE, listing.classes) if (folder / MAPPING_FILE).exists() else {}
    name = slug(folder.resolve().name) or key
    return TestSet(name, str(folder), listing.classes, inventory.train, inventory.fingerprints["train"], mapping)


def _read_mapping(file: Path, folders: Sequence[str]) -> dict[str, str]:
    table = read_csv_table(file, "folder,class")
    header = list(map(as_column_name, table.header))
    if "class" not in header:
        raise UserError(f"{file} has no column named class. Give it the header folder,class.")
    mapping: dict[str, str] = {}
    columns = (table.read_column(header.index(name)) for name in ("folder", "class"))
    for line, written, name in zip(table.numbers, *columns, strict=True):
        if (folder := nfc(written)) not in folders:
            raise UserError(f"{file}, line {line}: there is no folder {folder!r}. {suggest(folder, folders)}")
        if not name or mapping.setdefault(name, folder) != folder:
            raise UserError(f"{file}, line {line}: give one class, which no other folder has.")
    if unmapped := [folder for folder in folders if folder not in mapping.values()]:
        raise UserError(f"{file} has no class for {some(unmapped)}. Add a line for each.")
    return mapping
