"""Decode a data set once to check it, put its images in order, and split them."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spcl.data.duplicates import SIDE, across_splits, find_duplicates, group_duplicates, link_duplicates, thumbnail
from spcl.data.originals import THUMBNAILS, Files, Index, Record, checksum, write_index
from spcl.data.packed import UNLABELLED
from spcl.data.splits import SET_ASIDE, SetAside, hold_out, set_aside
from spcl.digests import require_unchanged
from spcl.errors import UserError, some
from spcl.files import write_json
from spcl.images.csv_files import is_csv
from spcl.images.decode import UPRIGHT, Unreadable, read_bytes
from spcl.images.layouts import ImageFile, Listing
from spcl.images.masks import decode_mask
from spcl.parallel import map_in_order

MOST_LISTED = 50
MOST_COPIED = 0.9  # of the held-out images; beyond it the split is a mistake, and not a leak
log = logging.getLogger(__name__)

Problems = dict[str, list[str]]  # under each heading, the files or settings that it applies to


class Picture(NamedTuple):
    record: Record
    digest: str  # of the decoded pixels
    thumbnail: np.ndarray
    given_as_val: bool


def build_index(files: Files, settings: Mapping[str, Any], threads: int, out: Path) -> dict[str, Any]:
    """Check and split the images, write the index and return its summary. All problems are raised in one error."""
    listing = files.dataset.list_images(files.location)
    if "val" not in settings["fingerprints"]:
        listing = replace(listing, val=[])
    pictures, unreadable = inspect_images(files, listing, threads)
    # Sorted by pixels, so that neither order nor split depends on how files are named or encoded.
    pictures.sort(key=lambda picture: (picture.digest, picture.record.label, picture.record.path))
    digests, thumbnails = [picture.digest for picture in pictures], thumbnails_of(pictures)
    alike = find_duplicates(digests, thumbnails) if listing.classes else np.empty((0, 2), int)
    train_rows, val_rows = _split(pictures, thumbnails, alike, listing.groups, settings["hold_out"])
    train, val = ([pictures[row].record for row in rows] for rows in (train_rows, val_rows))

    pairs = across_splits(digests, alike, train_rows, val_rows)
    duplicates = sorted((pictures[left].record.path, pictures[right].record.path) for left, right in pairs)

    problems = _check_copies(duplicates, len(val)) | check_readable(unreadable, settings["skip_unreadable"])
    if "masks" in settings["fingerprints"]:
        train, mask_problems = _attach_masks(files, listing, listing.train, train, threads)
        problems |= mask_problems
    problems |= _check_counts(listing, train, val, settings["least_images"])
    finish_checks(files, settings["fingerprints"], problems)

    copied = sorted({held_out for _, held_out in duplicates})
    index = Index(files.pixel_range, listing.classes, {"train": train, "val": val}, copied)
    write_index(out, index)
    np.save(out / THUMBNAILS["val"], thumbnails[val_rows])
    if settings.get("train_thumbnails"):
        np.save(out / THUMBNAILS["train"], thumbnails[train_rows])
    if settings.get("sets_aside"):
        write_json(out / SET_ASIDE, _set_aside([pictures[row] for row in train_rows], listing.groups)._asdict())
    scored = {record.label for record in val}
    unscored = [name for label, name in enumerate(listing.classes) if label not in scored]
    _warn(index, duplicates, unscored)
    summary = {"classes": listing.classes, "train": len(train), "val": len(val), "split": _describe(settings, index)}
    return summary | {"skipped": sorted(unreadable), "unscored": unscored, "duplicates": list(map(list, duplicates))}


def with_held_out_masks(
    files: Files, records: Sequence[Record], fingerprints: Mapping[str, str | None], threads: int
) -> list[Record]:
    """Add masks to the held-out images' records. The index leaves them out, as few evaluations need them."""
    listing = files.dataset.list_images(files.location)
    entries = listing.val if "val_masks" in fingerprints else listing.train
    attached, problems = _attach_masks(files, listing, entries, records, threads)
    why = "cues and fusion need the held-out images' masks."
    finish_checks(files, fingerprints, {f"{why} {heading}": items for heading, items in problems.items()})
    return attached


def _describe(settings: Mapping[str, Any], index: Index) -> str:
    if not index.classes:
        return "none: the images have no labels"
    if not settings["hold_out"]:
        return "the data set's own"
    start = "both splits pooled" if settings["pooled"] else "from the training images"
    shares = ", then ".join(f"{100 * fraction:.3g}%" for fraction in settings["hold_out"])
    described = f"{start}: {shares} of each class held out by a fixed seed"
    train, val = index.splits.values()
    share = len(val) / sum(record.label != UNLABELLED for record in train + val)
    if not 2 / 3 <= share / settings["hold_out"][-1] <= 3 / 2:
        described += (
            f", which came to {share:.1%}, as near copies and groups stay together and each class keeps an image"
        )
        log.warning("The split is %s.", described)
    return described


def inspect_images(files: Files, listing: Listing, threads: int) -> tuple[list[Picture], dict[str, str]]:
    """The images that decode, and why each of the others does not."""
    labels: dict[str | None, int] = {name: label for label, name in enumerate(listing.classes)}

    def inspect(item: tuple[ImageFile, bool]) -> Picture | str:
        entry, given_as_val = item
        try:
            data = read_bytes(files.location.images / entry.file, entry.offset, entry.length)
            pixels, orientation = files.decode(data)
        except Unreadable as error:
            return str(error)
        label = labels.get(entry.class_name, UNLABELLED)
        height, width, _ = pixels.shape
        record = Record(entry.path, label, *entry[2:], checksum(data), height, width, orientation)
        digest = hashlib.sha256(f"{height} {width} ".encode())
        digest.update(pixels.data)
        return Picture(record, digest.hexdigest(), thumbnail(pixels), given_as_val)

    items = [(entry, False) for entry in listing.train] + [(entry, True) for entry in listing.val]
    results = list(map_in_order(inspect, items, threads, "Checking images"))
    unreadable = {e.path: why for (e, _), why in zip(items, results, strict=True) if isinstance(why, str)}
    return [result for result in results if isinstance(result, Picture)], unreadable


def thumbnails_of(pictures: Sequence[Picture]) -> np.ndarray:
    return np.array([picture.thumbnail for picture in pictures], np.uint8).reshape(-1, SIDE, SIDE, 3)


def _split(
    pictures: Sequence[Picture],
    thumbnails: np.ndarray,
    alike: np.ndarray,
    named: Mapping[str, str],
    shares: Sequence[float],
) -> tuple[list[int], list[int]]:
    """The rows to train on and to score. `named` has the groups that the user gave, by path."""
    rows = list(range(len(pictures)))
    if not shares:
        return [r for r in rows if not pictures[r].given_as_val], [r for r in rows if pictures[r].given_as_val]
    labels = [picture.record.label for picture in pictures]
    digests = [picture.digest for picture in pictures]
    groups = None if named else group_duplicates(alike, thumbnails).tolist()
    for seed, share in enumerate(shares):
        # Small groups keep each class's share exact. Whole chains are held out only where those fail.
        kept, held = hold_out(rows, labels, groups, digests, share, seed) if groups else (rows, [])
        if not held or across_splits(digests, alike, kept, held):
            kept, held = hold_out(rows, labels, _chains(pictures, alike, named), digests, share, seed, may_exceed=True)
        rows = kept
    return rows, held


def _set_aside(pictures: Sequence[Picture], named: Mapping[str, str]) -> SetAside:
    """It looks at the training images alone, as the key of a fine-tuning covers no others."""
    digests = [picture.digest for picture in pictures]
    return set_aside(_chains(pictures, find_duplicates(digests, thumbnails_of(pictures)), named), digests)


def _chains(pictures: Sequence[Picture], alike: np.ndarray, named: Mapping[str, str]) -> list[int]:
    """For each image, the first of all those that near copies and named groups join it to."""
    firsts: dict[str, int] = {}
    names = {row: named[picture.record.path] for row, picture in enumerate(pictures) if picture.record.path in named}
    together = np.array([(firsts.setdefault(name, row), row) for row, name in names.items()], int).reshape(-1, 2)
    return link_duplicates(np.concatenate([alike, together]), len(pictures)).tolist()


def _attach_masks(
    files: Files, listing: Listing, entries: Sequence[ImageFile], records: Sequence[Record], threads: int
) -> tuple[list[Record], Problems]:
    folder = files.location.masks
    assert folder
    (matches,) = listing.match_masks(folder, entries)

    def attach(record: Record) -> Record | str:
        (mask,) = matches[record.path]
        try:
            data = read_bytes(folder / mask)
            decode_mask(data, record.height, record.width, record.orientation, files.mask_reading)
        except Unreadable as error:
            return f"{mask}: {error}"
        return record._replace(mask=mask, mask_checksum=checksum(data))

    matched = [record for record in records if len(matches[record.path]) == 1]
    results = dict(zip(matched, map_in_order(attach, matched, threads, "Checking masks"), strict=True))
    remedy = "Name one in the table" if listing.masks else f"Add one to {folder}, under the image's relative path"
    problems = {
        f"Images with no mask. {remedy}": [record.path for record in records if not matches[record.path]],
        "Images with more than one mask. Keep one": [
            f"{record.path}: {', '.join(matches[record.path])}" for record in records if len(matches[record.path]) > 1
        ],
        "Masks that cannot be used. Replace them": [why for why in results.values() if isinstance(why, str)],
    }
    return [found if isinstance(found := results.get(r), Record) else r for r in records], problems


def check_readable(unreadable: Mapping[str, str], may_skip: bool) -> Problems:
    if not may_skip:
        heading = "Unreadable images. Replace or remove them, or set skip_unreadable=true"
        return {heading: [f"{path}: {reason}" for path, reason in unreadable.items()]}
    if unreadable:
        log.warning("Skipped %d unreadable files, such as %s.", len(unreadable), min(unreadable))
    return {}


def _check_copies(duplicates: Sequence[tuple[str, str]], held_out: int) -> Problems:
    originals = {copy: original for original, copy in duplicates}
    if len(originals) <= MOST_COPIED * held_out:
        return {}
    heading = (
        f"{len(originals):,} of the {held_out:,} held-out images are copies or near copies of training images, so no "
        "score would mean anything. Hold out other images, or give only the training folder, and spcl splits it"
    )
    return {heading: [f"{copy} is {original}" for copy, original in sorted(originals.items())[:3]]}


def _check_counts(
    listing: Listing, train: Sequence[Record], val: Sequence[Record], least_images: Mapping[str, int]
) -> Problems:
    trained = {listing.classes[record.label] for record in train if record.label != UNLABELLED}
    scored = {entry.class_name for entry in listing.val if entry.class_name}
    too_few = [] if train else ["none is left to train on"]
    if listing.classes and not val:
        too_few.append(
            "none can be held out, which takes a class with two images that no group or chain of near copies joins"
        )
    return {
        "Classes found only among the validation images. Add training images, or remove them": sorted(scored - trained),
        f"Settings that need more than the {len(train)} pretraining images. Lower them, or add images": [
            f"{setting} needs {least}" for setting, least in least_images.items() if least > len(train)
        ],
        "Too few different images. Add more, or make a split of your own with train/ and val/": too_few,
    }


def finish_checks(files: Files, planned: Mapping[str, str | None], problems: Problems) -> None:
    """Require the `planned` fingerprints, under which the results are stored, and raise all `problems` together."""
    location, table = files.location, files.location.table
    if any(planned.values()):  # else they were downloaded or generated, and are kept in the store
        location = location if {"masks", "val_masks"} & set(planned) else location._replace(masks=None)
        inventory = files.dataset.take_inventory(location, with_val=bool({"val", "val_masks"} & set(planned)))
        for part, fingerprint in planned.items():
            folder = location.masks if part.endswith("masks") else location.images
            require_unchanged(folder, inventory.fingerprints.get(part), fingerprint)
    lines = []
    for heading, items in problems.items():
        if items:
            lines += [f"{heading}:", *(f"  {item}" for item in sorted(items)[:MOST_LISTED])]
        if len(items) > MOST_LISTED:
            lines.append(f"  and {len(items) - MOST_LISTED} more")
    if lines:
        given = location.images if table is None else table if is_csv(table) else "The Parquet data set"
        raise UserError("\n".join([f"{given} cannot be used as it is.", *lines]))


def _warn(index: Index, duplicates: Sequence[tuple[str, str]], unscored: Sequence[str]) -> None:
    if duplicates:
        log.warning(
            "%d held-out images have a copy or near copy among the training images, which inflates scores. "
            "One pair is %s and %s.",
            len(index.copied),
            *duplicates[0],
        )
    if unscored:
        log.warning("No held-out image is of %s, so no score covers them.", some(unscored))
    if unsure := [record.path for record in index.splits["train"] if record.mask and _turn_keeps_shape(record)]:
        log.warning(
            "%d images, such as %s, have an EXIF rotation that keeps their shape. Their masks are taken to "
            "match them as a viewer shows them.",
            len(unsure),
            unsure[0],
        )


def _turn_keeps_shape(record: Record) -> bool:
    return record.orientation != UPRIGHT and (record.orientation <= 4 or record.height == record.width)
