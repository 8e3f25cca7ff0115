"""Decide how a folder's pixels and masks are read. This is done when planning, since it is part of the packs' keys.

Only an unusual reading joins a key, so ordinary data keeps its keys.
"""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.inventory import Inventory
from spcl.digests import digest
from spcl.errors import UserError
from spcl.files import read_json, write_json

VERSION = 1  # raise it when a code change alters a decision


@dataclass
class Readings:
    """By part: "train", "val", "masks" and "val_masks"."""

    chosen: dict[str, dict[str, Any]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # of masks, which matter only to a job that needs them
    notes: list[str] = field(default_factory=list)
    pixel_range: list[float] = field(default_factory=list)  # even if it is the plain one


def choose_readings(
    inventory: Inventory, images: Path, masks: Path | None, settings: Settings, remember: bool
) -> Readings:
    """A decision is looked up by the files' fingerprints, so they are decoded for it only once."""

    def decided(parts: list[str], setting: str, decide: Callable[[], Readings]) -> Readings:
        known_by = [VERSION, {part: inventory.fingerprints.get(part) for part in parts}, settings.pick(setting)]
        file = settings.store / "digests" / f"{digest(known_by)}.json"
        if file.exists():
            return Readings(**read_json(file))
        readings = decide()
        if remember:
            write_json(file, asdict(readings))
        return readings

    found = [decided(["train", "val"], "pixel_range", partial(_read_pixels, inventory, images, settings))]
    for part in ("masks", "val_masks"):
        if masks and inventory.files[part]:
            files = [masks / name for name in inventory.files[part]]
            found.append(decided([part], "mask_object", partial(_read_masks, part, files, settings)))
    return Readings(
        {part: reading for each in found for part, reading in each.chosen.items() if reading},
        {part: fault for each in found for part, fault in each.faults.items()},
        [note for each in found for note in each.notes],
        found[0].pixel_range,
    )


def _read_pixels(inventory: Inventory, folder: Path, settings: Settings) -> Readings:
    from spcl.images.ranges import choose_range, scan_images  # planning a built-in data set needs no NumPy

    files = {part: [os.path.join(folder, name) for name in inventory.files[part]] for part in ("train", "val")}  # noqa: PTH118
    scans = {part: scan_images(each) for part, each in files.items()}
    choice = choose_range([deep for deep, _ in scans.values()], settings.pixel_range)
    chosen: dict[str, dict[str, Any]] = {part: {} for part in scans}
    for part, (deep, refused) in scans.items():
        if choice.unusual and deep:
            chosen[part]["pixel_range"] = list(choice.unusual)
        if refused:  # skip_unreadable leaves them out
            chosen[part]["refused"] = refused
    return Readings(chosen, notes=choice.notes, pixel_range=list(choice.pixel_range or ()))


def _read_masks(part: str, files: list[Path], settings: Settings) -> Readings:
    from spcl.images.mask_forms import choose_reading

    try:
        reading, notes = choose_reading(files, settings.mask_object)
    except UserError as error:
        return Readings(faults={part: str(error)})
    held_out = [note.replace("the masks", "the held-out images' masks") for note in notes]
    return Readings({part: reading}, notes=held_out if part == "val_masks" else notes)
