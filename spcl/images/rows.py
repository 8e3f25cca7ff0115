"""From rows that each name an image, its label, split and group, to a listing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError, some, suggest
from spcl.images.layouts import ImageFile, Listing, note_unscored
from spcl.images.split_folders import NO_SPLITS, TRAIN, role_of

UNLABELLED_SPLITS = ("unlabeled", "unlabelled")
ADVICE = f"Name the splits as split_folders=TRAIN,HELD_OUT or as TRAIN alone, or set split_folders={NO_SPLITS}."


class ImageRow(NamedTuple):
    path: str
    label: str = ""
    split: str = ""
    mask: str = ""
    group: str = ""


def plain(name: str) -> str:
    """One spelling for names that a spreadsheet or a typist may vary, such as Cat and cat, or 1 and 1.0."""
    if re.fullmatch(r"[+-]?[0-9]{1,99}(\.0*)?", name):
        return str(int(name.partition(".")[0]))
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def list_rows(source: Path, rows: Sequence[ImageRow], given: Sequence[str], notes: list[str]) -> Listing:
    """`given` is split_folders. What was decided is added to `notes`."""
    splits = defaultdict(list)
    for row in rows:
        splits["" if list(given) == [NO_SPLITS] else plain(row.split)].append(row)
    trained, held_out = _choose_splits(source, splits, given)
    train, val = ([row for name in names for row in splits[name]] for names in (trained, held_out))
    if unused := sorted(set(splits) - {*trained, *held_out}):
        notes.append(f"Using the splits {', '.join([*trained, *held_out])}, and leaving out {some(unused)}.")
    if across := sorted({plain(row.group) for row in train} & {plain(row.group) for row in val} - {""}):
        raise UserError(
            f"{source} has images of the groups {some(across)} both to train on and held out, which would inflate "
            f"every score. Move each group to one side, or set split_folders={NO_SPLITS} and spcl splits by group."
        )
    classes = sorted({row.label for row in train} - {""})
    if len(classes) < 2:
        notes.append("Without two or more labels the training images count as unlabelled.")
        train, val, classes = [row._replace(label="") for row in train], [], []
    elif unlabelled := sum(not row.label for row in train):
        notes.append(f"{unlabelled:,} training image(s) have no label, and are used only in pretraining.")
    if blank := [row.path for row in val if not row.label]:
        raise UserError(f"{source} has held-out images with no label: {some(blank)}. Label them, or remove them.")
    train_files, val_files = (
        [ImageFile(row.path, row.label or None, row.path) for row in each] for each in (train, val)
    )
    return Listing(
        train_files,
        val_files,
        classes,
        notes + note_unscored(train_files, val_files, classes),
        masks={row.path: row.mask for row in [*train, *val] if row.mask},
        groups={row.path: plain(row.group) for row in train if row.group},
    )


def _choose_splits(
    source: Path, splits: dict[str, list[ImageRow]], given: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The names of the splits to train on, and of those to hold out."""
    if given and list(given) != [NO_SPLITS]:
        names = [plain(name) for name in given]
        if unknown := [name for name in names if name not in splits]:
            raise UserError(f"split_folders names {unknown[0]!r}, which {source} lacks. {suggest(unknown[0], splits)}")
        return names[:1], names[1:]
    if list(splits) == [""]:
        return [""], []
    if "" in splits:
        raise UserError(f"{source} gives no split for {some([row.path for row in splits['']])}. Give every row one.")
    roles = {name: TRAIN if name in UNLABELLED_SPLITS else role_of(name) for name in splits}
    if None in roles.values() or TRAIN not in roles.values():
        raise UserError(f"{source} has the splits {some(sorted(splits))}, and not just train, val and test. {ADVICE}")
    labelled = {role for name, role in roles.items() if role and any(row.label for row in splits[name])}
    trained, held_out = (
        [name for name in splits if roles[name] == role] for role in (TRAIN, min(labelled, default=-1))
    )
    return trained, held_out
