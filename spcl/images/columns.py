"""Find the paths, labels, splits, masks and groups in a table of any form."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from spcl.errors import UserError, some
from spcl.images.layouts import nfc
from spcl.images.listing import IMAGE_SUFFIXES, list_images
from spcl.images.split_folders import role_of

IS_VALID = "isvalid"  # fastai's column
IDS = ("fname", "imagename", "imagefile", "imgpath", "imgname", "img", "imageid", "imgid", "idcode", "id", "name")
COLUMNS = {  # each one's headings, in order of preference
    "path": ("path", "paths", "file", "filename", "filepath", "imagepath", "image", *IDS),
    "label": ("label", "labels", "class"),
    "split": ("split", "splits", IS_VALID),
    "mask": ("mask", "masks", "maskpath"),
    "group": ("group", "groups"),
}
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
UNLABELLED = ("unlabeled", "unlabelled")  # as a split, or as one of Roboflow's columns


@dataclass(frozen=True)
class Table:
    file: Path
    header: list[str]
    cells: list[list[str]]  # by column, as text. A column of lists or of bytes has none
    numbers: Sequence[int]  # of the rows, for messages
    unit: str = "line"  # that those numbers count
    known: Mapping[str, list[str]] = field(default_factory=dict)  # those of COLUMNS that need no heading to be found
    class_names: Sequence[str] = ()  # if it declares them, so that its labels were not typed row by row
    notes: Sequence[str] = ()
    prefix: str = ""  # from the data set's folder to where its paths start, with a final slash
    split: str = ""  # if its file's name gives one

    def place_of(self, headings: Sequence[str]) -> int | None:
        names = list(map(as_column_name, self.header))
        found = next((name for name in headings if name in names), None)
        if found and names.count(found) > 1:
            raise UserError(f"{self.file} has two columns named {found}. Keep one.")
        return names.index(found) if found else None

    def refusal(self, row: int, fault: str) -> UserError:
        return UserError(f"{self.file}, {self.unit} {self.numbers[row]}, {fault}")


@lru_cache(maxsize=10_000)
def plain(name: str) -> str:
    """One spelling for names that a spreadsheet or a typist may vary, such as Cat and cat, or 1 and 1.0."""
    if re.fullmatch(r"[+-]?[0-9]{1,99}(\.0*([eE]\+0+)?)?", name):
        return str(int(name.partition(".")[0]))
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_column_name(heading: str) -> str:
    return "".join(filter(str.isalnum, plain(heading)))


def read_columns(table: Table, notes: list[str]) -> dict[str, list[str]]:
    """Those of COLUMNS that it has, besides its `known` ones. What was decided is added to `notes`."""
    sought = [column for column in COLUMNS if column not in table.known]
    places = {column: place for column in sought if (place := table.place_of(COLUMNS[column])) is not None}
    if "path" in sought and "path" not in places:
        raise UserError(f"{table.file} has no column named path. Give it a header such as path,label, in UTF-8.")
    if not table.numbers:
        raise UserError(f"{table.file} lists no images. Give each a {table.unit} under the header.")
    others = [place for place, name in enumerate(table.header) if name and place not in places.values()]
    has_ids = "path" in places and as_column_name(table.header[places["path"]]) in IDS
    if has_ids:
        _refuse_row_numbers(table, places["path"], others)
    columns = {}
    if "label" in sought and "label" not in places:
        candidates = others + ([places["mask"]] if "mask" in places else [])  # a class may be called mask
        columns["label"], taken = _read_one_hot(table, candidates)
        if has_ids and not taken and len(others) == 1 and len(set(table.cells[others[0]])) < len(table.numbers):
            columns["label"], taken = _read_column(table, "label", others[0]), others  # as in Kaggle's id,breed
        if taken:
            notes.append(f"Its labels are read from {some([table.header[place] for place in taken])}.")
        else:
            del columns["label"]
        places = {column: place for column, place in places.items() if place not in taken}
        others = [place for place in others if place not in taken]
    columns |= {column: _read_column(table, column, place) for column, place in places.items()}
    unread = {as_column_name(table.header[place]): table.header[place] for place in others}
    for column in sought:
        if column not in columns and (near := get_close_matches(column, unread, n=1, cutoff=0.75)):
            raise UserError(
                f"{table.file} has a column {unread[near[0]]!r}. Name it {column} if it holds that, or else remove it."
            )
    if unread:
        advice = "" if "label" in {*columns, *table.known} else " If one holds the labels, name it label."
        notes.append(f"Its columns {some(list(unread.values()))} are not read.{advice}")
    return columns


def _refuse_row_numbers(table: Table, ids: int, others: Sequence[int]) -> None:
    """Beside a column of files, ids may only count the rows, and would then label the wrong numbered images."""
    for place in others if all(map(str.isdigit, table.cells[ids])) else ():
        if any(cell.lower().endswith(IMAGE_SUFFIXES) and "://" not in cell for cell in table.cells[place]):
            names = f"{table.header[ids]!r} or {table.header[place]!r}"
            raise UserError(f"In {table.file}, either {names} could name the images. Rename the right one path.")


def _read_column(table: Table, column: str, place: int) -> list[str]:
    cells, heading = table.cells[place], table.header[place]
    if not cells:
        raise UserError(f"{table.file} has several values in each {heading!r}, and spcl takes one {column} an image.")
    if as_column_name(heading) != IS_VALID:
        return cells if column in ("path", "mask") else list(map(nfc, cells))
    truths = [TRUTHS.get(plain(cell)) for cell in cells]
    if None in truths:
        raise table.refusal(truths.index(None), f"is unclear: {heading} must be True for a held-out image, or False.")
    if 0 < truths.count(False) < truths.count(True):
        raise UserError(
            f"In {table.file}, most rows have {heading} true, so it may not mark the held-out images. Remove that "
            "column, or replace it by a column split that holds train and val."
        )
    return ["val" if is_valid else "train" for is_valid in truths]


def _read_one_hot(table: Table, candidates: Sequence[int]) -> tuple[list[str], list[int]]:
    """The labels that columns of 0 and 1 give, as Roboflow writes them, and those columns. Mere flags give none."""
    truths = {place: [TRUTHS.get(plain(cell)) for cell in table.cells[place]] for place in candidates}
    places = [place for place, column in truths.items() if 2 * column.count(None) < len(column)]
    marked = [[table.header[place] for place in places if truths[place][row]] for row in range(len(table.numbers))]
    if len(places) < 2 or 2 * sum(map(bool, marked)) <= len(marked):
        return [], []
    if several := next((names for names in marked if len(names) > 1), None):
        if table.known or len(places) < len(candidates):
            return [], []
        raise table.refusal(marked.index(several), f"has several labels: {some(several)}. Keep one for each image.")
    for place in (place for place in places if None in truths[place]):
        raise table.refusal(truths[place].index(None), f"has neither 0 nor 1 under {table.header[place]}. Correct it.")
    return [nfc(names[0]) if names and plain(names[0]) not in UNLABELLED else "" for names in marked], places


def as_paths(table: Table, cells: Sequence[str]) -> list[str]:
    """From the data set's folder."""
    if damaged := next((cell for cell in cells if "\0" in cell), None):
        raise table.refusal(cells.index(damaged), f"has a NUL character in {damaged!r}. Save the file again.")
    return [cell and posixpath.normpath(posixpath.join(table.prefix, cell.replace("\\", "/"))) for cell in cells]


def find_files(root: Path, table: Table, paths: Sequence[str], splits: Sequence[str]) -> list[str]:
    """The images that are meant where a table leaves out their folder or extension, as Kaggle's do."""
    by_name = defaultdict(list)
    for image in list_images(root / table.prefix, broken_links=[]):
        for name in {posixpath.basename(image), Path(image).stem}:
            by_name[plain(name)].append(table.prefix + image)
    found = []
    for path in paths:
        folder, name = posixpath.split(path.removeprefix(table.prefix))
        found.append(
            [each for each in by_name[plain(name)] if f"/{Path(each).parent}".endswith(folder and f"/{folder}")]
        )
    if not any(found):
        raise UserError(
            f"None of the files that {table.file} lists is there, such as {root / paths[0]}. "
            "A relative path starts in the table's own folder."
        )
    if shared := next((each for each in found if len(each) > 1), None):
        # train/ and test/ may both count from 0. A row's split, or else the table's name, says which is meant.
        roles = [role_of(split or table.file.stem) for split in splits]
        found = [
            [each for each in images if role is not None and role == role_of(posixpath.dirname(each))]
            for images, role in zip(found, roles, strict=True)
        ]
        if not any(found) or any(len(each) > 1 for each in found):
            raise UserError(f"{table.file} could mean {some(shared)}. Write each image's folder and extension in it.")
    return [images[0] if images else path for images, path in zip(found, paths, strict=True)]
