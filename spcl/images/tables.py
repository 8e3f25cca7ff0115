"""From tables of images, of any form, to a listing."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError, some, suggest
from spcl.images.columns import UNLABELLED, Table, as_paths, find_files, plain, read_columns
from spcl.images.layouts import ImageFile, Listing, find_classes
from spcl.images.parquet import is_embedded
from spcl.images.several_labels import find_several
from spcl.images.split_folders import NO_SPLITS, TRAIN, UnclearSplits, role_of

MAY_MEAN_BLANK = ("na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?")
ADVICE = f"Name the splits as split_folders=TRAIN,HELD_OUT or as TRAIN alone, or set split_folders={NO_SPLITS}."


class ImageRow(NamedTuple):
    path: str
    label: str = ""
    split: str = ""
    mask: str = ""
    group: str = ""


Place = tuple[Table, int]  # of a row


def list_tables(
    root: Path, tables: Sequence[Table], split_folders: Sequence[str], splits: Mapping[str, str] = {}
) -> Listing:
    """`root` is the data set's folder. `splits` has those that their folders give to images, by path."""
    rows: list[ImageRow] = []
    notes = [note for table in tables for note in table.notes]
    found: set[str] = set()
    for table in tables:
        columns = read_columns(table, notes)
        found |= set(columns)
        for row in _read_rows(root, table, columns | dict(table.known)):
            of_file = "" if list(split_folders) == [NO_SPLITS] else table.split or splits.get(row.path, "")
            if role_of(of_file) and role_of(row.split) == TRAIN:  # a column may only divide training files further
                raise UnclearSplits(
                    f"In {table.file}, the files of the split {of_file} have rows whose column says {row.split}.",
                    f"Remove that column, or set split_folders={NO_SPLITS} and spcl makes a split.",
                )
            rows.append(row if "split" in columns else row._replace(split=of_file))
    places = [(table, row) for table in tables for row in range(len(table.numbers))]
    class_names = next((table.class_names for table in tables if table.class_names), ())
    notes += _check_rows(rows, places, bool(class_names))
    listing = _list_rows(root if len(tables) > 1 else tables[0].file, rows, split_folders, list(dict.fromkeys(notes)))
    renamed = [name for name, count in Counter(class_names).items() if count > 1]
    return replace(listing, reading=[*(column for column in ImageRow._fields if column in found), *renamed])


def _read_rows(root: Path, table: Table, columns: dict[str, list[str]]) -> Iterable[ImageRow]:
    columns = dict.fromkeys(ImageRow._fields, [""] * len(table.numbers)) | columns
    if "" in columns["path"]:
        raise table.refusal(columns["path"].index(""), f"has no path. Add one, or remove the {table.unit}.")
    if not any(map(is_embedded, columns["path"])):
        columns |= {column: as_paths(table, columns[column]) for column in ("path", "mask")}
        if not any(os.path.isfile(root / path) for path in columns["path"]):  # noqa: PTH113 - it never raises
            columns["path"] = find_files(root, table, columns["path"], columns["split"])
    return map(ImageRow, *columns.values())


def _both(first: Place, second: Place) -> str:
    (table, row), (other, other_row) = first, second
    elsewhere = "" if other is table else f" of {other.file}"
    return f"on {table.unit}s {table.numbers[row]} and {other.numbers[other_row]}{elsewhere}"


def _check_rows(rows: Sequence[ImageRow], places: Sequence[Place], are_declared: bool) -> list[str]:
    """Refuse a repeated path, and labels that would make false classes. Return notes on the doubtful ones."""
    paths: dict[str, Place] = {}
    firsts: dict[str, Place] = {}
    for image, place in zip(rows, places, strict=True):
        firsts.setdefault(image.label, place)
        if (first := paths.setdefault(image.path, place)) is not place:
            raise UserError(f"{first[0].file} lists {image.path} twice, {_both(first, place)}. Keep one.")
    if several := find_several(firsts):
        table, row = firsts[several]
        raise table.refusal(
            row,
            f"seems to have several labels: {several!r}. spcl takes one for each image, so keep one, or leave the "
            "column out. If that is one class's name, join its words by underscores.",
        )
    if are_declared:
        return []
    spellings: dict[str, str] = {}
    for label, (table, row) in firsts.items():
        if plain(label) in MAY_MEAN_BLANK:
            raise table.refusal(row, f"has the label {label!r}. Leave it blank for no label, or rename the class.")
        if (other := spellings.setdefault(plain(label).rstrip(".\0"), label)) != label:
            raise UserError(
                f"{firsts[other][0].file} has the labels {other!r} and {label!r}, {_both(firsts[other], (table, row))}"
                ". Spell them alike if they are one class, or else tell them further apart."
            )
    doubtful = sorted(label for label in firsts if plain(label) in ("none", "-1"))
    return [f"The label {each} is read as a class. Leave it blank for an image that has no label." for each in doubtful]


def _list_rows(source: Path, rows: Sequence[ImageRow], given: Sequence[str], notes: list[str]) -> Listing:
    """`given` is split_folders. What was decided is added to `notes`."""
    splits = defaultdict(list)
    for row in rows:
        splits["" if list(given) == [NO_SPLITS] else plain(row.split)].append(row)
    trained, held_out = _choose_splits(source, splits, given)
    train, val = ([row for name in names for row in splits[name]] for names in (trained, held_out))
    if unused := sorted(set(splits) - {*trained, *held_out}):
        notes.append(f"Using the splits {', '.join([*trained, *held_out])}, and leaving out {some(unused)}.")
    if across := sorted({plain(row.group) for row in train} & {plain(row.group) for row in val} - {""}):
        raise UnclearSplits(
            f"{source} has images of the groups {some(across)} both to train on and held out, which would inflate "
            "every score.",
            f"Move each group to one side, or set split_folders={NO_SPLITS} and spcl splits by group.",
        )
    listing = find_classes(_as_files(train), _as_files(val), notes)
    if blank := [image.path for image in listing.val if not image.class_name]:
        raise UserError(f"{source} has held-out images with no label: {some(blank)}. Label them, or remove them.")
    if listing.classes and (unlabelled := sum(not row.label for row in train)):
        listing.notes.append(f"{unlabelled:,} training image(s) have no label, and are used only in pretraining.")
    masks = {row.path: row.mask for row in (train + val if listing.classes else train) if row.mask}
    return replace(listing, masks=masks, groups={row.path: plain(row.group) for row in train if row.group})


def _as_files(rows: Sequence[ImageRow]) -> list[ImageFile]:
    return [ImageFile(row.path, row.label or None, row.path) for row in rows]


def _choose_splits(
    source: Path, splits: dict[str, list[ImageRow]], given: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The names of the splits to train on, and of those to hold out."""
    if given and list(given) != [NO_SPLITS]:
        names = [plain(name) for name in given]
        if unknown := [name for name in names if name not in splits]:
            raise UserError(f"split_folders names {unknown[0]!r}, which {source} lacks. {suggest(unknown[0], splits)}")
        return names[:1], names[1:]
    if len(splits) == 1:
        return list(splits), []
    if "" in splits:
        raise UserError(f"{source} gives no split for {some([row.path for row in splits['']])}. Give every row one.")
    roles = {name: TRAIN if name in UNLABELLED else role_of(name) for name in splits}
    if None in roles.values() or TRAIN not in roles.values():
        raise UnclearSplits(f"{source} has the splits {some(sorted(splits))}, not just train, val and test.", ADVICE)
    labelled = {role for name, role in roles.items() if role and any(row.label for row in splits[name])}
    trained, held_out = (
        [name for name in splits if roles[name] == role] for role in (TRAIN, min(labelled, default=-1))
    )
    return trained, held_out
