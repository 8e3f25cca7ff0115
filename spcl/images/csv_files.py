"""Read a CSV file into a `Table`, however a spreadsheet saved it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from spcl.errors import UserError
from spcl.images.listing import IMAGE_SUFFIXES
from spcl.images.tables import COLUMNS, Table, as_column_name

SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
Lines = list[tuple[int, list[str]]]  # each with its number in the file


def is_csv(images: Path) -> bool:
    return images.suffix.lower() in SUFFIXES and not images.is_dir()


def read_csv_table(file: Path, usual_header: str = "path,label") -> Table:
    """A title may come before the header. The delimiter is the one that sets the usual first column apart."""
    first = usual_header.partition(",")[0]
    try:
        text = file.read_bytes().decode("utf-8-sig")
        found = [_from_header(text, delimiter, COLUMNS.get(first, [first])) for delimiter in DELIMITERS]
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"Cannot read {file} as CSV in UTF-8 ({error}). Save it as “CSV UTF-8”.") from error
    if not any(found):
        raise UserError(f"{file} has no column named {first}. Give it a header such as {usual_header}, in UTF-8.")
    (_, header), *lines = max(filter(None, found), key=lambda lines: len(lines[0][1]))
    width = max(place for place, name in enumerate(header, 1) if name)
    for number, cells in lines:
        if any("\n" in cell and any(suffix in cell.lower() for suffix in IMAGE_SUFFIXES) for cell in cells):
            raise UserError(f"{file} has a quote that opens before line {number}, and swallows other rows. Close it.")
        if any(cells[width:]):
            raise UserError(f"{file}, line {number}, has more cells than the header. Quote a name that has a comma.")

    def read_column(place: int) -> list[str]:
        return [cells[place] if place < len(cells) else "" for _, cells in lines]

    return Table(file, header, read_column, [number for number, _ in lines])


def _from_header(text: str, delimiter: str, names: Sequence[str]) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    header = next((line for line in lines if set(map(as_column_name, line[1])) & set(names)), None)
    return [header, *(line for line in lines if any(line[1]) and line[1] != header[1])] if header else []
