"""From a table of images, of any form, to a listing. `csv_files` and `parquet` each read one form into a `Table`."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError, some, suggest
from spcl.images.layouts import ImageFile, Listing, find_classes, nfc
from spcl.images.several_labels import find_several
from spcl.images.split_folders import NO_SPLITS, TRAIN, role_of

IS_VALID = "isvalid"  # fastai's column
COLUMNS = {
    "path": ("path", "paths", "file", "filename", "filepath", "imagepath", "image"),
    "label": ("label", "labels", "class"),
    "split": ("split", "splits", IS_VALID),
    "mask": ("mask", "masks", "maskpath"),
    "group": ("group", "groups"),
}
SPLIT_IF_VALID = {"true": "val", "yes": "val", "1": "val", "false": "train", "no": "train", "0": "train"}
MAY_MEAN_BLANK = ("na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?")
UNLABELLED_SPLITS = ("unlabeled", "unlabelled")
ADVICE = f"Name the splits as split_folders=TRAIN,HELD_OUT or as TRAIN alone, or set split_folders={NO_SPLITS}."


@dataclass(frozen=True)
class Table:
    file: Path
    header: list[str]
    read_column: Callable[[int], list[str]]  # by its place in the header, as text
    numbers: Sequence[int]  # of the rows, for messages
    unit: str = "line"  # that those numbers count
    known: Mapping[str, list[str]] = field(default_factory=dict)  # those of COLUMNS that need no heading to be found
    splits: Sequence[str] = ()  # each row's, if its file's name gives one
    class_names: Sequence[str] = ()  # if it declares them, so that its labels were not typed row by row
    notes: Sequence[str] = ()


class ImageRow(NamedTuple):
    path: str
    label: str = ""
    split: str = ""
    mask: str = ""
    group: str = ""


@lru_cache(maxsize=10_000)
def plain(name: str) -> str:
    """One spelling for names that a spreadsheet or a typist may vary, such as Cat and cat, or 1 and 1.0."""
    if re.fullmatch(r"[+-]?[0-9]{1,99}(\.0*)?", name):
        return str(int(name.partition(".")[0]))
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_column_name(heading: str) -> str:
    return "".join(filter(str.isalnum, plain(heading)))


def list_table(table: Table, split_folders: Sequence[str] = ()) -> Listing:
    if not table.numbers:
        raise UserError(f"{table.file} lists no images. Give each a {table.unit} under the header.")
    places = _find_columns(table)
    columns = {column: _read_column(table, column, place) for column, place in places.items()} | dict(table.known)
    if table.splits and list(split_folders) != [NO_SPLITS]:
        _check_splits_agree(table, columns.setdefault("split", list(table.splits)))
    blank = [""] * len(table.numbers)
    rows = list(map(ImageRow, *(columns.get(column, blank) for column in ImageRow._fields)))
    _check_paths(table, columns["path"])
    notes = [*table.notes, *_check_labels(table, columns.get("label", blank))]
    if unread := [name for place, name in enumerate(table.header) if name and place not in places.values()]:
        notes.append(f"Its columns {some(unread)} are not read.")
    renamed = [name for name, count in Counter(table.class_names).items() if count > 1]
    return replace(_list_rows(table.file, rows, split_folders, notes), reading=[*places, *renamed])


def _find_columns(table: Table) -> dict[str, int]:
    names, places = list(map(as_column_name, table.header)), {}
    sought = [column for column in COLUMNS if column not in table.known]
    for column in sought:
        if name := next((name for name in COLUMNS[column] if name in names), None):
            if names.count(name) > 1:
                raise UserError(f"{table.file} has two columns named {name}. Keep one.")
            places[column] = names.index(name)
    others = {name: table.header[place] for place, name in enumerate(names) if place not in places.values()}
    for column in sought:
        if column not in places and (near := get_close_matches(column, others, n=1, cutoff=0.75)):
            raise UserError(
                f"{table.file} has a column {others[near[0]]!r}. Name it {column} if it holds that, or else remove it."
            )
    return places


def _read_column(table: Table, column: str, place: int) -> list[str]:
    cells, heading = table.read_column(place), table.header[place]
    if column in ("path", "mask"):
        return [cell and posixpath.normpath(cell.replace("\\", "/")) for cell in cells]
    if as_column_name(heading) != IS_VALID:
        return list(map(nfc, cells))
    splits = [SPLIT_IF_VALID.get(plain(cell), "") for cell in cells]
    if "" in splits:
        number = table.numbers[splits.index("")]
        raise UserError(f"{table.file}, {table.unit} {number}: {heading} must be True for a held-out image, or False.")
    if splits.count("val") > splits.count("train"):
        raise UserError(
            f"In {table.file}, most rows have {heading} true, so it may not mark the held-out images. Remove that "
            "column, or replace it by a column split that holds train and val."
        )
    return splits


def _check_splits_agree(table: Table, splits: Sequence[str]) -> None:
    """A column may divide a training file further, but must not train on a held-out file's images."""
    for own, of_file in set(zip(splits, table.splits, strict=True)):
        if role_of(own) == TRAIN and role_of(of_file):
            raise UserError(
                f"In {table.file}, the files of the split {of_file} have rows whose column says {own}. Remove that "
                f"column, or set split_folders={NO_SPLITS} and spcl makes a split."
            )


def _check_paths(table: Table, paths: Sequence[str]) -> None:
    file, unit = table.file, table.unit
    firsts: dict[str, int] = {}
    for number, path in zip(table.numbers, paths, strict=True):
        if not path:
            raise UserError(f"{file}, {unit} {number}, has no path. Add one, or remove the {unit}.")
        if firsts.setdefault(path, number) != number:
            raise UserError(f"{file} lists {path} twice, on {unit}s {firsts[path]} and {number}. Keep one.")
    if "path" not in table.known and not any((file.parent / path).exists() for path in paths):
        raise UserError(
            f"None of the files that {file} lists is there, such as {file.parent / paths[0]}. "
            "A relative path starts in the table's own folder."
        )


def _check_labels(table: Table, labels: Sequence[str]) -> list[str]:
    """Refuse labels that would make false classes, and return notes on the doubtful ones."""
    file, unit = table.file, table.unit
    firsts: dict[str, int] = {}
    for number, label in zip(table.numbers, labels, strict=True):
        firsts.setdefault(label, number)
    if several := find_several(firsts):
        raise UserError(
            f"{file}, {unit} {firsts[several]}, seems to have several labels: {several!r}. spcl takes one for each "
            "image, so keep one, or leave the column out. If that is one class's name, join its words by underscores."
        )
    if table.class_names:
        return []
    spellings: dict[str, str] = {}
    for label, number in firsts.items():
        if plain(label) in MAY_MEAN_BLANK:
            raise UserError(
                f"{file}, {unit} {number}, has the label {label!r}. Leave it blank for no label, or rename the class."
            )
        if (other := spellings.setdefault(plain(label).rstrip(".\0"), label)) != label:
            raise UserError(
                f"{file} has the labels {other!r} and {label!r}, on {unit}s {firsts[other]} and {number}. Spell them "
                "alike if they are one class, or else tell them further apart."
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
        raise UserError(
            f"{source} has images of the groups {some(across)} both to train on and held out, which would inflate "
            f"every score. Move each group to one side, or set split_folders={NO_SPLITS} and spcl splits by group."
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
