"""Receipts say what each of a study's files was written from, so that none outlives its numbers."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spcl.files import read_json, write_json
from spcl.study import exhibits
from spcl.study.jobs import digest
from spcl.study.paths import JOBS

Result = Mapping[str, Any]


def read_receipt(folder: Path, name: str) -> Any:
    """Of a result, the key that it was published under. Of an exhibit, see `exhibit_receipt`."""
    return read_json(_file(folder, name)) if _file(folder, name).exists() else None


def write_receipt(folder: Path, name: str, receipt: Any) -> None:
    write_json(_file(folder, name), receipt)


def identify(result: Result) -> list[str]:
    """A result's key, and a digest of the numbers that it got under that key."""
    return [result["key"], digest([result["provenance"]["stamp"], result["metrics"]])]


def exhibit_receipt(exhibit: exhibits.Exhibit, read: Callable[[str], Result | None]) -> dict[str, Any]:
    return {
        "definition": digest([exhibits.VERSION, asdict(exhibit)]),
        "files": exhibit.files,
        "results": {path: identify(result) for path in exhibit.results if (result := read(path))},
    }


def remove_receipt(folder: Path, name: str) -> None:
    _file(folder, name).unlink(missing_ok=True)


def has_any(folder: Path) -> bool:
    return (folder / JOBS / "receipts").exists()


def outdated_exhibits(folder: Path, is_outdated: Callable[[str, list[str]], bool]) -> dict[Path, list[str]]:
    """The files of each exhibit that shows a result for whose path and identity `is_outdated` holds, by receipt."""
    found = {}
    for file in (folder / JOBS / "receipts" / "exhibits").glob("[!.]*.json"):
        try:
            receipt = read_json(file)
        except FileNotFoundError:  # a job beside this one has removed it
            continue
        if any(is_outdated(path, identity) for path, identity in receipt["results"].items()):
            found[file] = receipt["files"]
    return found


def _file(folder: Path, name: str) -> Path:
    return folder / JOBS / "receipts" / ("results" if name.endswith(".json") else "exhibits") / f"{digest(name)}.json"
