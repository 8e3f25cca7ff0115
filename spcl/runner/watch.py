"""Follow a run's jobs by their markers and logs, which works on a cluster too, and estimate the time left."""

import re
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from spcl.runner.job_logs import read_log
from spcl.runner.run import Run
from spcl.runner.timing import START_SECONDS, this_machine

CLUSTER = 10**6  # cores and GPUs, of which it is taken to have enough
_TRAINING_LEFT = re.compile(r"epoch \d+/\d+: .* ([\d:]+) left")


@dataclass
class WatchedJob:
    key: str
    stage: str
    label: str
    marker: Path
    log: Path
    inputs: list[str]
    expected: float  # seconds
    earlier_log: int | None  # the time of the log that an earlier attempt left
    started: float | None = None
    seconds: float | None = None  # once it is done
    foreseen: float | None = None  # the whole of its time, by its own account
    last_told: float | None = None

    @property
    def has_started(self) -> bool:
        return _modified(self.log) not in (None, self.earlier_log)


class Progress(NamedTuple):
    done: int
    total: int
    elapsed: float
    seconds_left: float
    running: list[str]

    @property
    def share(self) -> float:
        return self.elapsed / (self.elapsed + self.seconds_left)


class Watch:
    def __init__(self, run: Run, cores: int | None) -> None:
        """Make it before any job starts. `cores` is None on a cluster."""
        self.run, self.cores, self.notes = run, cores, list(run.notes())
        self.working_folder, self.folder = Path.cwd(), run.folder.absolute()
        self.began = time.monotonic()
        self.jobs: list[WatchedJob] = []  # inputs first
        machine = this_machine(run.plan.store, run.plan.request.settings.device, cores, or_any=cores is None)
        wants_gpus = any(job.cost.gpus for job in run.jobs.values())
        self.machine = machine if cores else replace(machine, cores=CLUSTER, gpus=CLUSTER * wants_gpus)
        self.logs: dict[str, Path] = {}  # by the job's name, for finished work too
        for key, job in (run.jobs | run.graph.jobs).items():
            log = self.folder / "logs" / job.stage / f"{run.graph.name(job)}.log"
            self.logs[f"{job.stage} {run.graph.labels[key]}"] = log
            if key in run.jobs and key not in run.skipped:
                self.jobs.append(
                    WatchedJob(
                        *(key, job.stage, run.graph.labels[key], run.graph.marker(job).absolute(), log),
                        inputs=[other.key for other in job.inputs.values()],
                        expected=self.machine.seconds(job),
                        earlier_log=_modified(log),
                    )
                )
        self.other_logs = {file: _modified(file) for file in self._other_logs()}

    def look(self) -> Progress:
        now, left, running = time.monotonic(), {}, []
        done = {job.key for job in self.jobs if job.seconds is not None}
        waiting = {job.key for job in self.jobs} - done
        for job in self.jobs:
            if job.key in waiting and waiting.isdisjoint(job.inputs):
                job.started = job.started or (now if job.has_started else None)
                if job.marker.exists():
                    job.seconds = now - (job.started or now) + 1
                    waiting.remove(job.key)
        for job in (job for job in self.jobs if job.key in waiting and job.started):
            messages = [message.text for message in read_log(job.log) if not message.kind]
            running.append(": ".join([f"{job.stage.replace('_', ' ')} {job.label}", *messages[-1:]]))
            if (own := _own_estimate(messages)) is not None and own != job.last_told:
                job.last_told, job.foreseen = own, now - (job.started or now) + own
        corrections = self._corrections()
        for job in (job for job in self.jobs if job.key in waiting):
            spent = now - (job.started or now)
            left[job.key] = max((job.foreseen or job.expected * corrections[job.stage]) - spent, spent / 20)
        seconds = self.machine.time_to_finish(self.run.jobs.values(), left)
        return Progress(len(self.jobs) - len(left), len(self.jobs), now - self.began, seconds, running)

    def logs_of_this_run(self) -> list[tuple[str, Path, bool]]:
        """Each with its job's name, and whether that job is known to be unfinished."""
        logs = [(f"{job.stage} {job.label}", job.log, not job.marker.exists()) for job in self.jobs if job.has_started]
        others = (file for file in self._other_logs() if _modified(file) != self.other_logs.get(file))
        return logs + [(file.stem, file, False) for file in others]

    def _other_logs(self) -> list[Path]:
        """Of the jobs that write the study's folder."""
        patterns = ("write_report.log", "update_study/*.log", "tables/*.log", "figures/*.log")
        return [file for pattern in patterns for file in (self.folder / "logs").glob(pattern)]

    def _corrections(self) -> dict[str, float]:
        """For each stage, the time that its jobs took over the time that was expected."""
        took: dict[str, float] = defaultdict(lambda: START_SECONDS)  # so that one brief job counts for little
        expected: dict[str, float] = defaultdict(lambda: START_SECONDS)
        for job in self.jobs:
            if seconds := job.seconds or job.foreseen:
                took[job.stage] += seconds
                expected[job.stage] += job.expected
        return {job.stage: took[job.stage] / expected[job.stage] for job in self.jobs}


def _own_estimate(messages: list[str]) -> float | None:
    """Training says after each epoch how long it has left."""
    found = next(filter(None, map(_TRAINING_LEFT.fullmatch, reversed(messages))), None)
    return sum(int(part) * 60**place for place, part in enumerate(reversed(found[1].split(":")))) if found else None


def _modified(file: Path) -> int | None:
    try:
        return file.stat().st_mtime_ns
    except FileNotFoundError:
        return None
