"""A CSV file that lists images: path, and any of label, split, mask and group."""

import csv
import io
import posixpath
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from spcl.errors import UserError, some
from spcl.images.layouts import Listing
from spcl.images.listing import IMAGE_SUFFIXES
from spcl.images.rows import ImageRow, list_rows, plain

SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
COLUMNS = {
    "path": ("path", "paths", "file", "filename", "filepath", "imagepath", "image"),
    "label": ("label", "labels", "class"),
    "split": ("split", "splits"),
    "mask": ("mask", "masks", "maskpath"),
    "group": ("group", "groups"),
}
MAY_MEAN_BLANK = ("na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?")
Lines = list[tuple[int, list[str]]]  # each with its number in the file


def is_table(images: Path) -> bool:
    return images.suffix.lower() in SUFFIXES and not images.is_dir()


def list_table(file: Path, split_folders: Sequence[str] = ()) -> Listing:
    (_, header), *lines = _read_lines(file)
    places = _find_columns(file, header)
    unread = [name for place, name in enumerate(header) if name and place not in places.values()]
    notes = [f"Its columns {some(unread)} are not read."] if unread else []
    rows = dict(_read_rows(file, header, places, lines))
    if not rows:
        raise UserError(f"{file} lists no images. Give each a line under the header.")
    _check_rows(file, rows)
    for label in sorted({row.label for row in rows.values() if plain(row.label) in ("none", "-1")}):
        notes.append(f"The label {label} is read as a class. Leave it blank for an image that has no label.")
    return list_rows(file, list(rows.values()), split_folders, notes)


def _read_lines(file: Path) -> Lines:
    """From the header on, which a title may come before. The delimiter is the one that sets its `path` apart."""
    try:
        text = file.read_bytes().decode("utf-8-sig")
        found = [_from_header(text, delimiter) for delimiter in DELIMITERS]
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"Cannot read {file} as CSV in UTF-8 ({error}). Save it as “CSV UTF-8”.") from error
    if not any(found):
        raise UserError(f"{file} has no column named path. Give it a header such as path,label, and save it as UTF-8.")
    return max(filter(None, found), key=lambda lines: len(lines[0][1]))


def _from_header(text: str, delimiter: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    header = next((line for line in lines if set(map(_as_name, line[1])) & set(COLUMNS["path"])), None)
    return [header, *(line for line in lines if any(line[1]) and line[1] != header[1])] if header else []


def _as_name(heading: str) -> str:
    return "".join(filter(str.isalnum, plain(heading)))


def _find_columns(file: Path, header: list[str]) -> dict[str, int]:
    names, places = list(map(_as_name, header)), {}
    for column, spellings in COLUMNS.items():
        if name := next((name for name in spellings if name in names), None):
            if names.count(name) > 1:
                raise UserError(f"{file} has two columns named {name}. Keep one.")
            places[column] = names.index(name)
    for column in (column for column in COLUMNS if column not in places):
        others = {name: header[place] for place, name in enumerate(names) if place not in places.values()}
        if near := get_close_matches(column, others, n=1, cutoff=0.75):
            raise UserError(
                f"{file} has a column {others[near[0]]!r}. Name it {column} if it holds that, or else remove it."
            )
    return places


def _read_rows(file: Path, header: list[str], places: dict[str, int], lines: Lines) -> Iterator[tuple[int, ImageRow]]:
    width = max(place for place, name in enumerate(header, 1) if name)
    for number, cells in lines:
        if any("\n" in cell and any(suffix in cell.lower() for suffix in IMAGE_SUFFIXES) for cell in cells):
            raise UserError(f"{file} has a quote that opens before line {number}, and swallows other rows. Close it.")
        if any(cells[width:]):
            raise UserError(f"{file}, line {number}, has more cells than the header. Quote a name that has a comma.")
        row = ImageRow(**{column: cells[place] if cells[place:] else "" for column, place in places.items()})
        if not row.path:
            raise UserError(f"{file}, line {number}, has no path. Add one, or remove the line.")
        if plain(row.label) in MAY_MEAN_BLANK:
            raise UserError(
                f"{file}, line {number}, has the label {row.label!r}. Leave it blank for no label, or rename the class."
            )
        label = unicodedata.normalize("NFC", row.label)
        yield number, row._replace(path=_as_path(row.path), label=label, mask=row.mask and _as_path(row.mask))


def _as_path(typed: str) -> str:
    return posixpath.normpath(typed.replace("\\", "/"))


def _check_rows(file: Path, rows: dict[int, ImageRow]) -> None:
    paths: dict[str, int] = {}
    labels: dict[str, int] = {}
    for number, row in rows.items():
        if (first := paths.setdefault(row.path, number)) != number:
            raise UserError(f"{file} lists {row.path} twice, on lines {first} and {number}. Keep one.")
        if (other := rows[first := labels.setdefault(plain(row.label).rstrip(".\0"), number)].label) != row.label:
            raise UserError(
                f"{file} has the labels {other!r} and {row.label!r}, on lines {first} and {number}. Spell them alike "
                "if they are one class, or else tell them further apart."
            )
    if not any((file.parent / path).exists() for path in paths):
        raise UserError(
            f"None of the files that {file} lists is there, such as {file.parent / next(iter(paths))}. "
            "A relative path starts in the table's own folder."
        )
