"""Run one job: lock its entry, call its stage's script, and record what made it."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import Timeout

from spcl.config.settings import Settings
from spcl.config.stages import STAGE_VERSIONS
from spcl.errors import UserError
from spcl.files import printable, write_text
from spcl.store.entries import Entry
from spcl.store.jobs import Job, upstream
from spcl.store.provenance import describe_machine
from spcl.store.tasks import Task

Spec = dict[str, Any]  # all that a job needs to know, as JSON
log = logging.getLogger(__name__)


def job_spec(job: Job, store: Path, replaces: str | None = None) -> Spec:
    """If the job's entry exists and has the id `replaces`, it is made again."""
    return {
        **{name: getattr(job, name) for name in ("stage", "key", "label", "settings", "options")},
        "off": Settings().pick(*job.off),
        "version": STAGE_VERSIONS[job.stage],
        "store": str(store),
        "inputs": {role: [other.stage, other.key] for role, other in job.inputs.items()},
        "needs": list(job.needs),
        "replaces": replaces,
    }


def run_jobs(jobs: Iterable[Job], store: Path, threads: int, done: Container[str] = ()) -> None:
    """Run `jobs` and their inputs in this process. Those whose keys are `done` are not checked."""
    run_specs((job_spec(job, store) for key, job in upstream(jobs).items() if key not in done), threads)


def run_specs(specs: Iterable[Spec], cores: int, on_finish: Callable[[Spec], None] = lambda spec: None) -> None:
    """Run jobs in turn, without Snakemake. A job takes all of `cores`, unless its spec asks for fewer threads."""
    for spec in specs:
        if spec["replaces"] or Entry(Path(spec["store"]), spec["stage"], spec["key"]).record() is None:
            log.info("%s: %s", spec["stage"].replace("_", " "), spec["label"])
        make_entry(spec, min(cores, spec["cost"]["threads"]) if "cost" in spec else cores, None)
        on_finish(spec)


def make_entry(spec: Spec, threads: int, log_file: Path | None) -> bool:
    """Run the job of `spec`. Returns False if the store has its entry already."""
    store = Path(spec["store"])
    entry = Entry(store, spec["stage"], spec["key"])
    lock = entry.lock()
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("another run on this store is making the same entry; waiting for it")
        lock.acquire()
    try:
        entry.failure.unlink(missing_ok=True)
        inputs = {role: Entry(store, *name) for role, name in spec["inputs"].items()}
        return _make(entry, spec, inputs, threads)
    except Exception:
        with suppress(OSError):  # on a full disk, the first error is the one to report
            write_text(entry.failure, printable(str(log_file.absolute())) if log_file else "")
        raise
    finally:
        lock.release()


def _make(entry: Entry, spec: Spec, inputs: dict[str, Entry], threads: int) -> bool:
    records = {role: other.require() for role, other in inputs.items()}
    stamps = {role: records[role]["stamp"] for role in spec["needs"]}
    encoders = {record["input_stamps"].get("encoder") for record in records.values()}
    if "encoder" in stamps and encoders - {None, stamps["encoder"]}:
        raise UserError("Another run on this store has trained the network again since this one began. Run again.")
    made = entry.record()
    if made and made["input_stamps"] == stamps and made["id"] != spec["replaces"]:
        if entry.is_whole():
            return False
        log.info("%s has lost a file or a part of one, and is made again", entry.folder)
    if spec["version"] != STAGE_VERSIONS[entry.stage]:
        raise UserError("spcl was upgraded while this job waited. Start the run again.")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(threads)
    entry.begin(spec["label"])
    options = {"device": "cpu", **spec["options"], "threads": threads}
    folders = {role: other.folder for role, other in inputs.items()}
    task = Task(spec["off"] | spec["settings"], options, folders, entry.partial)
    script = import_module(f"spcl.scripts.{entry.stage}")
    started = time.perf_counter()
    summary = script.run(task) or {}
    own = {name: spec[name] for name in ("stage", "version", "key", "label", "settings")}
    own |= {"seconds": round(time.perf_counter() - started, 2), **describe_machine(threads, options["device"])}
    lineage = {job["key"]: job for record in records.values() for job in record["jobs"]}
    jobs = [*lineage.values(), own]
    entry.finish({"id": uuid.uuid4().hex, "summary": summary, "input_stamps": stamps, "jobs": jobs})
    return True
