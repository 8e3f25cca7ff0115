"""The labelled folders that `test=` names. They are only ever scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spcl.datasets.inventory import inventory_of
from spcl.errors import UserError
from spcl.images.layouts import list_folder
from spcl.paths import require_folder, slug

TEST_ROLE = "test:"  # and the set's name, among a job's inputs
HELD_OUT = "held-out"  # the name under which a data set's own held-out images count as a test set


class TestSet(NamedTuple):
    name: str
    folder: str
    classes: list[str]
    images: int
    fingerprint: str


def describe_test_sets(folders: Sequence[Path], cache: Path, remember: bool) -> list[TestSet]:
    """Each is read as a data set of class folders, with no splits."""
    sets: dict[str, TestSet] = {}
    for number, folder in enumerate(folders, 1):
        require_folder(folder, "test")
        listing = list_folder(folder)
        if not listing.classes:
            raise UserError(f"test={folder} needs two or more class folders. Sort its images into them.")
        if listing.val:
            raise UserError(f"test={folder} has splits. Name the folder of the one to score, as in test=data/val.")
        name = slug(folder.resolve().name) or "test"
        while name in (*sets, HELD_OUT):
            name += f"-{number}"
        inventory = inventory_of(listing, folder, None, False, cache, remember)
        sets[name] = TestSet(name, str(folder), listing.classes, inventory.train, inventory.fingerprints["train"])
    return list(sets.values())
