"""Detect the broken link or empty folder that an unmounted disk leaves, lest it pass for a smaller data set."""

import os
from collections.abc import Sequence
from pathlib import Path

from spcl.errors import UserError, some
from spcl.images.listing import Folder, folders_without_images, refuse_broken_links
from spcl.images.split_folders import TRAIN, VAL_NAMES, Splits, UnclearSplits, role_of


def check_mounts(top: Folder, splits: Splits, broken_links: Sequence[str], splits_given: bool) -> list[str]:
    """Refuse broken links and empty folders where images would be read. Return a note of other imageless folders.

    `splits` are the two folders of `top` that are read.
    """
    root, prefix = top.root, top.prefix
    train, val = splits
    read = [f"{prefix}{name}/" for name in (filter(None, splits) if train else top.folders)]
    has_train = train is not None or role_of(Path(prefix).name) == TRAIN

    def is_a_better_val(path: str) -> bool:
        role = role_of(Path(path).name) if has_train and not splits_given and is_beside(path) else None
        return bool(role and (val is None or role < (role_of(val) or 0)))

    def is_beside(path: str) -> bool:
        return prefix.startswith(path.rpartition("/")[0])

    def would_be_read(path: str) -> bool:
        return path.startswith(tuple(read)) or (train is None and is_beside(path)) or is_a_better_val(path)

    refuse_broken_links(root, list(filter(would_be_read, broken_links)))
    places = {"", prefix, *(read if train else ())}
    direct = {path.rpartition("/")[0] for path in top.images}
    with_images = {folder.as_posix() for name in direct for folder in (Path(name), *Path(name).parents)}
    imageless = sorted(path for place in places for path in folders_without_images(root, place, with_images))
    for path in imageless:
        is_empty = all(name[0] == "." for _, _, files in os.walk(root / path) for name in files)
        if is_a_better_val(path) and (is_empty or Path(path).name.lower() in VAL_NAMES):
            raise UnclearSplits(
                f"{root / path} has no images. If it is on a disk, mount that.",
                "To do without it, name the other splits as split_folders=TRAIN,HELD_OUT or as TRAIN alone.",
            )
        if is_empty and would_be_read(path) and (root / path).is_symlink():
            raise UserError(f"{root / path} links to an empty folder. Mount its disk, or remove the link.")
    return [f"There are no images in {some([f'{path}/' for path in imageless])}."] if imageless else []
