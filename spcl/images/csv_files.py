"""Read a CSV file, or a list of paths and labels, into a `Table`, however a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from spcl.errors import UserError
from spcl.images.columns import COLUMNS, Table, as_column_name
from spcl.images.listing import IMAGE_SUFFIXES

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 100
TINY_IMAGENET = "val_annotations.txt"  # whose lines end with a box
_WORD = re.compile(rf"^\S.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?!\S)|\S+", re.I)  # a path may have spaces
Line = tuple[int, list[str]]  # its number in the file, and its cells


def read_csv_table(file: Path, columns: Mapping[str, Sequence[str]] = COLUMNS) -> Table:
    """The header is the line that names the first of `columns` and most others, so a title may come before it."""
    try:
        text = file.read_bytes().decode("utf-8-sig")
        (_, header), *lines = _from_header(file, text, columns)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"Cannot read {file} as CSV in UTF-8 ({error}). Save it as “CSV UTF-8”.") from error
    for number, cells in lines:
        if any("\n" in cell and any(suffix in cell.lower() for suffix in IMAGE_SUFFIXES) for cell in cells):
            raise UserError(f"{file} has a quote that opens before line {number}, and swallows other rows. Close it.")
        if len(cells) > len(header):
            raise UserError(
                f"{file}, line {number}, has more cells than its {len(header)} column(s). Name every column in a "
                "header, separate them by commas, and quote a name that has a comma."
            )
        cells += [""] * (len(header) - len(cells))
    by_column = [[cells[place] for _, cells in lines] for place in range(len(header))]
    return Table(file, header, by_column, [number for number, _ in lines])


def _from_header(file: Path, text: str, columns: Mapping[str, Sequence[str]]) -> list[Line]:
    """The header and the lines under it. Without a header, the columns are a path and a label, or else unknown."""

    def rank(line: Line) -> tuple[bool, int, int]:
        found = [bool(set(map(as_column_name, line[1])) & set(names)) for names in columns.values()]
        return found[0], sum(found), len(line[1])

    tops = {each: list(islice(_split(text, each), MOST_TITLE_LINES)) for each in (*DELIMITERS, " ")}
    listed = [each for each, top in tops.items() if top and top[0][1][0].lower().endswith(IMAGE_SUFFIXES)]
    for delimiters in () if listed else (DELIMITERS, " "):  # spaces come last, since titles and headings have them
        if found := [(each, line) for each in delimiters for line in tops[each] if rank(line)[0]]:
            delimiter, header = max(found, key=lambda pair: rank(pair[1]))
            return [header, *(line for line in _split(text, delimiter) if line[0] > header[0] and line[1] != header[1])]
    if not listed and file.suffix.lower() != ".txt":
        return [(0, [])]
    delimiter = max(listed, key=lambda each: len(tops[each][0][1]), default=" ")
    return [
        (0, ["file_name", "label", *[""] * (4 if file.name.lower() == TINY_IMAGENET else 0)]),
        *_split(text, delimiter),
    ]


def _split(text: str, delimiter: str) -> Iterator[Line]:
    """Without blank lines, or blank cells at the end of a line."""
    lines = io.StringIO(text, newline="")
    if delimiter == " ":
        rows = ((number, _WORD.findall(line.strip())) for number, line in enumerate(lines, 1))
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = ((reader.line_num, row) for row in reader)
    for number, row in rows:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells
