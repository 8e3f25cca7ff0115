"""One run of the workflow. It decides what is left to do, and writes the jobs' specs before any job starts."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spcl.config.presets import Request
from spcl.config.stages import EVALUATIONS
from spcl.errors import UserError, some
from spcl.files import read_json, write_json
from spcl.outputs import staleness
from spcl.outputs.cells import SAMPLES, TRAINING, Cell, data_result, parse_cell
from spcl.outputs.previous import Moves, with_snapshots
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import outdated_by
from spcl.outputs.study_folder import StudyFiles
from spcl.paths import JOBS, PREVIOUS, RESULTS, STUDY_FILE
from spcl.runner.graph import REPORT, UPDATE, JobGraph, marker_file, spec_file
from spcl.runner.publish import pending_file, publishing_lock, update_study
from spcl.runner.scope import EVERYTHING, Scope
from spcl.runner.study_state import describe_study
from spcl.runner.targets import choose_work, split_target
from spcl.runner.work_left import State
from spcl.store.execute import Spec
from spcl.store.jobs import Job, upstream
from spcl.store.registry import entry_names, using

RESULT_NAMES = (TRAINING, *EVALUATIONS, *SAMPLES)
# Any other job reads a user's files or settings, and finds their faults in a short time.
SLOW_STAGES = ("pretrain", "extract_silhouettes", "stylise_images")


class Run:
    def __init__(
        self,
        request: Request,
        targets: Sequence[str],
        retrain: Sequence[str] = (),
        scope: Scope = EVERYTHING,
        real: bool = True,
    ) -> None:
        """Only a `real` run writes anything."""
        self.folder, self.working_folder = RESULTS / request.study, Path.cwd()
        self.moves = Moves(self.folder)
        self._held = ExitStack()
        self._lock = FileLock(self.folder / JOBS / "lock", blocking=False, thread_local=False)
        self._replaced_file = self.folder / JOBS / "replacing.json"
        try:
            if real and self.folder.exists():  # a new study's folder is made only once its settings have passed
                self._take_lock()
            self.work = choose_work(request, targets, remember=real)
            self.plan = self.work.plan
            if real:
                entries = entry_names(self.plan.jobs.values())
                self._held.enter_context(using(self.plan.store, self.folder, entries))
            self._settle_work(retrain, scope)
            self.notes = list(self._notes())
            if real:
                self._require_imagenet()
                self._take_lock()
                self._prepare_folder()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Unlock the study. The locks are also released when the process ends, even by a kill."""
        self._held.close()
        self._lock.release(force=True)

    @property
    def update_marker(self) -> Path:
        return marker_file(self.folder, UPDATE, "study")

    @property
    def outputs_left(self) -> list[str]:
        """The files that this run makes, as Snakemake knows them."""
        files = [*self.results, *(file for item in self.report_items for file in item.files)]
        markers = [*map(self.graph.marker, self.jobs.values()), *([self.update_marker] if self.checks else [])]
        return [*map(str, markers), *(str(self.folder / file) for file in files)]

    @property
    def has_updated_study(self) -> bool:
        """False while the study is still as an earlier run left it."""
        return pending_file(self.folder).exists()

    def update_if_skipped(self) -> None:
        """--until leaves out the job that updates the study, without which new results would not reach it."""
        if not self.has_updated_study and any(Path(marker).exists() for marker in self.update["pending"]):
            update_study(self.update)

    def owes_report(self, has_failed: bool) -> bool:
        """Whether the run should end by writing the report from the results that the study has by now.

        A study that has had a report keeps an up-to-date one, whatever the targets. A failed run reports what finished.
        """
        is_expected = self._has_had_report or (has_failed and self.work.report in self.work.wanted_items)
        has_cells = any((self.folder / path).exists() for path in self.plan.results if parse_cell(path))
        if not (self.has_updated_study and is_expected and has_cells):
            return False
        return not all(staleness.is_up_to_date(self.folder, item) for item in self.work.report_items.values())

    def has_written(self, file: Path) -> bool:
        """Whether a job of this run wrote a log or the like. Times of files are compared, since clocks may differ."""
        try:
            return file.stat().st_mtime_ns >= self._began
        except FileNotFoundError:
            return False

    def spec(self, job: Job) -> Spec:
        return self.graph.spec(job, self.plan.store, self._replaced.get(job.key))

    def report_spec(self, item: ReportItem) -> Spec:
        return {"script": REPORT, "folder": str(self.folder), "name": item.name}

    def _notes(self) -> Iterator[str]:
        yield from self.update["study"]["notes"]
        if lost := self.state.lost:
            yield f"{some(lost)} cannot be restored, as the store has lost the weights. `spcl run --retrain CELL` can."
        if repeats := len((self._unfinished & set(self.jobs)) - self._forced):
            yield f"an earlier run left {repeats} forced job(s) to repeat. To drop that, delete {self._replaced_file}."
        yield from self._notes_on_leaving()
        for name in self.plan.datasets:
            path = data_result(name, "images")
            checked = self.state.result(path) if path in self.plan.results and path not in self.leaving else None
            if checked and (copied := {copy for _, copy in checked["details"]["duplicates"]}):
                yield f"{name}: {len(copied):,} held-out images are copies of training images, so scores are marked."

    def _notes_on_leaving(self) -> Iterator[str]:
        versions: dict[Cell, str | None] = {}
        for path, result in self.leaving.items():
            if found := parse_cell(path):
                versions[found[0]] = versions.get(found[0]) or outdated_by(result)
        when = " once this run's inputs have passed their checks" if self.checks else ""
        for version, count in Counter(versions.values()).items():
            how = f"by spcl {version}, which scored them otherwise" if version else "under other settings or images"
            then = "The changelog says what has changed" if version else "They come back with those settings"
            yield f"results of {count} cell(s) were made {how}, and move to {self.folder / PREVIOUS}{when}. {then}."

    def _take_lock(self) -> None:
        try:
            self._lock.acquire()
        except Timeout:
            raise UserError(
                f"Another run is working on {self.folder}. Wait for it, or give this one its own study=NAME."
            ) from None

    def _settle_work(self, retrain: Sequence[str], scope: Scope) -> None:
        work, plan = self.work, self.plan
        self.state = state = State(plan)
        wanted = upstream(plan.results[path] for path in work.wanted_results)
        self.skipped = set(wanted) - scope.allowed_keys(plan, wanted)  # by --until or --omit-from
        self._unfinished = self._unfinished_replacements()
        self._forced = scope.forced_keys(plan, wanted) | self._segments_to_retrain(retrain)
        keys = self._unfinished | self._forced | {job.key for job in self._deleted_evaluations()}
        self._replaced = {key: self._entry_id(job) for key, job in plan.jobs.items() if key in keys}
        redo = {key: job for key, job in wanted.items() if key in self._replaced}
        self.leaving = dict(self._results_of_other_recipes())
        self.jobs, self.results = state.work_left(work.wanted_results, redo, self._indexes() if self.leaving else ())
        self._has_had_report = any((place / "report.html").exists() for place in with_snapshots(self.folder))
        self.report_items = [item for item in work.wanted_items if not self._is_written(item)]
        self.graph = JobGraph(work, self.jobs)
        self.update = self._update_spec()
        # A study that has something to lose is updated only after these jobs have found no fault in the inputs.
        has_results = self.update["leaving"] or (self.folder / STUDY_FILE).exists()
        self.checks = [
            job for job in self.jobs.values() if has_results and _is_quick(job) and job.key not in self.skipped
        ]

    def _entry_id(self, job: Job) -> str | None:
        return (self.state.record(job) or {}).get("id")

    def _unfinished_replacements(self) -> set[str]:
        """The keys of entries that an earlier run was to make again, and did not get to."""
        jobs = self.plan.jobs
        saved = read_json(self._replaced_file) if self._replaced_file.exists() else {}
        keys = {key for key in saved if key in jobs and saved[key] == self._entry_id(jobs[key])}
        if any(job.key in keys and (self.folder / path).exists() for path, job in self.plan.results.items()):
            return {key for key in keys if saved[key]}  # those that had no entry were made, and the store emptied again
        return keys

    def _segments_to_retrain(self, cells: Sequence[str]) -> set[str]:
        """Repeating a --retrain that was stopped continues it."""
        keys: set[str] = set()
        for target in cells:
            found = parse_cell(split_target(target)[1])
            assert found, "the command line has checked that it names a cell"
            segments = [job for _, job in self.plan.network(found[0]).training]
            if segments[-1].key not in self._unfinished:
                keys |= {job.key for job in segments}
        return keys

    def _deleted_evaluations(self) -> Iterator[Job]:
        """Deleting an evaluation's file asks for it to be run again, not copied from the store."""
        for path in self.work.wanted_results:
            job = self.plan.results[path]
            gone = self.state.result(path) is None and staleness.read_inputs(self.folder, path) == job.key
            if gone and self.state.record(job) and job.stage.startswith("evaluate_"):
                yield job

    def _indexes(self) -> list[Job]:
        """The jobs that check this run's folders. No result moves to previous/ before they pass."""
        names = {path.split("/")[1] for path in self.work.wanted_results} - self.plan.unread
        return [self.plan.datasets[name].index for name in sorted(names) if self.plan.datasets[name].source.folder]

    def _is_written(self, item: ReportItem) -> bool:
        return all(
            self.results.isdisjoint(part.results) and staleness.is_up_to_date(self.folder, part, self.state.result)
            for part in self.work.parts_of([item])
        )

    def _results_of_other_recipes(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for file in [*self.folder.glob("cells/*/*/e*/seed*/*.json"), *self.folder.glob("data/*/*.json")]:
            path = file.relative_to(self.folder).as_posix()
            result = self.state.read(file) if file.stem in RESULT_NAMES else None
            if result and not (path in self.plan.results and self.plan.results[path].key == result["key"]):
                yield path, result

    def _update_spec(self) -> Spec:
        results, state = self.plan.results, self.state
        # A score of replaced weights leaves, even if it is not a target. A result that only lacks a file stays.
        remade = [
            path
            for path, job in results.items()
            if job.key in self.jobs or job.needs.get("encoder", job).key in self.jobs or not state.is_current(path)
        ]
        wanted = set(self.work.wanted_results) - set(remade)
        return {
            "script": UPDATE,
            "marker": str(self.update_marker),
            "store": str(self.plan.store),
            "folder": str(self.folder),
            "study": describe_study(self.plan, self.work.report_items.values()),
            "planned": {path: job.key for path, job in results.items()},
            "leaving": sorted({*self.leaving, *(path for path in remade if (self.folder / path).exists())}),
            "returning": {path: str(state.returning[path]) for path in sorted(wanted & set(state.returning))},
            "pending": self._pending_results(),
        }

    def _pending_results(self) -> dict[str, Any]:
        """The results that are left, by the marker of the job that makes them."""
        pending: dict[str, Any] = {}
        for path in sorted(self.results):
            job = self.plan.results[path]
            entry = {"store": str(self.plan.store), "stage": job.stage, "key": job.key, "paths": []}
            pending.setdefault(str(self.graph.marker(job)), entry)["paths"].append(path)
        return pending

    def _require_imagenet(self) -> None:
        absent = [name for name, dataset in self.plan.datasets.items() if not dataset.source.available]
        needed = upstream(self.jobs.values())
        if any(self.plan.datasets[name].index.key in needed for name in absent):
            others = ",".join(name for name in self.plan.datasets if name not in absent) or "imagenette,stl10"
            keys = {"preset": self.plan.request.preset} | self.plan.request.keys | {"datasets": others}
            pairs = (f"{key}={','.join(value) if isinstance(value, list) else value}" for key, value in keys.items())
            raise UserError(
                "imagenet100 needs your copy of ImageNet, which spcl cannot download: give imagenet=FOLDER.\n"
                f"For the other data sets, run: snakemake --cores all --config {shlex.join(pairs)}"
            )

    def _require_unedited_results(self) -> None:
        staying = set(self.work.wanted_results) - set(self.update["leaving"])
        if edited := [name for path in sorted(staying) for name in self.state.faulty_files(path)[1]]:
            raise UserError(
                f"{self.folder} has {some(edited)}, which has been edited or cut short since spcl wrote it. "
                "Move that away, and the next run restores it."
            )

    def _prepare_folder(self) -> None:
        """Write the specs. The study itself is updated here only if no inputs are left to check."""
        changes_report = self._has_had_report and bool(self.results or self.leaving)
        items = self.work.parts_of([self.work.report] if changes_report else self.report_items)
        study = StudyFiles(self.folder)
        study.require_free([*(name for item in items for name in item.files), *study.files_of_new(self.results)])
        self._require_unedited_results()
        write_json(self._replaced_file, self._replaced)
        self._began = self._replaced_file.stat().st_mtime_ns
        for key in self._forced & set(self.jobs):
            self.state.entry(self.jobs[key]).discard_partial()
        with publishing_lock(self.folder):
            pending_file(self.folder).unlink(missing_ok=True)
            self.graph.reset_markers()
        self.update_marker.parent.mkdir(exist_ok=True)
        self.update_marker.unlink(missing_ok=True)
        for job in self.jobs.values():
            write_json(spec_file(self.folder, job.stage, self.graph.name(job)), self.spec(job))
        for item in (*self.work.wanted_items, self.work.report):
            write_json(spec_file(self.folder, REPORT, item.name), self.report_spec(item))
        if self.checks:
            write_json(spec_file(self.folder, UPDATE, "study"), self.update)
        else:
            update_study(self.update)


def _is_quick(job: Job) -> bool:
    return not any(each.stage in SLOW_STAGES or "encoder" in each.needs for each in upstream([job]).values())
