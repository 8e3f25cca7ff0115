"""One run of the workflow: it settles what is left to do, and writes the orders before any job starts."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, get_args

from filelock import FileLock, Timeout

from spcl.errors import UserError, some
from spcl.files import read_json, write_json
from spcl.study import receipts
from spcl.study.cells import SAMPLES, TRAINING, Cell, data_result, parse_cell
from spcl.study.exhibits import Exhibit
from spcl.study.jobs import Job
from spcl.study.memory import describe_study
from spcl.study.orders import UPDATE, Order, draw_up_orders, marker_file, order_file, update_marker
from spcl.study.paths import JOBS, PREVIOUS, RESULTS, STUDY_FILE
from spcl.study.plan import upstream
from spcl.study.presets import Request
from spcl.study.registry import entry_names, using
from spcl.study.settings import Evaluation
from spcl.study.state import State, read_result
from spcl.study.study_files import StudyFiles, update_study
from spcl.study.targets import choose_work, split_target
from spcl.study.versions import outdated_by

RESULT_NAMES = (TRAINING, *get_args(Evaluation), *SAMPLES)
# Any other job reads a user's files or settings, and finds their faults in a short time.
SLOW_STAGES = ("pretrain", "extract_silhouettes", "stylise_images")


class Run:
    def __init__(
        self, request: Request, targets: Sequence[str], retrain: Sequence[str], real: bool, force: bool = False
    ) -> None:
        """Only a `real` run writes anything. With `force`, evaluations among the targets are run again."""
        self.folder = RESULTS / request.study
        self._files = StudyFiles(self.folder)
        self._held = ExitStack()
        self._lock = FileLock(self.folder / JOBS / "lock", blocking=False, thread_local=False)
        self._replaced_file = self.folder / JOBS / "replacing.json"
        try:
            if real and self.folder.exists():  # a new study's folder is made only once its settings have passed
                self._take_lock()
            self.work = choose_work(request, targets, remember=real)
            self.plan = self.work.plan
            if real:
                entries = entry_names(upstream(self.plan.results.values()).values())
                self._held.enter_context(using(self.plan.store, self.folder, entries))
            self._settle_work(retrain, targets if force else ())
            if real:
                self._require_imagenet()
                self._take_lock()
                self._prepare_folder()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let another run have the study. The end of the process does too, however it comes."""
        self._held.close()
        self._lock.release(force=True)

    @property
    def outputs_left(self) -> list[str]:
        """The files that this run makes, as Snakemake knows them."""
        files = [*self.results, *(file for exhibit in self.exhibits for file in exhibit.files)]
        markers = [marker_file(self.folder, job) for job in self.jobs.values()]
        markers += [update_marker(self.folder)] if UPDATE in self.orders else []
        return [*map(str, markers), *(str(self.folder / file) for file in files)]

    @property
    def has_updated_study(self) -> bool:
        """False while the study is still as an earlier run left it."""
        return UPDATE not in self.orders or update_marker(self.folder).exists()

    def notes(self) -> Iterator[str]:
        yield from self.plan.notes()
        if lost := self.state.lost:
            yield f"{some(lost)} cannot be restored, as the store has lost the weights. `spcl run --retrain CELL` can."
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
        when = " once this run's inputs have passed their checks" if UPDATE in self.orders else ""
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

    def _settle_work(self, retrain: Sequence[str], forced: Sequence[str]) -> None:
        work, plan = self.work, self.plan
        self.state = state = State(plan)
        self._replaced = self._entries_to_replace(retrain, forced)
        wanted = upstream(plan.results[path] for path in work.wanted_results)
        redo = {key: job for key, job in wanted.items() if key in self._replaced}
        self.leaving = dict(self._results_of_other_recipes())
        self.jobs, self.results = state.work_left(work.wanted_results, redo, self._indexes() if self.leaving else ())
        self.exhibits = [exhibit for exhibit in work.wanted_exhibits if not self._is_written(exhibit)]
        self._update = self._order_update()
        checks = [
            job for job in self.jobs.values() if not any(each.stage in SLOW_STAGES for each in upstream([job]).values())
        ]
        waits = checks and (self._update["leaving"] or (self.folder / STUDY_FILE).exists())
        self.orders = dict(
            draw_up_orders(work, self.jobs, self.results, self._replaced, self._update if waits else None, checks)
        )

    def _entries_to_replace(self, retrain: Sequence[str], forced: Sequence[str]) -> dict[str, str | None]:
        """The id, if any, of each entry that is to be made again, by key. One that a kill left undone still is."""
        jobs = upstream(self.plan.results.values())
        ids = {key: (self.state.record(job) or {}).get("id") for key, job in jobs.items()}
        saved = read_json(self._replaced_file) if self._replaced_file.exists() else {}
        keys = {key for key in saved if key in ids and saved[key] == ids[key]}
        if any(job.key in keys and (self.folder / path).exists() for path, job in self.plan.results.items()):
            keys = {key for key in keys if saved[key]}  # those that had no entry were made, and the store emptied again
        for target in retrain:
            found = parse_cell(split_target(target)[1])
            assert found, "the command line has checked that it names a cell"
            stretches = self.plan.planner(found[0].dataset).training(found[0])
            if stretches[-1].key not in keys:
                keys |= {job.key for job in stretches}
        keys |= {job.key for job in self._evaluations_to_repeat({split_target(target)[1] for target in forced})}
        return {key: ids[key] for key in keys}

    def _evaluations_to_repeat(self, forced: set[str]) -> Iterator[Job]:
        """Deleting an evaluation's file asks for it to be run again, not copied from the store."""
        for path in self.work.wanted_results:
            job = self.plan.results[path]
            gone = self.state.result(path) is None and receipts.read_receipt(self.folder, path) == job.key
            if ((gone and self.state.record(job)) or path in forced) and job.stage.startswith("evaluate_"):
                yield job

    def _indexes(self) -> list[Job]:
        """The checks of the folders that this run reads. No result leaves before them, whatever the target."""
        names = {path.split("/")[1] for path in self.work.wanted_results} - self.plan.unread
        return [self.plan.planner(name).data.index for name in sorted(names) if self.plan.datasets[name].source.folder]

    def _is_written(self, exhibit: Exhibit) -> bool:
        return all(
            self.results.isdisjoint(part.results)
            and all((self.folder / file).exists() for file in part.files)
            and receipts.read_receipt(self.folder, part.name) == receipts.exhibit_receipt(part, self.state.result)
            for part in self.work.parts_of([exhibit])
        )

    def _results_of_other_recipes(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for file in [*self.folder.glob("cells/*/*/e*/seed*/*.json"), *self.folder.glob("data/*/*.json")]:
            path = file.relative_to(self.folder).as_posix()
            result = read_result(file) if file.stem in RESULT_NAMES else None
            if result and not (path in self.plan.results and self.plan.results[path].key == result["key"]):
                yield path, result

    def _order_update(self) -> Order:
        results, state = self.plan.results, self.state
        # Wanted or not, no score may stay beside those of another network. One that only lacks a file stays.
        remade = [
            path
            for path, job in results.items()
            if job.key in self.jobs or job.needs.get("encoder", job).key in self.jobs or not state.is_current(path)
        ]
        wanted = set(self.work.wanted_results) - set(remade)
        return {
            "script": UPDATE[0],
            "store": str(self.plan.store),
            "folder": str(self.folder),
            "study": describe_study(self.plan, self.work.exhibits.values()),
            "planned": {path: job.key for path, job in results.items()},
            "leaving": sorted({*self.leaving, *(path for path in remade if (self.folder / path).exists())}),
            "returning": {path: str(state.returning[path]) for path in sorted(wanted & set(state.returning))},
            "exhibits": {part.name: part.files for part in self.work.parts_of(self.exhibits)},
        }

    def _require_imagenet(self) -> None:
        absent = [name for name, dataset in self.plan.datasets.items() if not dataset.source.available]
        needed = upstream(self.jobs.values())
        if any(self.plan.planner(name).data.index.key in needed for name in absent):
            others = ",".join(name for name in self.plan.datasets if name not in absent) or "imagenette,stl10"
            keys = {"preset": self.plan.request.preset} | self.plan.request.keys | {"datasets": others}
            typed = (f"{key}={','.join(value) if isinstance(value, list) else value}" for key, value in keys.items())
            raise UserError(
                "imagenet100 needs your copy of ImageNet, which spcl cannot download: give imagenet=FOLDER.\n"
                f"For the other data sets, run: snakemake --cores all --config {shlex.join(typed)}"
            )

    def _require_unedited_results(self) -> None:
        staying = set(self.work.wanted_results) - set(self._update["leaving"])
        if edited := [name for path in sorted(staying) for name in self.state.faulty_files(path)[1]]:
            raise UserError(
                f"{self.folder} has {some(edited)}, which has been edited or cut short since spcl wrote it. "
                "Move that away, and the next run restores it."
            )

    def _prepare_folder(self) -> None:
        """The study itself changes here only if there is nothing left to check."""
        self._files.require_free(self._update["exhibits"], self.results)
        self._require_unedited_results()
        write_json(self._replaced_file, self._replaced)
        for marker in (update_marker(self.folder), *(marker_file(self.folder, job) for job in self.jobs.values())):
            marker.unlink(missing_ok=True)
        for (rule, name), order in self.orders.items():
            write_json(order_file(self.folder, rule, name), order)
        if UPDATE not in self.orders:
            update_study(self._update)
