"""Files that appear whole or not at all."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spcl.errors import UserError

FORMULA_STARTS = tuple("=+-@\t\r")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def printable(value: Any) -> Any:
    """Any JSON value, with the bytes of a file's name that are not UTF-8 spelt out, as CSV files here have them."""
    if isinstance(value, dict):
        return {printable(key): printable(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(printable, value))
    return value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Iterable[str] = ()) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(as_csv(rows, columns))


def as_csv(rows: Iterable[Mapping[str, Any]], columns: Iterable[str] = ()) -> bytes:
    """Columns come in the order of first use. Text that a spreadsheet would run as a formula gets a leading '."""
    rows, text = list(rows), io.StringIO()
    columns = list(dict.fromkeys([*columns, *(column for row in rows for column in row)]))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writerow({column: as_text(column) for column in columns})
    writer.writerows({column: as_text(value) for column, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8", "backslashreplace")


def as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def read_csv(path: Path) -> list[dict[str, str]]:
    """Column names come in lower case, blank rows are dropped, and `as_text` is undone."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = [row for row in csv.reader(file, skipinitialspace=True) if "".join(row).strip()] or [[]]
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"Cannot read {path} as CSV in UTF-8: {error}.") from error
    names, escaped = [name.strip().lower() for name in header], tuple(f"'{start}" for start in FORMULA_STARTS)
    cells = ([cell[1:] if cell.startswith(escaped) else cell for cell in row] for row in rows)
    return [dict(zip(names, row, strict=False)) for row in cells]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it and run again.") from error


def read_versioned(path: Path, readable: int) -> dict[str, Any]:
    """One of spcl's own JSON files, in a folder where a user's could have its name."""
    saved = read_json(path)
    if not isinstance(saved, dict) or "format" not in saved:
        raise UserError(f"{path} was not written by spcl, which needs that name. Move it, or choose another folder.")
    check_format(saved["format"], readable, path)
    return saved


def check_format(found: object, readable: int, path: Path) -> None:
    """`readable` is the latest format. Every earlier one is read too."""
    if found not in range(1, readable + 1):
        raise UserError(f"{path} has format {found}, and this spcl reads up to format {readable}. Upgrade spcl.")
