"""What is done and what is left, judged from the store and the study's folder and never from file times."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from spcl.files import check_format, read_json
from spcl.study.jobs import Job
from spcl.study.plan import Plan
from spcl.study.store import Entry, Record

RESULT_FORMAT = 1
TRAINED_STAGES = ("pretrain", "evaluate_linear")  # making one of these again may give other weights


def read_result(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    result = read_json(path)
    check_format(result.get("format"), RESULT_FORMAT, path)
    return result


class State:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.record = cache(self._record)
        self.result = cache(lambda path: read_result(plan.folder / path))

    def entry(self, job: Job) -> Entry:
        return Entry(self.plan.store, job.stage, job.key)

    def _record(self, job: Job) -> Record | None:
        return self.entry(job).record()

    def is_stored(self, job: Job) -> bool:
        record = self.record(job)
        return record is not None and self._inputs_hold(job, record)

    def is_published(self, path: str, job: Job) -> bool:
        """Whether the study's file is this job's. It still is if the store has been cleared since."""
        result, record = self.result(path), self.record(job)
        if result is None or result["key"] != job.key:
            return False
        made = result["provenance"]
        return self._inputs_hold(job, made) and (record is None or record["stamp"] == made["stamp"])

    def _inputs_hold(self, job: Job, record: Record) -> bool:
        inputs = ((role, self.record(other)) for role, other in job.needs.items() if other.stage in TRAINED_STAGES)
        return all(found is None or found["stamp"] == record["input_stamps"][role] for role, found in inputs)

    def work_left(self, paths: Iterable[str], redo: Mapping[str, Job] = {}) -> tuple[dict[str, Job], set[str]]:
        """The jobs to run, by key, and the results among `paths` to publish. Jobs in `redo` are made again."""
        results = {path: self.plan.results[path] for path in paths}
        jobs: dict[str, Job] = {}

        def follows_new_weights(job: Job) -> bool:
            return any(other.stage in TRAINED_STAGES and other.key in jobs for other in job.needs.values())

        def require(job: Job) -> None:
            if job.key not in jobs and (job.key in redo or not self.is_stored(job) or follows_new_weights(job)):
                for other in job.inputs.values():
                    require(other)
                jobs[job.key] = job

        for job in redo.values():
            require(job)
        left = {path for path, job in results.items() if not self.is_published(path, job)}
        before = None
        while before != (before := (len(jobs), len(left))):  # new weights put finished scores out of date
            for path in sorted(left):
                require(results[path])
            left |= {path for path, job in results.items() if job.key in jobs or follows_new_weights(job)}
        return jobs, left
