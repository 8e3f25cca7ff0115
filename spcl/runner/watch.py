"""Follow a run's jobs by their files, which works on a cluster too, and estimate the time left."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from spcl.files import read_json
from spcl.runner.job_logs import read_log
from spcl.runner.run import Run
from spcl.runner.timing import START_SECONDS, this_machine
from spcl.store.entries import PROGRESS
from spcl.store.jobs import Job

CLUSTER = 10**6  # cores and GPUs, of which it is taken to have enough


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
        """`cores` is None on a cluster."""
        self.run, self.cores, self.began = run, cores, time.time()
        machine = this_machine(run.plan.store, run.plan.settings.device, cores, or_any=cores is None)
        wants_gpus = any(job.cost.gpus for job in run.jobs.values())
        self.machine = machine if cores else replace(machine, cores=CLUSTER, gpus=CLUSTER if wants_gpus else 0)
        # All of these are by key, inputs first.
        self.expected = {key: self.machine.seconds(job) for key, job in run.jobs.items() if key not in run.skipped}
        self._unfinished = {key: run.jobs[key] for key in self.expected}
        self._started: dict[str, float] = {}
        self._seconds: dict[str, float] = {}  # a job's whole time, once it is done or has said when it will be

    def look(self) -> Progress:
        now, rates = time.time(), self._rates()
        for job in list(self._unfinished.values()):
            if not any(other.key in self._unfinished for other in job.inputs.values()):
                self._look_at(job, now)
        left, running = {}, []
        for key, job in self._unfinished.items():
            spent = now - self._started.get(key, now)
            left[key] = max(self._seconds.get(key, self.expected[key] * rates[job.stage]) - spent, spent / 20)
            if key in self._started:
                latest = read_log(self.run.graph.log(job))["info"][-1:]
                running.append(": ".join([self.run.graph.title(job), *latest]))
        seconds = self.machine.time_to_finish(self.run.jobs.values(), left)
        return Progress(len(self.expected) - len(left), len(self.expected), now - self.began, seconds, running)

    def _look_at(self, job: Job, now: float) -> None:
        run, progress = self.run, self.run.state.entry(job).partial / PROGRESS
        if run.has_written(run.graph.log(job)):
            self._started.setdefault(job.key, now)
        started = self._started.get(job.key, now)
        if (run.working_folder / run.graph.marker(job)).exists():
            self._seconds[job.key] = now - started + 1
            del self._unfinished[job.key]
        elif run.has_written(progress):
            with suppress(FileNotFoundError):  # the job has just finished
                self._seconds[job.key] = read_json(progress)["ends_at"] - started

    def _rates(self) -> dict[str, float]:
        """For each stage, the time that its jobs took over the time that was expected."""
        took: dict[str, float] = defaultdict(lambda: START_SECONDS)  # so that one brief job counts for little
        expected: dict[str, float] = defaultdict(lambda: START_SECONDS)
        for key, seconds in self._seconds.items():
            took[self.run.jobs[key].stage] += seconds
            expected[self.run.jobs[key].stage] += self.expected[key]
        return {job.stage: took[job.stage] / expected[job.stage] for job in self._unfinished.values()}
