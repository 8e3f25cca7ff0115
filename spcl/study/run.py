"""One run of the workflow: it settles what is left to do, and writes each job's order before any starts.

Snakemake is given only the work that is left. Its jobs read their orders, under results/<study>/.jobs,
and never the settings, so editing config.yaml while jobs wait changes nothing. Users' paths travel in the
orders too, and never through a rule or a shell.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock, Timeout

from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.study import exhibits
from spcl.study.cells import SAMPLES, TRAINING, parse_cell
from spcl.study.jobs import STAGE_VERSIONS, Job, digest
from spcl.study.memory import save_study
from spcl.study.paths import RESULTS
from spcl.study.plan import upstream
from spcl.study.presets import Request
from spcl.study.settings import Evaluation
from spcl.study.state import State, result_digest
from spcl.study.targets import choose_work, split_target

JOBS = ".jobs"
RESULT_NAMES = (TRAINING, *get_args(Evaluation), *SAMPLES)
Order = dict[str, Any]


def lock_file(folder: Path) -> Path:
    return folder / JOBS / "lock"


def order_file(folder: Path, rule: str, name: str) -> Path:
    return folder / JOBS / rule / f"{name}.json"


def receipt_file(folder: Path, name: str) -> Path:
    """Says what a result or an exhibit was last written from."""
    return folder / JOBS / "receipts" / f"{digest(name)}.json"


def job_name(job: Job) -> str:
    return f"{job.label}.{job.key[:8]}"


def store_order(job: Job, store: Path, replaces: str | None = None) -> Order:
    """All that a job needs to know. It makes its entry again if that still has the id that it `replaces`."""
    return {
        **{name: getattr(job, name) for name in ("stage", "key", "label", "settings", "options")},
        "version": STAGE_VERSIONS[job.stage],
        "store": str(store),
        "inputs": {role: [other.stage, other.key] for role, other in job.inputs.items()},
        "needs": list(job.needs),
        "replaces": replaces,
        "cost": asdict(job.cost),
    }


class Run:
    def __init__(self, request: Request, targets: Sequence[str], retrain: Sequence[str], real: bool) -> None:
        self.folder = RESULTS / request.study
        self._lock = FileLock(lock_file(self.folder), blocking=False, thread_local=False)
        try:
            if real and self.folder.exists():  # a new study's folder is made only once its settings have passed
                self._take_lock()
            self.work = work = choose_work(request, targets, remember=real)
            self.plan, self.state = work.plan, State(work.plan)
            self.redo = {job.key: job for job in self._jobs_to_redo(retrain)}
            self.jobs, self.results = self.state.work_left(work.wanted_results, self.redo)
            self.exhibits = [exhibit for exhibit in work.wanted_exhibits if not self._is_written(exhibit)]
            self.orders: dict[tuple[str, str], Order] = dict(self._orders())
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
        return [*map(self._marker, self.jobs.values()), *(str(self.folder / file) for file in files)]

    def _take_lock(self) -> None:
        try:
            self._lock.acquire()
        except Timeout:
            raise UserError(
                f"Another run is working on {self.folder}. Wait for it, or give this one its own study=NAME."
            ) from None

    def _jobs_to_redo(self, retrain: Sequence[str]) -> Iterator[Job]:
        for target in retrain:
            found = parse_cell(split_target(target)[1])
            assert found, "the command line has checked that it names a cell"
            yield from self.plan.planner(found[0].dataset).training(found[0])
        # Deleting an evaluation's file asks for it to be run again, not copied from the store.
        for path in self.work.wanted_results:
            job, receipt = self.plan.results[path], receipt_file(self.folder, path)
            deleted = self.state.result(path) is None and receipt.exists() and read_json(receipt) == job.key
            if deleted and job.stage.startswith("evaluate_"):
                yield job

    def _is_written(self, exhibit: exhibits.Exhibit) -> bool:
        parts = self.work.exhibits.values() if exhibit.name == "report" else [exhibit]
        return all(
            self.results.isdisjoint(part.results)
            and all((self.folder / file).exists() for file in part.files)
            and self._receipt(part.name)
            == exhibit_receipt(part, {path: self.state.result(path) for path in part.results})
            for part in parts
        )

    def _receipt(self, name: str) -> Any:
        return read_json(receipt_file(self.folder, name)) if receipt_file(self.folder, name).exists() else None

    def _marker(self, job: Job) -> str:
        return str(order_file(self.folder, job.stage, job_name(self.jobs[job.key])).with_suffix(".done"))

    def _markers(self, jobs: Sequence[Job]) -> list[str]:
        return sorted({self._marker(job) for job in jobs if job.key in self.jobs})

    def _orders(self) -> Iterator[tuple[tuple[str, str], Order]]:
        store = str(self.plan.store)
        last_evaluation: dict[str, Job] = {}
        for job in self.jobs.values():
            waits_for = list(job.inputs.values())
            if encoder := job.needs.get("encoder"):
                # In a chain, a network's evaluations make one cluster job that asks for one GPU.
                waits_for += [last_evaluation[encoder.key]] if encoder.key in last_evaluation else []
                last_evaluation[encoder.key] = job
            replaced = self.state.record(job) if job.key in self.redo else None
            order = store_order(job, self.plan.store, replaced["id"] if replaced else None)
            yield (job.stage, job_name(job)), order | {"waits_for": self._markers(waits_for)}
        for path in self.work.wanted_results:
            job = self.plan.results[path]
            order = {
                "store": store,
                "stage": job.stage,
                "key": job.key,
                "folder": str(self.folder),
                "path": path,
            }
            yield ("publish_result", path.removesuffix(".json")), order | {"waits_for": self._markers([job])}
        for exhibit in self.work.wanted_exhibits:
            left = [str(self.folder / path) for path in exhibit.results if path in self.results]
            yield (
                ("write_exhibit", exhibit.name),
                {"folder": str(self.folder), "name": exhibit.name, "waits_for": left},
            )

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
        retrained = {key for key, job in self.jobs.items() if job.stage == "pretrain"}
        stale = self.results | {
            path for path, job in self.plan.results.items() if job.needs.get("encoder", job).key in retrained
        }
        for file in [*self.folder.glob("cells/*/*/e*/seed*/*.json"), *self.folder.glob("data/*/*.json")]:
            path = file.relative_to(self.folder).as_posix()
            job = self.plan.results.get(path)
            if file.stem in RESULT_NAMES and not (job and self.state.is_published(path, job)):
                stale.add(path)
        present = {path for path in stale if (self.folder / path).exists()}
        for receipt in (self.folder / JOBS / "receipts").glob("*.json"):
            written = read_json(receipt)
            if isinstance(written, dict) and not present.isdisjoint(written["results"]):
                self._remove([*written["files"], receipt])
        for exhibit in self.exhibits:
            self._remove(exhibit.files)
        for path in sorted(present):
            stem = path.removesuffix("json")
            self._remove([receipt_file(self.folder, path), path, f"{stem}csv", f"{stem}npz"])
        for job in self.jobs.values():
            Path(self._marker(job)).unlink(missing_ok=True)
        for (rule, name), order in self.orders.items():
            write_json(order_file(self.folder, rule, name), order)
        save_study(self.plan, self.work.exhibits.values())

    def _remove(self, files: Sequence[str | Path]) -> None:
        """Text is a path within the study. Folders left empty go too."""
        for file in files:
            path = self.folder / file if isinstance(file, str) else file
            path.unlink(missing_ok=True)
            for parent in path.parents:
                if not parent.exists() or any(parent.iterdir()):
                    break
                parent.rmdir()


def exhibit_receipt(exhibit: exhibits.Exhibit, results: dict[str, dict[str, Any] | None]) -> dict[str, Any]:
    return {
        "definition": digest([exhibits.VERSION, asdict(exhibit)]),
        "files": exhibit.files,
        "results": {path: result_digest(result) for path, result in results.items() if result},
    }
