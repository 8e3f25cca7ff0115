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
    record, target = entry.require(), folder / order["path"]
    for file in entry.folder.glob("result.*"):
        with replacing(target.with_suffix(file.suffix)) as scratch:
            shutil.copyfile(file, scratch)
    jobs, details = record["jobs"], dict(record["summary"])
    settings = {key: value for job in jobs for key, value in job["settings"].items() if key in KEYS}
    found = parse_cell(order["path"])
    result = {
        "format": RESULT_FORMAT,
        "key": entry.key,
        **({"cell": found[0]._asdict()} if found else {}),
        "metrics": details.pop("metrics", {}),
        "details": details,
        "provenance": {
            "settings": settings,
            "inputs": {f"{job['stage']}/{job['label']}": job["key"] for job in jobs[:-1]},
            **{name: jobs[-1][name] for name in ("code", "libraries", "hardware")},
            "entry": f"{entry.stage}/{entry.key}",
            "stamp": record["stamp"],
            "input_stamps": record["input_stamps"],
            "jobs": jobs,
        },
    }
    receipts.remove_exhibits(folder, lambda path, shown: path == order["path"] and shown != receipts.identify(result))
    write_json(target, result)
    receipts.write_receipt(folder, order["path"], entry.key)
