"""Read splits, classes and masks from the names in a folder. No image is opened."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError, some
from spcl.images.listing import list_images, refuse_broken_links
from spcl.images.mounts import check_mounts
from spcl.images.split_folders import (
    TRAIN_NAMES,
    VAL_NAMES,
    Splits,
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
    prefix = _unwrap(paths, "", stop_at={*TRAIN_NAMES, *(name.lower() for name in split_folders)})
    notes = [f"Every image is under {prefix}, which is read as the data set's folder."] if prefix else []
    tops = _by_top_folder(paths, prefix)
    places = {top: _classes_at(group, prefix, top) for top, group in tops.items()}
    contents = {top: list(_by_top_folder(group, places[top])) for top, group in tops.items()}
    train_name = val_name = None
    within: dict[str, Splits] = {}
    if not split_folders:
        _refuse_masks_as_a_class(root / prefix, tops)
        within = splits_within_classes(root / prefix, contents)
    if within:
        train, val = _split_within_classes(root / prefix, tops, places, within, notes)
    else:
        train_name, val_name = find_splits(root / prefix, contents, split_folders)
        train = _label(root, tops[train_name], places[train_name]) if train_name else _label(root, paths, prefix)
        val = []
        if val_name and len({image.class_name for image in train}) > 1:
            val = _label(root, tops[val_name], places[val_name])
        if train_name:
            notes += _note_splits(tops, places, train_name, val_name)
        elif not split_folders and len(folders_alike(contents)) == len(contents):
            notes.append("The folders hold sub-folders of the same names, and are read as classes, not splits.")
    notes += check_mounts(root, prefix, tops, (train_name, val_name), broken_links, bool(split_folders))

    if val and val[0].class_name is None:
        raise UserError(
            f"{root / prefix / str(val_name)} has no class folders, so nothing can be scored on it. Sort it "
            f"into classes, or give images={root / prefix / str(train_name)} and spcl makes a split."
        )
    return find_classes(train, val, notes)


def find_classes(train: list[ImageFile], val: list[ImageFile], notes: list[str]) -> Listing:
    """The listing of these images, whose classes are the training images' labels."""
    classes = sorted({image.class_name for image in train if image.class_name})
    if len(classes) < 2:
        notes = [*notes, "Without two or more classes the training images count as unlabelled."]
        return Listing([image._replace(class_name=None) for image in train], [], [], notes)
    sizes = Counter(image.class_name for image in (val or train))
    if unscored := [name for name in classes if sizes[name] < (1 if val else 2)]:
        notes = [*notes, f"No held-out image is of {some(unscored)}, so no score covers them."]
    return Listing(train, val, classes, notes)


def _unwrap(paths: Sequence[str], prefix: str, stop_at: Collection[str] = ()) -> str:
    """Extend `prefix` by any folders that hold every image, such as unpacking an archive leaves."""
    while len(tops := _by_top_folder(paths, prefix)) == 1 and (only := next(iter(tops))):
        if only.lower() in stop_at:
            break
        prefix += f"{only}/"
    return prefix


def _classes_at(paths: Sequence[str], prefix: str, top: str) -> str:
    """The path of a split's class folders: the split's folder, or its only sub-folder, as in seg_train/seg_train/."""
    own = f"{prefix}{top}/" if top else prefix
    inner = _unwrap(paths, own)
    wrappers = inner.removeprefix(own).split("/")[:-1]
    is_wrapped = all(
        name.lower() in ("images", "data") or name == top or role_of(name) is not None for name in wrappers
    )
    return inner if is_wrapped and "" not in _by_top_folder(paths, inner) else own


def _refuse_masks_as_a_class(folder: Path, tops: Collection[str]) -> None:
    photographs, masks = ([top for top in tops if top.lower() in names] for names in (IMAGE_FOLDERS, MASK_FOLDERS))
    if photographs and masks:
        raise UserError(
            f"{folder} has {photographs[0]}/ beside {masks[0]}/, which are hardly classes. Give "
            f"images={folder / photographs[0]}, and masks={folder / masks[0]} if those are its masks."
        )


def _split_within_classes(
    folder: Path,
    tops: Mapping[str, list[str]],
    places: Mapping[str, str],
    splits: Mapping[str, Splits],
    notes: list[str],
) -> tuple[list[ImageFile], list[ImageFile]]:
    """The training and the held-out images. What was decided is added to `notes`."""
    train: list[ImageFile] = []
    val: list[ImageFile] = []
    unused, inner = [], {}
    for top, paths in tops.items():
        groups = _by_top_folder(paths, places[top])
        for images, name in zip((train, val), splits[top], strict=True):
            images += [ImageFile(path, nfc(top), path) for path in groups.get(name or "/", [])]
        unused += [f"{top}/{name}" for name in groups if name not in splits[top]]
        inner[top] = list(_by_top_folder(groups[str(splits[top][0])], f"{places[top]}{splits[top][0]}/"))
    if alike := folders_alike(inner):
        raise UserError(
            f"In {folder}, {some([f'{top}/' for top in alike])} each hold splits of the same classes, so they look "
            f"like data sets. Give one, as in images={folder / alike[0]}, or set split_folders=none for classes."
        )
    names = next(each for each in splits.values() if all(each))
    notes.append("Each class's {}/ is trained on, and its {}/ held out.".format(*names))
    if unused:
        notes.append(f"Leaving out {some(unused)}.")
    return train, val


def _note_splits(tops: Collection[str], places: Mapping[str, str], train: str, val: str | None) -> list[str]:
    notes = [f"The classes are in {places[train]}."] if not places[train].endswith(f"{train}/") else []
    if val and (train.lower() not in TRAIN_NAMES or val.lower() not in VAL_NAMES):
        notes.append(f"{train}/ is trained on, and {val}/ held out.")
    if unused := [f"{name}/" if name else "loose images" for name in sorted(tops) if name not in (train, val)]:
        used = " and ".join(f"{name}/" for name in (train, val) if name)
        notes.append(f"Using {used}, and leaving out {some(unused)}.")
    return notes


def _by_top_folder(paths: Iterable[str], prefix: str) -> dict[str, list[str]]:
    """Group by the first folder after `prefix`. Images that have none go under ''."""
    groups = defaultdict(list)
    for path in paths:
        top, slash, _ = path[len(prefix) :].partition("/")
        groups[top if slash else ""].append(path)
    return dict(groups)


def _label(root: Path, paths: Sequence[str], prefix: str) -> list[ImageFile]:
    groups = _by_top_folder(paths, prefix)
    if "" in groups and len(groups) > 1:
        raise UserError(
            f"{root / prefix} has both class folders and images outside them: {some(groups[''])}. Move "
            "those into a class or away; or, for unlabelled images, put them all in one folder."
        )
    return [ImageFile(path, nfc(top) or None, path) for top, group in groups.items() for path in group]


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
