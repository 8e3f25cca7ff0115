"""ImageNet-100: 100 classes from the user's own copy of ImageNet. `images.imagenet` reads its layouts."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Location, Source
from spcl.datasets.inventory import Inventory
from spcl.digests import digest, digest_files
from spcl.errors import UserError
from spcl.images.imagenet import find_layout, list_classes, list_flat, list_imagenet
from spcl.images.layouts import Listing
from spcl.paths import RESOURCES, require_folder

HELD_OUT = 0.3  # the paper's 7:3 split
CMC_CLASSES = RESOURCES / "imagenet100_cmc.txt"
TRAIN_PER_CLASS = 1267  # about the mean, for plans made without counting
VAL_PER_CLASS = 50
LARGE_TAR_BYTES = 10**9  # walking the headers of more would keep a plan waiting
TRAIN_TAR_LEAST_BYTES = 140 * 10**9


class ImageNet100(Dataset):
    location_keys = ("imagenet", "imagenet_classes", "imagenet_split")
    layout = "imagenet"
    version = 1

    def describe(self, settings: Settings, remember: bool) -> Source:
        classes, root = read_class_list(settings.imagenet_classes or CMC_CLASSES), settings.imagenet
        inventory = Inventory(TRAIN_PER_CLASS * len(classes), VAL_PER_CLASS * len(classes), complete=True)
        if root:
            require_folder(root, "imagenet")
            inventory = self.take_inventory(Location(root, classes=classes), with_val=True)
        place = {"folder": str(root) if root else None, "available": root is not None}
        source = self.source_of(inventory, settings, classes=classes, imagenet_classes=classes, **place)
        as_published = settings.imagenet_split == "paper" and classes == read_class_list(CMC_CLASSES)
        return replace(source, official=source.official and as_published)

    def list_images(self, location: Location) -> Listing:
        return list_imagenet(location.images, location.classes)

    def plan_split(self, labelled: bool, has_val: bool, settings: Settings) -> dict[str, Any]:
        split = super().plan_split(labelled, has_val, settings)
        if settings.imagenet_split == "paper":
            return {"pooled": True, "hold_out": [HELD_OUT, *split["hold_out"]]}
        return split

    def describe_split(self, source: Mapping[str, Any], recipe: Mapping[str, Any]) -> str:
        classes = "the user's class list" if recipe["imagenet_classes"] else "CMC's class list"
        split = "our own 7:3 split" if recipe["imagenet_split"] == "paper" else "ImageNet's split"
        return f"{classes}; {split}"

    def take_inventory(
        self, location: Location, with_val: bool, cache: Path | None = None, remember: bool = False
    ) -> Inventory:
        """Images are fingerprinted by name and size: reading 15 GB for every plan would take minutes."""
        root, classes = location.images, list(location.classes)
        layout = find_layout(root, classes)

        def fingerprint(files: Sequence[str], labels: Sequence[str] = ()) -> str:
            sizes = {file: _size(f"{root}/{file}") for file in files}
            return digest([classes, sizes, digest_files(root, labels)])

        if _is_large_tar(root / layout.train):
            train_files, train = [layout.train], TRAIN_PER_CLASS * len(classes)
            whole = (root / layout.train).stat().st_size >= TRAIN_TAR_LEAST_BYTES
        else:
            entries = list_classes(root, layout.train, "train", classes)
            train_files, train = [entry.file for entry in entries], len(entries)
            whole = train >= 0.995 * TRAIN_PER_CLASS * len(classes)

        if _is_large_tar(root / layout.val):
            val_files, val = [layout.val], VAL_PER_CLASS * len(classes)
        elif layout.val_labels:
            val_files = [entry.file for entry in list_flat(root, layout.val)]
            val = min(len(val_files), VAL_PER_CLASS * len(classes))  # which are ours is settled on indexing
        else:
            val_files = [entry.file for entry in list_classes(root, layout.val, "val", classes)]
            val = len(val_files)

        fingerprints = {"train": fingerprint(train_files), "val": fingerprint(val_files, layout.val_labels)}
        return Inventory(train, val, 0, fingerprints, whole and val == VAL_PER_CLASS * len(classes))


def read_class_list(path: Path) -> list[str]:
    """WordNet ids in sorted order, which is the order of the labels."""
    if not path.is_file():
        raise UserError(f"imagenet_classes={path} is not a file. Give one with a WordNet id on each line.")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    ids = [line.split()[0] for line in lines if line.strip()]
    if wrong := [word for word in ids if not re.fullmatch(r"n\d{8}", word)]:
        raise UserError(f"{path} has {wrong[0]!r} where a WordNet id such as n01440764 should be.")
    if len(set(ids)) < 2:
        raise UserError(f"{path} must list at least two classes.")
    return sorted(set(ids))


def _is_large_tar(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > LARGE_TAR_BYTES


def _size(file: str) -> int | None:
    try:
        return os.stat(file).st_size  # noqa: PTH116 - building a Path a file doubles the time to plan
    except OSError:
        return None  # indexing reports it
