"""Find a subset of classes in a user's ImageNet: sorted folders, the devkit's or Kaggle's layout, or tars."""

import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spcl.errors import UserError
from spcl.study.folders import IMAGE_SUFFIXES, digest_files, list_images
from spcl.study.jobs import digest
from spcl.study.layouts import Entry
from spcl.study.paths import RESOURCES
from spcl.study.surveys import Survey

CMC_CLASSES = RESOURCES / "imagenet100_cmc.txt"
TRAIN_PER_CLASS = 1267  # about the mean, for plans made without counting
VAL_PER_CLASS = 50
LARGE_TAR_BYTES = 10**9  # walking the headers of more would keep a plan waiting
TRAIN_TAR_LEAST_BYTES = 140 * 10**9
KAGGLE = "ILSVRC/Data/CLS-LOC"
DEVKIT = "ILSVRC2012_devkit_t12"
DEVKIT_FILES = ("data/ILSVRC2012_validation_ground_truth.txt", "data/meta.mat")


@dataclass(frozen=True)
class ImageNetLayout:
    """Paths relative to the user's folder."""

    train: str  # a folder or a tar
    val: str  # the same
    val_labels: tuple[str, ...]  # Kaggle's CSV, the devkit's archive or its two files; none if val is sorted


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


def find_layout(root: Path, classes: Sequence[str]) -> ImageNetLayout:
    def first(*names: str) -> str | None:
        return next((name for name in names if (root / name).exists()), None)

    train = first("train", f"{KAGGLE}/train", "Data/CLS-LOC/train", "ILSVRC2012_img_train", "ILSVRC2012_img_train.tar")
    val = first("val", f"{KAGGLE}/val", "Data/CLS-LOC/val", "ILSVRC2012_img_val", "ILSVRC2012_img_val.tar")
    if not train or not val:
        raise UserError(
            f"imagenet={root} should hold train/ and val/, Kaggle's {KAGGLE}/, or ILSVRC2012_img_train.tar "
            "and ILSVRC2012_img_val.tar."
        )
    if any((root / val / wnid).is_dir() for wnid in classes):
        return ImageNetLayout(train, val, ())
    if labels := first("LOC_val_solution.csv", "../LOC_val_solution.csv", "../../../LOC_val_solution.csv"):
        return ImageNetLayout(train, val, (labels,))
    for devkit in (f"{DEVKIT}/", "devkit/", ""):
        if all((root / devkit / name).is_file() for name in DEVKIT_FILES):
            return ImageNetLayout(train, val, tuple(devkit + name for name in DEVKIT_FILES))
    if labels := first(f"{DEVKIT}.tar.gz"):
        return ImageNetLayout(train, val, (labels,))
    raise UserError(
        f"{root / val} has no folders for the chosen classes, and nothing labels its images. Put "
        f"{DEVKIT}.tar.gz or Kaggle's LOC_val_solution.csv in {root}."
    )


def list_classes(root: Path, place: str, split: str, classes: Sequence[str]) -> list[Entry]:
    """The images of `classes` in a folder of folders, a folder of tars, or a tar of tars."""
    inner_tars = {}
    if (root / place).is_file():
        inner_tars = {Path(member.name).stem: member for member in _members(root / place)}
    entries, missing = [], []
    for wnid in classes:
        if (root / place / wnid).is_dir():
            found = list_flat(root, f"{place}/{wnid}")
        elif (root / place / f"{wnid}.tar").is_file():
            found = list_flat(root, f"{place}/{wnid}.tar")
        elif wnid in inner_tars:
            found = list_flat(root, place, inner_tars[wnid].offset_data)
        else:
            found = []
        entries += [Entry(f"{split}/{wnid}/{entry.path}", wnid, *entry[2:]) for entry in found]
        if not found:
            missing.append(wnid)
    if missing:
        raise UserError(
            f"{root / place} has no images of {len(missing)} of the {len(classes)} classes, such as "
            f"{', '.join(missing[:5])}. Complete it, or list the classes that you have in imagenet_classes=."
        )
    return entries


def list_flat(root: Path, place: str, offset: int = 0) -> list[Entry]:
    """The images in a folder, or in the tar that starts `offset` bytes into a file, sorted by name."""
    if (root / place).is_dir():
        return [Entry(name, None, f"{place}/{name}") for name in list_images(root / place)]
    members = ((Path(member.name).name, member) for member in _members(root / place, offset))
    return sorted(
        Entry(name, None, place, member.offset_data, member.size)
        for name, member in members
        if name.lower().endswith(IMAGE_SUFFIXES) and name[0] != "."
    )


def _members(path: Path, offset: int = 0) -> Iterator[tarfile.TarInfo]:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            with tarfile.open(fileobj=file, mode="r:") as archive:
                yield from (member for member in archive if member.isfile())
    except tarfile.TarError as error:
        raise UserError(f"{path} is not a whole tar archive ({error}). Download it again.") from error


def survey_imagenet(root: Path, classes: Sequence[str]) -> Survey:
    """Images are fingerprinted by name and size: reading 15 GB for every plan would take minutes."""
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
    return Survey(train, val, 0, fingerprints, whole and val == VAL_PER_CLASS * len(classes))


def _is_large_tar(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > LARGE_TAR_BYTES


def _size(file: str) -> int | None:
    try:
        return os.stat(file).st_size  # noqa: PTH116 - building a Path a file doubles the time to plan
    except OSError:
        return None  # indexing reports it
