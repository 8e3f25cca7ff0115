"""One run of the workflow: it settles what is left to do, and readies the study's folder before any job starts."""

import shlex
from collections.abc import Iterator, Sequence
from typing import get_args

from filelock import FileLock, Timeout

from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.study import receipts
from spcl.study.cells import SAMPLES, TRAINING, parse_cell
from spcl.study.exhibits import Exhibit
from spcl.study.jobs import Job
from spcl.study.memory import save_study
from spcl.study.orders import draw_up_orders, marker_file, order_file
from spcl.study.paths import JOBS, RESULTS
from spcl.study.plan import upstream
from spcl.study.presets import Request
from spcl.study.settings import Evaluation
from spcl.study.state import State
from spcl.study.targets import choose_work, split_target

RESULT_NAMES = (TRAINING, *get_args(Evaluation), *SAMPLES)


class Run:
    def __init__(
        self, request: Request, targets: Sequence[str], retrain: Sequence[str], real: bool, force: bool = False
    ) -> None:
        """Only a `real` run writes anything. With `force`, evaluations among the targets are run again."""
        self.folder = RESULTS / request.study
        self._lock = FileLock(self.folder / JOBS / "lock", blocking=False, thread_local=False)
        self._replaced_file = self.folder / JOBS / "replacing.json"
        try:
            if real and self.folder.exists():  # a new study's folder is made only once its settings have passed
                self._take_lock()
            self.work = work = choose_work(request, targets, remember=real)
            self.plan, self.state = work.plan, State(work.plan)
            self._replaced = self._entries_to_replace(retrain, targets if force else ())
            wanted = upstream(self.plan.results[path] for path in work.wanted_results)
            redo = {key: job for key, job in wanted.items() if key in self._replaced}
            self.jobs, self.results = self.state.work_left(work.wanted_results, redo)
            self.exhibits = [exhibit for exhibit in work.wanted_exhibits if not self._is_written(exhibit)]
            self.orders = dict(draw_up_orders(work, self.jobs, self.results, self._replaced))
            self.leaving = list(self._results_of_other_recipes())
            if real:
                self._require_imagenet()
                self._take_lock()
                self._prepare_folder()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let another run have the study. The end of the process does too, however it comes."""
        self._lock.release(force=True)

    @property
    def outputs_left(self) -> list[str]:
        """The files that this run makes, as Snakemake knows them."""
        files = [*self.results, *(file for exhibit in self.exhibits for file in exhibit.files)]
        markers = [marker_file(self.folder, job) for job in self.jobs.values()]
        return [*map(str, markers), *(str(self.folder / file) for file in files)]

    def notes(self) -> Iterator[str]:
        yield from self.plan.notes()
        if cells := {found[0] for found in map(parse_cell, self.leaving) if found}:
            yield (
                f"results of {len(cells)} cell(s) were made under other settings or images, and leave "
                f"{self.folder}. Their work stays in the store, and comes back with those settings."
            )

    def _take_lock(self) -> None:
        try:
            self._lock.acquire()
        except Timeout:
            raise UserError(
                f"Another run is working on {self.folder}. Wait for it, or give this one its own study=NAME."
            ) from None

    def _entries_to_replace(self, retrain: Sequence[str], forced: Sequence[str]) -> dict[str, str]:
        """The id of each finished entry that is to be made again, by key. One that a kill left undone still is."""
        jobs = upstream(self.plan.results.values())
        ids = {key: record["id"] for key, job in jobs.items() if (record := self.state.record(job))}
        saved = read_json(self._replaced_file) if self._replaced_file.exists() else {}
        keys = {key for key in saved if saved[key] == ids.get(key)}
        for target in retrain:
            found = parse_cell(split_target(target)[1])
            assert found, "the command line has checked that it names a cell"
            stretches = self.plan.planner(found[0].dataset).training(found[0])
            if stretches[-1].key not in keys:
                keys |= {job.key for job in stretches}
        keys |= {job.key for job in self._evaluations_to_repeat({split_target(target)[1] for target in forced})}
        return {key: ids[key] for key in keys if key in ids}

    def _evaluations_to_repeat(self, forced: set[str]) -> Iterator[Job]:
        """Deleting an evaluation's file asks for it to be run again, not copied from the store."""
        for path in self.work.wanted_results:
            job = self.plan.results[path]
            gone = self.state.result(path) is None and receipts.read_receipt(self.folder, path) == job.key
            if (gone or path in forced) and job.stage.startswith("evaluate_"):
                yield job

    def _is_written(self, exhibit: Exhibit) -> bool:
        return all(
            self.results.isdisjoint(part.results)
            and all((self.folder / file).exists() for file in part.files)
            and receipts.read_receipt(self.folder, part.name) == receipts.exhibit_receipt(part, self.state.result)
            for part in (self.work.exhibits.values() if exhibit.name == "report" else [exhibit])
        )

    def _is_planned(self, path: str, key: str) -> bool:
        return path in self.plan.results and self.plan.results[path].key == key

    def _results_of_other_recipes(self) -> Iterator[str]:
        for file in [*self.folder.glob("cells/*/*/e*/seed*/*.json"), *self.folder.glob("data/*/*.json")]:
            path = file.relative_to(self.folder).as_posix()
            result = self.state.result(path) if file.stem in RESULT_NAMES else None
            if result and not self._is_planned(path, result["key"]):
                yield path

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

    def _prepare_folder(self) -> None:
        """Take out all that the settings no longer bear out, before the new settings are saved beside it."""
        write_json(self._replaced_file, self._replaced)
        receipts.remove_exhibits(self.folder, lambda path, identity: not self._is_planned(path, identity[0]))
        receipts.remove_files(self.folder, [file for exhibit in self.exhibits for file in exhibit.files])
        for path in sorted({*self.leaving, *self.results}):
            receipts.remove_result(self.folder, path)
        for job in self.jobs.values():
            marker_file(self.folder, job).unlink(missing_ok=True)
        for (rule, name), order in self.orders.items():
            write_json(order_file(self.folder, rule, name), order)
        save_study(self.plan, self.work.exhibits.values())
