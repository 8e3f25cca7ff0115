"""Record what each result, table and figure of a study was written from, to detect stale files."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spcl.digests import digest
from spcl.files import read_json, write_json
from spcl.outputs.report_items import VERSION, ReportItem
from spcl.outputs.results import Result, read_result
from spcl.paths import JOBS

RECORDS = f"{JOBS}/receipts"


def read_inputs(folder: Path, name: str) -> Any:
    """For a result, the key that it was published under. For a report item, see `item_inputs`."""
    return read_json(_file(folder, name)) if _file(folder, name).exists() else None


def record_inputs(folder: Path, name: str, inputs: Any) -> None:
    write_json(_file(folder, name), inputs)


def forget_inputs(folder: Path, name: str) -> None:
    _file(folder, name).unlink(missing_ok=True)


def identify(result: Result) -> list[str]:
    """A result's key, and a digest of the numbers that it got under that key."""
    return [result["key"], digest([result["provenance"]["stamp"], result["metrics"]])]


def item_inputs(item: ReportItem, read: Callable[[str], Result | None]) -> dict[str, Any]:
    return {
        "definition": digest([VERSION, asdict(item)]),
        "files": item.files,
        "results": {path: identify(result) for path in item.results if (result := read(path))},
    }


def is_up_to_date(folder: Path, item: ReportItem, read: Callable[[str], Result | None] | None = None) -> bool:
    """Whether an item's files are there, and show the results that `read` gives, or else those in the folder."""
    inputs = item_inputs(item, read or (lambda path: read_result(folder / path)))
    return all((folder / file).exists() for file in item.files) and read_inputs(folder, item.name) == inputs


def answer_file(folder: Path, name: str) -> Path:
    """What the terminal shows of a report item. It is up to date whenever the item is."""
    return folder / JOBS / "answers" / f"{digest(name)}.txt"


def has_records(folder: Path) -> bool:
    return (folder / RECORDS).exists()


def item_records(folder: Path) -> dict[Path, dict[str, Any]]:
    """The `item_inputs` of each item that has been written, by the file that holds them."""
    return {file: read_json(file) for file in (folder / RECORDS / "exhibits").glob("[!.]*.json")}


def _file(folder: Path, name: str) -> Path:
    return folder / RECORDS / ("results" if name.endswith(".json") else "exhibits") / f"{digest(name)}.json"
