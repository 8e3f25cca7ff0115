"""Copy a result from the store into a study's folder, with its provenance."""

import shutil
from pathlib import Path
from typing import Any

from spcl.files import replacing, write_json
from spcl.study import receipts
from spcl.study.cells import parse_cell
from spcl.study.settings import KEYS
from spcl.study.state import RESULT_FORMAT
from spcl.study.store import Entry


def run(order: dict[str, Any]) -> None:
    entry, folder = Entry(Path(order["store"]), order["stage"], order["key"]), Path(order["folder"])
    found, identity = parse_cell(order["path"]), receipts.identify(_describe(entry))
    receipts.remove_exhibits(folder, lambda path, shown: path == order["path"] and shown != identity)
    copy_result(entry, folder / order["path"], **({"cell": found[0]._asdict()} if found else {}))
    receipts.write_receipt(folder, order["path"], entry.key)


def copy_result(entry: Entry, target: Path, **whose: Any) -> None:
    """The JSON comes last, since it is what says that the result is there."""
    for file in entry.folder.glob("result.*"):
        with replacing(target.with_suffix(file.suffix)) as scratch:
            shutil.copyfile(file, scratch)
    write_json(target, {"format": RESULT_FORMAT, **whose, **_describe(entry)})


def _describe(entry: Entry) -> dict[str, Any]:
    record = entry.require()
    jobs, details = record["jobs"], dict(record["summary"])
    return {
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
