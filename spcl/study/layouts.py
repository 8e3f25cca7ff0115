"""Read splits, classes and masks from the names in a folder. No image is opened."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError
from spcl.study.folders import list_images

TRAIN_NAMES = ("train", "training")
VAL_NAMES = ("val", "valid", "validation", "test", "testing")  # in order of preference


class Entry(NamedTuple):
    """One image: a whole file, or `length` bytes of a larger one."""

    path: str  # its name in manifests and reports
    class_name: str | None
    file: str  # relative to the data set's folder
    offset: int = 0
    length: int = -1


@dataclass(frozen=True)
class Listing:
    train: list[Entry]
    val: list[Entry]
    classes: list[str]  # empty without labels
    notes: list[str] = field(default_factory=list)  # how an unusual layout was read


def list_folder(root: Path) -> Listing:
    """`train/` and `val/` with class folders, class folders alone, or loose images."""
    paths = list_images(root)
    if not paths:
        raise UserError(f"{root} holds no images. spcl reads JPEG, PNG, WebP, BMP, TIFF and GIF files.")
    prefix, notes = "", []
    tops = _by_top_folder(paths, prefix)
    while len(tops) == 1 and (only := next(iter(tops))) and only.lower() not in TRAIN_NAMES:
        prefix += f"{only}/"  # as unpacking an archive leaves it
        tops = _by_top_folder(paths, prefix)
    if prefix:
        notes.append(f"Every image is under {prefix}, which is read as the data set's folder.")

    train_name, val_name = _split_folders(root / prefix, tops, prefix)
    if train_name is None:
        train = _label(root, paths, prefix)
    else:
        train = _label(root, tops[train_name], f"{prefix}{train_name}/")
        if unused := [f"{top}/" if top else "loose images" for top in tops if top not in (train_name, val_name)]:
            used = " and ".join(f"{name}/" for name in (train_name, val_name) if name)
            notes.append(f"Using {used}, and leaving out {_some(unused)}.")

    classes = sorted({entry.class_name for entry in train if entry.class_name})
    if len(classes) < 2:
        notes.append("Without two or more class folders the training images count as unlabelled.")
        return Listing([entry._replace(class_name=None) for entry in train], [], [], notes)
    val = _label(root, tops[val_name], f"{prefix}{val_name}/") if val_name else []
    if val and val[0].class_name is None:
        raise UserError(
            f"{root / prefix / str(val_name)} has no class folders, so nothing can be scored on it. Sort it "
            f"into classes, or give images={root / prefix / str(train_name)} and spcl makes a split."
        )
    return Listing(train, val, classes, notes)


def _by_top_folder(paths: Iterable[str], prefix: str) -> dict[str, list[str]]:
    """Group by the first folder after `prefix`. Images that have none go under ''."""
    groups = defaultdict(list)
    for path in paths:
        top, slash, _ = path[len(prefix) :].partition("/")
        groups[top if slash else ""].append(path)
    return dict(groups)


def _split_folders(folder: Path, tops: dict[str, list[str]], prefix: str) -> tuple[str | None, str | None]:
    trains = [top for top in tops if top.lower() in TRAIN_NAMES]
    vals = [top for name in VAL_NAMES for top in tops if top.lower() == name]
    if len(trains) > 1:
        raise UserError(f"{folder} has both {trains[0]}/ and {trains[1]}/. Keep one, or rename the other.")
    if vals and not trains:
        raise UserError(
            f"{folder} has {vals[0]}/ but no train/. Put the training classes under train/, or rename "
            f"{vals[0]}/ if it is a class."
        )
    if not trains:
        return None, None
    if vals or set(tops) <= {trains[0], ""}:
        return trains[0], vals[0] if vals else None
    if "" in _by_top_folder(tops[trains[0]], f"{prefix}{trains[0]}/"):
        return None, None  # the kind that runs on rails
    others = _some([f"{top}/" for top in tops if top and top != trains[0]])
    raise UserError(
        f"{folder} has {trains[0]}/ beside {others}, so it could be a split or a class. Name the held-out "
        f"folder val/, or rename {trains[0]}/ if it is a class."
    )


def _label(root: Path, paths: Sequence[str], prefix: str) -> list[Entry]:
    groups = _by_top_folder(paths, prefix)
    if "" in groups and len(groups) > 1:
        raise UserError(
            f"{root / prefix} has both class folders and images outside them: {_some(groups[''])}. Move "
            "those into a class or away; or, for unlabelled images, put them all in one folder."
        )
    return [Entry(path, _composed(top) or None, path) for top, group in groups.items() for path in group]


def match_masks(images: Sequence[str], masks: Sequence[str]) -> dict[str, list[str]]:
    """The masks that could belong to each image. `a.jpg` takes `a.png` or `a.jpg.png`."""
    by_stem = defaultdict(list)
    for mask in masks:
        by_stem[_stem(mask)].append(mask)
    images_with_stem = Counter(map(_stem, images))
    matches = {}
    for image in images:
        same_stem = by_stem.get(_stem(image), [])
        if images_with_stem[_stem(image)] > 1:  # a.jpg and a.png are two pictures, and cannot share a mask
            same_stem = [mask for mask in same_stem if _composed(mask) == _composed(image)]
        matches[image] = same_stem + by_stem.get(_composed(image), [])
    return matches


def _stem(path: str) -> str:
    return _composed(path.rpartition(".")[0])


def _composed(name: str) -> str:
    """macOS and Linux spell an accented letter with different code points."""
    return unicodedata.normalize("NFC", name)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
