"""Check a data set, and record the order and split of its images."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spcl.errors import some
from spcl.files import write_json
from spcl.images.decode import UPRIGHT
from spcl.images.layouts import Listing
from spcl.packs.checks import Checks, Picture, Problems, thumbnails_of
from spcl.packs.duplicates import across_splits, find_duplicates, group_duplicates, link_duplicates
from spcl.packs.originals import FORMAT, THUMBNAILS, Index, Originals, Record
from spcl.packs.packed import UNLABELLED
from spcl.packs.splits import SET_ASIDE, SetAside, hold_out, set_aside
from spcl.store.tasks import Task

MOST_COPIED = 0.9  # of the held-out images; beyond it the split is a mistake, and not a leak
log = logging.getLogger(__name__)


def run(task: Task) -> dict[str, Any]:
    settings, out = task.settings, task.out
    ranges = [reading.get("pixel_range") for reading in settings.get("readings", {}).values()]
    originals = Originals.of(task, next(filter(None, ranges), None))
    listing = originals.list_images()
    if "val" not in settings["fingerprints"]:
        listing = replace(listing, val=[])
    checks = Checks(originals, listing, task.options["threads"])
    # Sorted by pixels, so that neither order nor split depends on how files are named or encoded.
    pictures = sorted(checks.inspect_images(), key=lambda each: (each.digest, each.record.label, each.record.path))
    digests, thumbnails = [picture.digest for picture in pictures], thumbnails_of(pictures)
    alike = find_duplicates(digests, thumbnails) if listing.classes else np.empty((0, 2), int)
    train_rows, val_rows = _split(pictures, alike, listing.groups, settings["hold_out"])
    train, val = ([pictures[row].record for row in rows] for rows in (train_rows, val_rows))

    pairs = across_splits(digests, alike, train_rows, val_rows)
    duplicates = sorted((pictures[left].record.path, pictures[right].record.path) for left, right in pairs)

    checks.problems |= _check_copies(duplicates, len(val))
    checks.check_readable(settings["skip_unreadable"])
    if "masks" in settings["fingerprints"]:
        train = checks.attach_masks(listing.train, train)
    checks.problems |= _check_counts(listing, train, val, settings["least_images"])
    checks.finish(settings["fingerprints"])

    copied = sorted({held_out for _, held_out in duplicates})
    index = Index(originals.pixel_range, listing.classes, copied, train, val)
    write_json(out / "index.json", {"format": FORMAT, **index._asdict()})
    np.save(out / THUMBNAILS["val"], thumbnails[val_rows])
    if settings.get("train_thumbnails"):
        np.save(out / THUMBNAILS["train"], thumbnails[train_rows])
    if settings.get("sets_aside"):
        write_json(out / SET_ASIDE, _set_aside([pictures[row] for row in train_rows], listing.groups)._asdict())
    scored = {record.label for record in val}
    unscored = [name for label, name in enumerate(listing.classes) if label not in scored]
    _warn(index, duplicates, unscored)
    summary = {"classes": listing.classes, "train": len(train), "val": len(val), "split": _describe(settings, index)}
    skipped = sorted(checks.unreadable)
    return summary | {"skipped": skipped, "unscored": unscored, "duplicates": list(map(list, duplicates))}


def _split(
    pictures: Sequence[Picture], alike: np.ndarray, named: Mapping[str, str], shares: Sequence[float]
) -> tuple[list[int], list[int]]:
    """The rows to train on and to score. `named` has the groups that the user gave, by path."""
    rows = list(range(len(pictures)))
    if not shares:
        return [r for r in rows if not pictures[r].given_as_val], [r for r in rows if pictures[r].given_as_val]
    labels = [picture.record.label for picture in pictures]
    digests = [picture.digest for picture in pictures]
    groups = None if named else group_duplicates(alike, thumbnails_of(pictures)).tolist()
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
    listed = {entry.class_name for entry in listing.train if entry.class_name}
    too_few = [] if train else ["none is left to train on"]
    if listing.classes and not val:
        too_few.append(
            "none can be held out, which takes a class with two images that no group or chain of near copies joins"
        )
    return {
        "Classes found only among the validation images. Add training images, or remove them": sorted(scored - listed),
        "Classes with no readable image to train on. Add some, or remove them": sorted(listed - trained),
        f"Settings that need more than the {len(train)} pretraining images. Lower them, or add images": [
            f"{setting} needs {least}" for setting, least in least_images.items() if least > len(train)
        ],
        "Too few different images. Add more, or make a split of your own with train/ and val/": too_few,
    }


def _describe(settings: Mapping[str, Any], index: Index) -> str:
    if not index.classes:
        return "none: the images have no labels"
    if not settings["hold_out"]:
        return "the data set's own"
    start = "both splits pooled" if settings["pooled"] else "from the training images"
    shares = ", then ".join(f"{100 * fraction:.3g}%" for fraction in settings["hold_out"])
    described = f"{start}: {shares} of each class held out by a fixed seed"
    share = len(index.val) / sum(record.label != UNLABELLED for record in index.train + index.val)
    if not 2 / 3 <= share / settings["hold_out"][-1] <= 3 / 2:
        described += (
            f", which came to {share:.1%}, as near copies and groups stay together and each class keeps an image"
        )
        log.warning("The split is %s.", described)
    return described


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
    if unsure := [record.path for record in index.train if record.mask and _turn_keeps_shape(record)]:
        log.warning(
            "%d images, such as %s, have an EXIF rotation that keeps their shape. Their masks are taken to "
            "match them as a viewer shows them.",
            len(unsure),
            unsure[0],
        )


def _turn_keeps_shape(record: Record) -> bool:
    return record.orientation != UPRIGHT and (record.orientation <= 4 or record.height == record.width)
