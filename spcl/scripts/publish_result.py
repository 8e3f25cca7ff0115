"""Copy a result from the store into a study's folder, with its provenance."""

import shutil
from pathlib import Path
from typing import Any

from spcl.files import write_json
from spcl.study import receipts
from spcl.study.cells import parse_cell
from spcl.study.settings import KEYS
from spcl.study.state import RESULT_FORMAT, read_result
from spcl.study.store import Entry, Record
from spcl.study.study_files import StudyFiles


def run(order: dict[str, Any]) -> None:
    """A result that is already there gets only the files that it lacks. Any other in its place moves to previous/."""
    entry, path = Entry(Path(order["store"]), order["stage"], order["key"]), order["path"]
    study = StudyFiles(Path(order["folder"]))
    there, found = read_result(study.folder / path), parse_cell(path)
    if there and there["key"] == entry.key and entry.record() is None:
        return
    record = entry.require()
    result = _describe(entry, record, **({"cell": found[0]._asdict()} if found else {}))
    files = entry.result_files(record)
    if there != result:
        study.require_free({}, [path])
        identity = receipts.identify(result)
        study.retire_results([path], lambda shown, shown_identity: shown == path and shown_identity != identity)
    for file in files:
        if not (study.folder / (name := path.removesuffix(".json") + file.suffix)).exists():
            study.copy_in(name, file)
    if there != result:
        with study.own.writing(path) as scratch:
            write_json(scratch, result)
    receipts.write_receipt(study.folder, path, entry.key)


def copy_result(entry: Entry, target: Path, **whose: Any) -> None:
    """Into a folder that has no such result yet."""
    record = entry.require()
    write_json(target, _describe(entry, record, **whose))
    for file in entry.result_files(record):
        shutil.copyfile(file, target.with_suffix(file.suffix))


def _describe(entry: Entry, record: Record, **whose: Any) -> dict[str, Any]:
    jobs, details = record["jobs"], dict(record["summary"])
    return {
        "format": RESULT_FORMAT,
        **whose,
        "key": entry.key,
        "metrics": details.pop("metrics", {}),
        "details": details,
        "provenance": {
            "settings": {key: value for job in jobs for key, value in job["settings"].items() if key in KEYS},
            "inputs": {f"{job['stage']}/{job['label']}": job["key"] for job in jobs[:-1]},
            **{name: jobs[-1][name] for name in ("code", "libraries", "hardware")},
            "entry": f"{entry.stage}/{entry.key}",
            "stamp": record["stamp"],
            "input_stamps": record["input_stamps"],
            "jobs": jobs,
        },
    }
