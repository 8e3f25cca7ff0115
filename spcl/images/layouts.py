"""Read splits, classes and masks from the names in a folder. No image is opened."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError, some
from spcl.images.listing import Folder, list_images, refuse_broken_links
from spcl.images.mounts import check_mounts
from spcl.images.split_folders import (
    TRAIN_NAMES,
    VAL_NAMES,
    Splits,
    UnclearSplits,
    find_splits,
    folders_alike,
    role_of,
    splits_within_classes,
)

IMAGE_FOLDERS = ("image", "images", "img", "imgs", "jpegimages", "photos")
MASK_FOLDERS = ("mask", "masks", "annotations", "labels", "gt", "ground_truth", "segmentations", "segmentationclass")


class ImageFile(NamedTuple):
    """One image: a whole file, or `length` bytes of a larger one."""

    path: str  # its name in manifests and reports
    class_name: str | None
    file: str  # relative to the data set's folder
    offset: int = 0
    length: int = -1


@dataclass(frozen=True)
class Listing:
    train: list[ImageFile]
    val: list[ImageFile]
    classes: list[str]  # empty without labels
    notes: list[str] = field(default_factory=list)  # how an unusual layout was read
    # A table may give these, by each image's path:
    masks: dict[str, str] = field(default_factory=dict)  # relative to the data set's folder
    groups: dict[str, str] = field(default_factory=dict)  # that no split may cut
    reading: list[str] = field(default_factory=list)  # the columns found by their headings, and any renamed classes

    def match_masks(self, folder: Path, *parts: Sequence[ImageFile]) -> list[dict[str, list[str]]]:
        """For each part, the files in `folder` that could be each image's mask."""
        if self.masks:
            return [{i.path: [self.masks[i.path]] if i.path in self.masks else [] for i in part} for part in parts]
        by_stem = defaultdict(list)
        for mask in list_images(folder):
            by_stem[_stem(mask)].append(mask)
        return [_match_by_name([image.path for image in part], by_stem) for part in parts]


def list_folder(root: Path, split_folders: Sequence[str] = ()) -> Listing:
    """List a folder of splits with class folders, of class folders with or without splits, or of loose images."""
    broken_links: list[str] = []
    paths = list_images(root, broken_links)
    if not paths:
        refuse_broken_links(root, broken_links)
        raise UserError(f"{root} holds no images. spcl reads JPEG, PNG, WebP, BMP, TIFF and GIF files.")
    top = find_top(root, paths, split_folders)
    notes = [f"Every image is under {top.prefix}, which is read as the data set's folder."] if top.prefix else []
    inner = {name: _find_class_folders(name, folder) for name, folder in top.folders.items()}
    contents = {name: list(folder.folders) for name, folder in inner.items()}
    train_name = val_name = None
    if not split_folders:
        _refuse_masks_as_a_class(top)
    if not split_folders and (within := splits_within_classes(top.path, contents)):
        train, val = _split_within_classes(top.path, inner, within, notes)
    else:
        train_name, val_name = find_splits(top.path, contents, split_folders)
        train = _label(inner[train_name] if train_name else top)
        val = _label(inner[val_name]) if val_name and len({image.class_name for image in train}) > 1 else []
        if train_name:
            notes += _note_splits(inner, train_name, val_name)
        elif not split_folders and len(folders_alike(contents)) == len(contents):
            notes.append("The folders hold sub-folders of the same names, and are read as classes, not splits.")
    notes += check_mounts(top, (train_name, val_name), broken_links, bool(split_folders))

    if val and val[0].class_name is None:
        raise UnclearSplits(
            f"{top.path / str(val_name)} has no class folders, so nothing can be scored on it.",
            f"Sort it into classes, or give images={top.path / str(train_name)} and spcl makes a split.",
        )
    return find_classes(train, val, notes)


def find_top(root: Path, paths: list[str], split_folders: Sequence[str]) -> Folder:
    """The folder that holds the splits or the classes."""
    return Folder(root, "", paths).unwrapped(stop_at={*TRAIN_NAMES, *(name.lower() for name in split_folders)})


def find_classes(train: list[ImageFile], val: list[ImageFile], notes: list[str]) -> Listing:
    """The listing of these images, whose classes are the training images' labels."""
    classes = sorted({image.class_name for image in train if image.class_name})
    if len(classes) < 2:
        notes = [*notes, "Without two or more classes the training images count as unlabelled."]
        return Listing([image._replace(class_name=None) for image in train], [], [], notes)
    return Listing(train, val, classes, notes)


def _find_class_folders(name: str, split: Folder) -> Folder:
    """Where a split's class folders are: in its folder, or in its only sub-folder, as in seg_train/seg_train/."""
    inner = split.unwrapped()
    wrappers = inner.prefix.removeprefix(split.prefix).split("/")[:-1]
    is_wrapped = all(
        each.lower() in ("images", "data") or each == name or role_of(each) is not None for each in wrappers
    )
    return inner if is_wrapped and "" not in inner.folders else split


def _refuse_masks_as_a_class(top: Folder) -> None:
    photographs = [name for name in top.folders if name.lower() in IMAGE_FOLDERS]
    masks = [name for name in top.folders if name.lower() in MASK_FOLDERS]
    if photographs and masks:
        raise UserError(
            f"{top.path} has {photographs[0]}/ beside {masks[0]}/, which are hardly classes. Give "
            f"images={top.path / photographs[0]}, and masks={top.path / masks[0]} if those are its masks."
        )


def _split_within_classes(
    folder: Path, classes: Mapping[str, Folder], splits: Mapping[str, Splits], notes: list[str]
) -> tuple[list[ImageFile], list[ImageFile]]:
    """The training and the held-out images. What was decided is added to `notes`."""
    train: list[ImageFile] = []
    val: list[ImageFile] = []
    unused, inner = [], {}
    for top, each in classes.items():
        for images, name in zip((train, val), splits[top], strict=True):
            if name:
                images += [ImageFile(path, nfc(top), path) for path in each.folders[name].images]
        unused += [f"{top}/{name}" for name in each.folders if name not in splits[top]]
        inner[top] = list(each.folders[str(splits[top][0])].folders)
    if alike := folders_alike(inner):
        raise UnclearSplits(
            f"In {folder}, {some([f'{top}/' for top in alike])} each hold splits of the same classes, so they look "
            "like data sets.",
            f"Give one, as in images={folder / alike[0]}, or set split_folders=none for classes.",
        )
    names = next(each for each in splits.values() if all(each))
    notes.append("Each class's {}/ is trained on, and its {}/ held out.".format(*names))
    if unused:
        notes.append(f"Leaving out {some(unused)}.")
    return train, val


def _note_splits(splits: Mapping[str, Folder], train: str, val: str | None) -> list[str]:
    notes = [f"The classes are in {splits[train].prefix}."] if not splits[train].prefix.endswith(f"{train}/") else []
    if val and (train.lower() not in TRAIN_NAMES or val.lower() not in VAL_NAMES):
        notes.append(f"{train}/ is trained on, and {val}/ held out.")
    if unused := [f"{name}/" if name else "loose images" for name in sorted(splits) if name not in (train, val)]:
        used = " and ".join(f"{name}/" for name in (train, val) if name)
        notes.append(f"Using {used}, and leaving out {some(unused)}.")
    return notes


def _label(split: Folder) -> list[ImageFile]:
    classes = split.folders
    if "" in classes and len(classes) > 1:
        raise UserError(
            f"{split.path} has both class folders and images outside them: {some(classes[''].images)}. Move "
            "those into a class or away; or, for unlabelled images, put them all in one folder."
        )
    return [ImageFile(path, nfc(name) or None, path) for name, folder in classes.items() for path in folder.images]


def _match_by_name(images: Sequence[str], by_stem: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """`a.jpg` takes `a.png` or `a.jpg.png`."""
    images_with_stem = Counter(map(_stem, images))
    matches = {}
    for image in images:
        same_stem = by_stem.get(_stem(image), [])
        if images_with_stem[_stem(image)] > 1:  # a.jpg and a.png are two pictures, and cannot share a mask
            same_stem = [mask for mask in same_stem if nfc(mask) == nfc(image)]
        matches[image] = same_stem + by_stem.get(nfc(image), [])
    return matches


def _stem(path: str) -> str:
    return nfc(path.rpartition(".")[0])


def nfc(name: str) -> str:
    """macOS and Linux spell an accented letter with different code points."""
    return unicodedata.normalize("NFC", name)
