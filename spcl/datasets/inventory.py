"""Count and fingerprint a data set's files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spcl.digests import digest, digest_files
from spcl.errors import some
from spcl.images.layouts import ImageFile, Listing

RARE_SHARE = 1 / 5  # of the largest class's images


@dataclass(frozen=True)
class Inventory:
    """A data set as it is on disk, before spcl splits it."""

    train: int  # labelled images
    val: int
    unlabelled: int = 0
    fingerprints: dict[str, str] = field(default_factory=dict)  # of "train", "val", "masks" and "val_masks"
    complete: bool = False  # it is a whole public data set
    notes: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)  # behind each fingerprint of a folder


def inventory_of(
    listing: Listing, root: Path, masks: Path | None, with_val: bool, cache: Path | None, remember: bool
) -> Inventory:
    """Fingerprints cover each file's name, class, group and content."""
    val = listing.val if with_val else []
    files = {"train": [image.file for image in listing.train], "val": [image.file for image in val]}

    def fingerprint(images: Sequence[ImageFile]) -> str:
        digests = digest_files(root, dict.fromkeys(image.file for image in images), cache, remember)
        rows = [(image.path, image.class_name, digests[image.file]) for image in images]
        return digest([listing.classes, rows, *([listing.groups] if listing.groups else [])])

    fingerprints = {"train": fingerprint(listing.train)}
    if val:
        fingerprints["val"] = fingerprint(val)
    if masks:
        for part, matches in zip(("masks", "val_masks"), listing.match_masks(masks, listing.train, val), strict=True):
            files[part] = [mask for found in matches.values() for mask in found]
            fingerprints[part] = digest([matches, digest_files(masks, files[part], cache, remember)])
    return count_images(listing, fingerprints, files)


def count_images(listing: Listing, fingerprints: dict[str, str], files: dict[str, list[str]]) -> Inventory:
    counts = Counter(image.class_name for image in listing.train if image.class_name is not None)
    labelled, notes = counts.total(), listing.notes
    sizes = Counter(image.class_name for image in listing.val) or counts
    if unscored := [name for name in listing.classes if sizes[name] < (1 if listing.val else 2)]:
        notes = [*notes, f"No held-out image is of {some(unscored)}, so no score covers them."]
    most = max(counts.values(), default=0)
    if rare := [name for name in listing.classes if 0 < counts[name] < RARE_SHARE * most]:
        fewest = f"as few as {min(counts.values()):,}, where the largest has {most:,}"
        advice = "A score over all images can hide that they are missed, so read the accuracy of each class."
        notes = [*notes, f"Some classes have few images ({fewest}): {some(rare)}. {advice}"]
    unlabelled = len(listing.train) - labelled
    return Inventory(labelled, len(listing.val), unlabelled, fingerprints, False, notes, listing.classes, files)
