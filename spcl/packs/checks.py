"""Decode each of a data set's files once, and raise all that is wrong with them in one error."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spcl.digests import require_unchanged
from spcl.errors import UserError
from spcl.images.decode import Unreadable, read_bytes
from spcl.images.layouts import ImageFile, Listing
from spcl.images.masks import decode_mask
from spcl.images.own_images import is_table
from spcl.packs.duplicates import SIDE, thumbnail
from spcl.packs.originals import Originals, Record, checksum
from spcl.packs.packed import UNLABELLED
from spcl.parallel import map_in_order

MOST_LISTED = 50
log = logging.getLogger(__name__)

Problems = dict[str, list[str]]  # under each heading, the files or settings that it applies to


class Picture(NamedTuple):
    record: Record
    digest: str  # of the decoded pixels
    thumbnail: np.ndarray
    given_as_val: bool


def thumbnails_of(pictures: Sequence[Picture]) -> np.ndarray:
    return np.array([picture.thumbnail for picture in pictures], np.uint8).reshape(-1, SIDE, SIDE, 3)


class Checks:
    """Its methods, and its caller, add to `problems`. `finish` raises them."""

    def __init__(self, originals: Originals, listing: Listing, threads: int) -> None:
        self.originals, self.listing, self.threads = originals, listing, threads
        self.problems: Problems = {}
        self.unreadable: dict[str, str] = {}  # why, by path

    def inspect_images(self) -> list[Picture]:
        """The images that decode. The others are kept in `unreadable`."""
        originals, listing = self.originals, self.listing
        labels: dict[str | None, int] = {name: label for label, name in enumerate(listing.classes)}

        def inspect(item: tuple[ImageFile, bool]) -> Picture | str:
            entry, given_as_val = item
            try:
                data = read_bytes(originals.location.images / entry.file, entry.offset, entry.length)
                pixels, orientation = originals.dataset.decode(data, originals.pixel_range)
            except Unreadable as error:
                return str(error)
            label = labels.get(entry.class_name, UNLABELLED)
            height, width, _ = pixels.shape
            record = Record(entry.path, label, *entry[2:], checksum(data), height, width, orientation)
            digest = hashlib.sha256(f"{height} {width} ".encode())
            digest.update(pixels.data)
            return Picture(record, digest.hexdigest(), thumbnail(pixels), given_as_val)

        items = [(entry, False) for entry in listing.train] + [(entry, True) for entry in listing.val]
        results = list(map_in_order(inspect, items, self.threads, "Checking images"))
        self.unreadable = {e.path: why for (e, _), why in zip(items, results, strict=True) if isinstance(why, str)}
        return [result for result in results if isinstance(result, Picture)]

    def check_readable(self, may_skip: bool) -> None:
        if not may_skip:
            heading = "Unreadable images. Replace or remove them, or set skip_unreadable=true"
            self.problems[heading] = [f"{path}: {reason}" for path, reason in self.unreadable.items()]
        elif self.unreadable:
            log.warning("Skipped %d unreadable files, such as %s.", len(self.unreadable), min(self.unreadable))

    def attach_masks(self, entries: Sequence[ImageFile], records: Sequence[Record]) -> list[Record]:
        """`records` with their masks. `entries` are the part of the listing that they come from."""
        folder = self.originals.location.masks
        assert folder
        (matches,) = self.listing.match_masks(folder, entries)

        def attach(record: Record) -> Record | str:
            (mask,) = matches[record.path]
            try:
                data = read_bytes(folder / mask)
                decode_mask(data, record.height, record.width, record.orientation, self.originals.mask_reading)
            except Unreadable as error:
                return f"{mask}: {error}"
            return record._replace(mask=mask, mask_checksum=checksum(data))

        matched = [record for record in records if len(matches[record.path]) == 1]
        results = dict(zip(matched, map_in_order(attach, matched, self.threads, "Checking masks"), strict=True))
        in_folder = f"Add one to {folder}, under the image's relative path"
        remedy = "Name one in the table" if self.listing.masks else in_folder
        self.problems |= {
            f"Images with no mask. {remedy}": [record.path for record in records if not matches[record.path]],
            "Images with more than one mask. Keep one": [
                f"{each.path}: {', '.join(matches[each.path])}" for each in records if len(matches[each.path]) > 1
            ],
            "Masks that cannot be used. Replace them": [why for why in results.values() if isinstance(why, str)],
        }
        return [found if isinstance(found := results.get(r), Record) else r for r in records]

    def finish(self, planned: Mapping[str, str | None], preface: str = "") -> None:
        """Require the `planned` fingerprints, under which the results are stored, and raise all problems together."""
        location, table = self.originals.location, self.originals.location.table
        if any(planned.values()):  # else they were downloaded or generated, and are kept in the store
            location = location if {"masks", "val_masks"} & set(planned) else location._replace(masks=None)
            with_val = bool({"val", "val_masks"} & set(planned))
            inventory = self.originals.dataset.take_inventory(location, with_val)
            for part, fingerprint in planned.items():
                folder = location.masks if part.endswith("masks") else location.images
                require_unchanged(folder, inventory.fingerprints.get(part), fingerprint)
        lines = []
        for heading, items in self.problems.items():
            if items:
                lines += [f"{preface}{heading}:", *(f"  {item}" for item in sorted(items)[:MOST_LISTED])]
            if len(items) > MOST_LISTED:
                lines.append(f"  and {len(items) - MOST_LISTED} more")
        if lines:
            given = location.images if table is None else table if is_table(table) else "The Parquet data set"
            raise UserError("\n".join([f"{given} cannot be used as it is.", *lines]))
