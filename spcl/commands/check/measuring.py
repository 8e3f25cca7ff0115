"""Run one trial in a process of its own, as a study would, and time it."""

import logging
import multiprocessing
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from spcl.errors import UserError, describe_failure
from spcl.files import read_csv
from spcl.runner.timing import Rate
from spcl.startup import prepare_process
from spcl.store.entries import Entry
from spcl.store.execute import Spec, job_spec, make_entry
from spcl.store.jobs import Job

LONGEST_REPEATED = 30  # seconds
LARGER = 4
OFFLINE = "If this node has no network, first run the study on one that has, with --until download."
KILLED = "Its process was killed, most likely for lack of memory. Ask for more, or lower batch_size."


class Outcome(NamedTuple):
    measured: Rate | None = None
    remarks: tuple[str, ...] = ()
    fault: str = ""


def measure(job: Job, store: Path, threads: int) -> Outcome:
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare_process) as process:
            return process.submit(_run, job_spec(job, store), threads, job.cost.work, time.monotonic()).result()
    except BrokenProcessPool:
        return Outcome(fault=KILLED)


def _run(spec: Spec, threads: int, work: float, started: float) -> Outcome:
    """`started` is before this process was, since a study's job pays for that too."""
    warnings = BufferingHandler(sys.maxsize)
    logging.getLogger("spcl").addHandler(warnings)
    logging.getLogger("spcl").propagate = False
    try:
        make_entry(spec, threads, None)
        whole_seconds = time.monotonic() - started
        seconds, remarks = _steady_seconds(spec, threads)
        remarks += _try_known_picture(spec, threads)
    except (UserError, OSError) as error:
        return Outcome(fault=describe_failure(error) + (f" {OFFLINE}" if spec["stage"] == "download" else ""))
    except Exception as error:  # whatever would end the real job is what a check is for
        return Outcome(fault=f"{type(error).__name__}: {error}")
    import torch

    from spcl.devices import peak_memory_mb

    gpu_mb = torch.cuda.max_memory_reserved() / 1e6 if torch.cuda.is_initialized() else 0
    # Any other warning is about the sample.
    remarks += dict.fromkeys(each.getMessage() for each in warnings.buffer if "compiling" in each.getMessage())
    rate = Rate(max(0, whole_seconds - seconds), seconds / (work or 1), peak_memory_mb(with_children=True), gpu_mb)
    return Outcome(rate, tuple(remarks))


def _steady_seconds(spec: Spec, threads: int) -> tuple[float, list[str]]:
    """The time that grows with a job's size. What is left, such as importing and compiling, is paid once."""
    entry, settings = Entry(Path(spec["store"]), spec["stage"], spec["key"]), spec["settings"]
    if spec["stage"] == "download":  # it is in the study's own store now
        return 0, []
    if spec["stage"] == "pretrain" and settings["history"]:
        log = read_csv(entry.folder / "result.csv")
        speed = fmean(float(row["images_per_second"]) for row in log[1:])
        return len(log) * fmean(float(row["seconds"]) for row in log[1:]), [f"{speed:,.0f} images a second"]

    def again(**changes: int) -> float:
        make_entry(spec | {"replaces": entry.require()["id"], "settings": settings | changes}, threads, None)
        return entry.require()["jobs"][-1]["seconds"]

    # These two are far longer in a study, so loading their networks must not count. A larger run gives the slope.
    if settings.get("probe") == "sgd":
        return max(0, again(probe_epochs=LARGER) - again()) / (LARGER - 1), []
    if settings.get("shards", 0) >= LARGER:
        shards = settings["shards"] // LARGER
        return max(0, again(shards=shards) - again()) / (settings["shards"] / shards - 1), []
    at_first = entry.require()["jobs"][-1]["seconds"]
    return again() if at_first <= LONGEST_REPEATED else at_first, []


def backend_of(settings: Mapping[str, Any]) -> Any:
    """The name of a job's way to make silhouettes or styles, if it has one."""
    return settings.get("backend") or settings.get("style_transfer")


def _try_known_picture(spec: Spec, threads: int) -> list[str]:
    backend = backend_of(spec["settings"])
    if "weights" not in spec["inputs"] or not (spec["stage"] == "extract_silhouettes" or backend == "adain"):
        return []
    from spcl.commands.check.known_pictures import check_adain, check_silhouettes
    from spcl.devices import claim_device

    weights = Entry(Path(spec["store"]), *spec["inputs"]["weights"]).folder
    device = claim_device(spec["options"]["device"], threads)
    return [check_adain(weights, device) if backend == "adain" else check_silhouettes(backend, weights, device)]
