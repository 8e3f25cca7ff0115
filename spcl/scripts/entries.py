"""Making one entry of the store: its lock, its script, and the record of what made it."""

import logging
import os
import time
import uuid
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import Timeout

from spcl.errors import UserError
from spcl.files import printable, write_text
from spcl.scripts.provenance import describe_machine
from spcl.study.jobs import STAGE_VERSIONS, Task
from spcl.study.store import Entry

log = logging.getLogger(__name__)


def make_entry(order: dict[str, Any], threads: int, log_file: Path | None) -> bool:
    """False if the store has it already."""
    store = Path(order["store"])
    entry = Entry(store, order["stage"], order["key"])
    lock = entry.lock()
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("another run on this store is making the same entry; waiting for it")
        lock.acquire()
    try:
        entry.failure.unlink(missing_ok=True)
        inputs = {role: Entry(store, *name) for role, name in order["inputs"].items()}
        return _make(entry, order, inputs, threads)
    except Exception:
        with suppress(OSError):  # on a full disk, the first error is the one to report
            write_text(entry.failure, printable(str(log_file.absolute())) if log_file else "")
        raise
    finally:
        lock.release()


def _make(entry: Entry, order: dict[str, Any], inputs: dict[str, Entry], threads: int) -> bool:
    records = {role: other.require() for role, other in inputs.items()}
    stamps = {role: records[role]["stamp"] for role in order["needs"]}
    made = entry.record()
    if made and made["input_stamps"] == stamps and made["id"] != order["replaces"]:
        if entry.is_whole():
            return False
        log.warning("%s has lost a file or a part of one, and is made again", entry.folder)
    if order["version"] != STAGE_VERSIONS[entry.stage]:
        raise UserError("spcl was upgraded while this job waited. Start the run again.")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(threads)
    entry.begin(order["label"])
    options = {"device": "cpu", **order["options"], "threads": threads}
    task = Task(order["settings"], options, {role: other.folder for role, other in inputs.items()}, entry.partial)
    script = import_module(f"spcl.scripts.{entry.stage}")
    started = time.perf_counter()
    summary = script.run(task) or {}
    own = {name: order[name] for name in ("stage", "version", "key", "label", "settings")}
    own |= {"seconds": round(time.perf_counter() - started, 2), **describe_machine(threads)}
    lineage = {job["key"]: job for record in records.values() for job in record["jobs"]}
    jobs = [*lineage.values(), own]
    entry.finish({"id": uuid.uuid4().hex, "summary": summary, "input_stamps": stamps, "jobs": jobs})
    return True
