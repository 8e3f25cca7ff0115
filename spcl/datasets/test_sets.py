"""The labelled images that `test=` names. They are only ever scored."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spcl.datasets.categories import unanswerable
from spcl.datasets.folder import fingerprint_parquet
from spcl.datasets.inventory import inventory_of
from spcl.errors import UserError, some, suggest
from spcl.images.csv_files import read_csv_table
from spcl.images.layouts import Listing, nfc
from spcl.images.own_images import list_own_images, name_of, root_of
from spcl.images.split_folders import UnclearSplits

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
    notes: Sequence[str] = ()
    unpacking: Mapping[str, Any] = {}  # the settings of that job, if Parquet files hold the images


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


def describe_test_set(given: Path, key: str, cache: Path, remember: bool) -> TestSet:
    """It is read as `images=` is. `key` is the setting that named it."""
    try:
        whole = list_own_images(given, key=key)
    except UnclearSplits as error:
        raise UserError(f"{error.fault} Give {key}= a folder or a table with only the images to score.") from error
    root, listing = root_of(given), scored_part(whole)
    if not whole.classes:
        fault = f"{key}={given} needs two or more class folders, or a table with as many labels."
        raise UserError(" ".join([fault, *whole.notes[:-1]]))  # the last says only that there are no labels
    if blank := [image.path for image in listing.train if not image.class_name]:
        raise UserError(f"{key}={given} has images with no label: {some(blank)}. Label them, or remove them.")
    parquet = fingerprint_parquet(given, whole, cache, remember)
    unpacking = {"files": parquet, "split_folders": []} | ({"reading": whole.reading} if whole.reading else {})
    fingerprint = parquet or inventory_of(listing, root, None, False, cache, remember).fingerprints["train"]
    has_mapping = (root / MAPPING_FILE).exists() and given.name != MAPPING_FILE
    mapping = _read_mapping(root / MAPPING_FILE, listing.classes) if has_mapping else {}
    test = TestSet(name_of(given) or key, str(given), listing.classes, len(listing.train), fingerprint, mapping)
    return test._replace(notes=listing.notes, unpacking=unpacking if parquet else {})


def scored_part(listing: Listing) -> Listing:
    """Of a set with splits, only the held-out images are scored. They are the result's `train`."""
    if not listing.val:
        return listing
    classes = sorted({str(image.class_name) for image in listing.val})
    return Listing(listing.val, [], classes, [*listing.notes, f"Its {len(listing.val):,} held-out images are scored."])


def _read_mapping(file: Path, folders: Sequence[str]) -> dict[str, str]:
    table, columns = read_csv_table(file, {"folder": ["folder"], "class": ["class"]}), []
    for name in ("folder", "class"):
        if (place := table.place_of([name])) is None:
            raise UserError(f"{file} has no column named {name}. Give it the header folder,class.")
        columns.append(table.cells[place])
    mapping: dict[str, str] = {}
    for line, written, name in zip(table.numbers, *columns, strict=True):
        if (folder := nfc(written)) not in folders:
            raise UserError(f"{file}, line {line}: there is no folder {folder!r}. {suggest(folder, folders)}")
        if not name or mapping.setdefault(name, folder) != folder:
            raise UserError(f"{file}, line {line}: give one class, which no other folder has.")
    if unmapped := [folder for folder in folders if folder not in mapping.values()]:
        raise UserError(f"{file} has no class for {some(unmapped)}. Add a line for each.")
    return mapping
