"""What is done and what is left, judged from the store and the study's folder and never from file times."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from spcl.outputs.previous import snapshots
from spcl.outputs.results import files_of, read_result
from spcl.outputs.study_folder import StudyFiles
from spcl.plan.study import Study
from spcl.store.entries import Entry, Record
from spcl.store.jobs import Job

TRAINED_STAGES = ("pretrain", "blend_weights", "evaluate_linear")  # making one of these again may give other weights


class State:
    def __init__(self, plan: Study) -> None:
        self.plan = plan
        self.record = cache(self._record)
        self.read = cache(read_result)
        self.result = cache(self._result)
        self.is_stored = cache(self._is_stored)
        self.returning: dict[str, Path] = {}  # the folder under previous/ of each result that only it still has
        self.lost: list[str] = []  # files of results that only training could restore
        self._files, self._snapshots = StudyFiles(plan.folder), snapshots(plan.folder)
        self._paths = {job.key: path for path, job in reversed(plan.results.items())}

    def entry(self, job: Job) -> Entry:
        return Entry(self.plan.store, job.stage, job.key)

    def _record(self, job: Job) -> Record | None:
        return self.entry(job).record()

    def _result(self, path: str) -> dict[str, Any] | None:
        """The study's result. If that is for other settings and the store lacks the job, a match from previous/."""
        job, result = self.plan.results[path], self.read(self.plan.folder / path)
        if (result and result["key"] == job.key) or self.record(job):
            return result
        for snapshot in self._snapshots:
            earlier = self.read(snapshot / path)
            if earlier and earlier["key"] == job.key and self._inputs_hold(job, earlier["provenance"]):
                self.returning[path] = snapshot.relative_to(self.plan.folder)
                return earlier
        return result

    def _is_stored(self, job: Job) -> bool:
        record = self.record(job)
        return record is not None and self._inputs_hold(job, record) and self.entry(job).is_whole()

    def is_current(self, path: str) -> bool:
        """Whether the study's result is the one that the plan asks for. Clearing the store does not change that."""
        job, result = self.plan.results[path], self.result(path)
        if result is None or result["key"] != job.key:
            return False
        made, record = result["provenance"], self.record(job)
        return self._inputs_hold(job, made) and (record is None or record["stamp"] == made["stamp"])

    def faulty_files(self, path: str) -> tuple[list[str], list[str]]:
        """The result's files that are missing, and those whose size has changed."""
        job, result, folder = self.plan.results[path], self.result(path), self.plan.folder
        if not result or not (folder / path).exists() or path in self.returning:
            return [], []
        sizes = {name: self._files.sizes(name) for name in files_of(path)}
        if not sizes[path] and (record := self.record(job)):  # spcl 0.2 recorded none, but the store has the same files
            is_its_source = record["jobs"][-1] == result["provenance"]["jobs"][-1]
            for file in self.entry(job).folder.glob("result.*") if is_its_source else ():
                sizes[path.removesuffix(".json") + file.suffix] = [file.stat().st_size]
        known = {name: folder / name for name in sizes if sizes[name]}
        missing = [name for name, file in known.items() if not file.exists()]
        edited = [name for name, file in known.items() if file.exists() and file.stat().st_size not in sizes[name]]
        return missing, edited

    def _needs_restoring(self, path: str) -> bool:
        """Whether a result's missing file must come from the store. Training is never repeated just for that."""
        if not (missing := self.faulty_files(path)[0]):
            return False
        for snapshot in self._snapshots:
            if self.read(snapshot / path) == self.result(path) and all((snapshot / name).exists() for name in missing):
                self.returning[path] = snapshot.relative_to(self.plan.folder)
                return False
        job = self.plan.results[path]
        training = job if job.stage in ("pretrain", "blend_weights") else job.needs.get("encoder")
        training = training and training.needs.get("trained", training)
        if training and not self.is_stored(job) and not self.is_stored(training):
            self.lost += missing
            return False
        return True

    def _inputs_hold(self, job: Job, record: Record) -> bool:
        stamps = ((role, self._stamp(other)) for role, other in job.needs.items() if other.stage in TRAINED_STAGES)
        return all(stamp in (None, record["input_stamps"][role]) for role, stamp in stamps)

    def _stamp(self, job: Job) -> str | None:
        """The digest of a job's weights, from the store or else from the study's result."""
        if record := self.record(job):
            return record["stamp"]
        result = self.result(self._paths[job.key]) if job.key in self._paths else None
        return result["provenance"]["stamp"] if result and result["key"] == job.key else None

    def work_left(
        self, paths: Iterable[str], redo: Mapping[str, Job] = {}, also: Iterable[Job] = ()
    ) -> tuple[dict[str, Job], set[str]]:
        """The jobs to run, by key and inputs first, and the results among `paths` to publish.

        Jobs in `redo` are made again, and those in `also` are made even if no result needs them.
        """
        results = {path: self.plan.results[path] for path in paths}
        jobs: dict[str, Job] = {}

        def follows_new_weights(job: Job) -> bool:
            return any(other.stage in TRAINED_STAGES and other.key in jobs for other in job.needs.values())

        def require(job: Job) -> None:
            if job.key not in jobs and (job.key in redo or not self.is_stored(job) or follows_new_weights(job)):
                for other in job.inputs.values():
                    require(other)
                jobs[job.key] = job

        for job in (*also, *redo.values()):
            require(job)
        left = {path for path in results if not self.is_current(path) or self._needs_restoring(path)}
        changed = True
        while changed:  # new weights put finished scores out of date
            counts = (len(jobs), len(left))
            for path in sorted(left):
                require(results[path])
            left |= {path for path, job in results.items() if job.key in jobs or follows_new_weights(job)}
            changed = counts != (len(jobs), len(left))
        return jobs, left
