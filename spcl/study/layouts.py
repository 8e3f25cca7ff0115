"""Read splits, classes and masks from the names in a folder. No image is opened."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError, some
from spcl.study.folders import empty_folders, list_images
from spcl.study.split_folders import (
    TRAIN,
    TRAIN_NAMES,
    VAL_NAMES,
    find_splits,
    folders_alike,
    role_of,
    splits_within_classes,
)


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


def list_folder(root: Path, split_folders: Sequence[str] = ()) -> Listing:
    """Splits with class folders, class folders with or without splits in them, or loose images."""
    paths = list_images(root)
    if not paths:
        raise UserError(f"{root} holds no images. spcl reads JPEG, PNG, WebP, BMP, TIFF and GIF files.")
    prefix = _unwrap(paths, "", stop_at={*TRAIN_NAMES, *(name.lower() for name in split_folders)})
    notes = [f"Every image is under {prefix}, which is read as the data set's folder."] if prefix else []
    tops = _by_top_folder(paths, prefix)
    contents = {top: list(_by_top_folder(group, _classes_at(group, prefix, top))) for top, group in tops.items()}
    train_name, val_name = (None, None) if split_folders else splits_within_classes(contents)
    if train_name:
        train, val = (_within_classes(tops, prefix, name) for name in (train_name, val_name))
        notes.append(f"Each class's {train_name}/ is trained on, and its {val_name}/ held out.")
        notes += _note_unused(set().union(*contents.values()), train_name, val_name)
    else:
        train_name, val_name = find_splits(root / prefix, contents, split_folders)
        if train_name is None:
            train, val = _label(root, paths, prefix), []
            if not split_folders and len(folders_alike(contents)) == len(contents):
                notes.append("The folders hold sub-folders of the same names, and are read as classes, not splits.")
        else:
            train = _label(root, tops[train_name], _classes_at(tops[train_name], prefix, train_name))
            val = []
            if val_name and len({entry.class_name for entry in train}) > 1:
                val = _label(root, tops[val_name], _classes_at(tops[val_name], prefix, val_name))
            if val_name and (train_name.lower() not in TRAIN_NAMES or val_name.lower() not in VAL_NAMES):
                notes.append(f"{train_name}/ is trained on, and {val_name}/ held out.")
            notes += _note_unused(tops, train_name, val_name)
    notes += _check_empty_folders(root, prefix, train_name, val_name, bool(split_folders))

    classes = sorted({entry.class_name for entry in train if entry.class_name})
    if len(classes) < 2:
        notes.append("Without two or more class folders the training images count as unlabelled.")
        return Listing([entry._replace(class_name=None) for entry in train], [], [], notes)
    if val and val[0].class_name is None:
        raise UserError(
            f"{root / prefix / str(val_name)} has no class folders, so nothing can be scored on it. Sort it "
            f"into classes, or give images={root / prefix / str(train_name)} and spcl makes a split."
        )
    sizes = Counter(entry.class_name for entry in (val or train))
    if unscored := [name for name in classes if sizes[name] < (1 if val else 2)]:
        notes.append(f"No held-out image is of {some(unscored)}, so no score covers them.")
    return Listing(train, val, classes, notes)


def _unwrap(paths: Sequence[str], prefix: str, stop_at: Collection[str] = ()) -> str:
    """`prefix`, and any folders after it that hold every image, as unpacking an archive leaves them."""
    while len(tops := _by_top_folder(paths, prefix)) == 1 and (only := next(iter(tops))):
        if only.lower() in stop_at:
            break
        prefix += f"{only}/"
    return prefix


def _classes_at(paths: Sequence[str], prefix: str, top: str) -> str:
    """Where a split's class folders are: in it, or as in seg_train/seg_train/, in its only folder."""
    own = f"{prefix}{top}/" if top else prefix
    inner = _unwrap(paths, own)
    wrappers = inner.removeprefix(own).split("/")[:-1]
    is_wrapped = all(
        name.lower() in ("images", "data") or name == top or role_of(name) is not None for name in wrappers
    )
    return inner if is_wrapped and "" not in _by_top_folder(paths, inner) else own


def _within_classes(tops: Mapping[str, Sequence[str]], prefix: str, split: str | None) -> list[Entry]:
    places = {top: f"{_classes_at(group, prefix, top)}{split}/" for top, group in tops.items()}
    return [Entry(path, _composed(top), path) for top in tops for path in tops[top] if path.startswith(places[top])]


def _note_unused(names: Collection[str], train: str, val: str | None) -> list[str]:
    unused = [f"{name}/" if name else "loose images" for name in sorted(names) if name not in (train, val)]
    used = " and ".join(f"{name}/" for name in (train, val) if name)
    return [f"Using {used}, and leaving out {some(unused)}."] if unused else []


def _check_empty_folders(root: Path, prefix: str, train: str | None, val: str | None, chosen: bool) -> list[str]:
    """A disk that is not mounted leaves an empty folder, which must not pass for a smaller data set."""
    beside = [name for place in {"", prefix} for name in empty_folders(root, place)]
    if train is None and prefix:
        train = Path(prefix).name if role_of(Path(prefix).name) == TRAIN else None
    for name in beside if train and not chosen else ():
        role = role_of(Path(name).name)
        if role and (val is None or role < (role_of(val) or 0)):
            raise UserError(f"{root / name} holds no images. If it is on a disk, mount that; or else remove it.")
    empty = beside + [name for split in (train, val) if split for name in empty_folders(root, f"{prefix}{split}/")]
    if links := [name for name in empty if (root / name).is_symlink() and not (train and name in beside)]:
        raise UserError(f"{root / links[0]} links to a folder with no images. Mount its disk, or remove the link.")
    return [f"There are no images in {some([f'{name}/' for name in sorted(empty)])}."] if empty else []


def _by_top_folder(paths: Iterable[str], prefix: str) -> dict[str, list[str]]:
    """Group by the first folder after `prefix`. Images that have none go under ''."""
    groups = defaultdict(list)
    for path in paths:
        top, slash, _ = path[len(prefix) :].partition("/")
        groups[top if slash else ""].append(path)
    return dict(groups)


def _label(root: Path, paths: Sequence[str], prefix: str) -> list[Entry]:
    groups = _by_top_folder(paths, prefix)
    if "" in groups and len(groups) > 1:
        raise UserError(
            f"{root / prefix} has both class folders and images outside them: {some(groups[''])}. Move "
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
