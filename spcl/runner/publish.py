"""Put results from the store into a study's folder.

A run first updates the study to its settings. From then on, each job copies its own results in as it ends.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from spcl.config.settings import KEYS
from spcl.files import read_csv, read_json, write_json
from spcl.outputs import staleness
from spcl.outputs.cells import TRAINING, Cell, parse_cell
from spcl.outputs.curves import Curves, curves_folder, remove_curves
from spcl.outputs.previous import prune_folders
from spcl.outputs.results import RESULT_FORMAT, files_of, read_result
from spcl.outputs.study_folder import StudyFiles
from spcl.paths import JOBS, STUDY_FILE
from spcl.store.entries import Entry, Record
from spcl.store.execute import Spec
from spcl.store.registry import register


def pending_file(folder: Path) -> Path:
    """Lists the results that the current run is to publish. It exists once the study has been updated."""
    return folder / JOBS / "pending.json"


def publishing_lock(folder: Path) -> FileLock:
    return FileLock(folder / JOBS / "publishing.lock")


def update_study(spec: Spec) -> None:
    """Give a study the run's settings. Results of other settings move to previous/, and finished ones come in."""
    folder, planned, leaving = Path(spec["folder"]), spec["planned"], set(spec["leaving"])
    study = StudyFiles(folder)
    with publishing_lock(folder):
        study.retire(study.unrecorded())
        moved = study.retire_results(
            sorted(leaving), lambda path, shown: path in leaving or planned.get(path) != shown[0]
        )
        prune_folders(folder, moved)
        for cell in filter(None, map(_cell_trained_by, leaving)):
            remove_curves(curves_folder(folder, cell))
        write_json(folder / STUDY_FILE, spec["study"])
        register(Path(spec["store"]), folder)
        for path, snapshot in spec["returning"].items():
            _bring_back(study, path, folder / snapshot)
            staleness.record_inputs(folder, path, planned[path])
        write_json(pending_file(folder), spec["pending"])
        for marker, pending in spec["pending"].items():
            if Path(marker).exists():
                _publish(study, pending)
        Path(spec["marker"]).touch()


def finish_job(spec: Spec) -> None:
    """Publish a job's results and mark it as done. If the study is not updated yet, the update publishes them."""
    folder, marker = Path(spec["folder"]), spec["marker"]
    with publishing_lock(folder):
        if pending_file(folder).exists() and (pending := read_json(pending_file(folder)).get(marker)):
            _publish(StudyFiles(folder), pending)
        Path(marker).touch()


def copy_result(entry: Entry, target: Path, **whose: Any) -> None:
    """Copy a result into a folder that does not have it yet."""
    record = entry.require()
    write_json(target, _describe(entry, record, **whose))
    for file in entry.result_files(record):
        shutil.copyfile(file, target.with_suffix(file.suffix))


def _bring_back(study: StudyFiles, path: str, snapshot: Path) -> None:
    if not (study.folder / path).exists():
        study.retire(files_of(path))
    for name in reversed(files_of(path)):
        if (snapshot / name).exists() and not (study.folder / name).exists():
            study.copy_in(name, snapshot / name)
    _show_curves(study.folder, path)


def _cell_trained_by(path: str) -> Cell | None:
    found = parse_cell(path)
    return found[0] if found and found[1] == TRAINING else None


def _show_curves(folder: Path, path: str) -> None:
    """Another study may have trained the cell, and then no job has drawn its curves here."""
    log = (folder / path).with_suffix(".csv")
    if (cell := _cell_trained_by(path)) and log.exists():
        Curves([curves_folder(folder, cell)], read_csv(log))


def _publish(study: StudyFiles, pending: Mapping[str, Any]) -> None:
    entry = Entry(Path(pending["store"]), pending["stage"], pending["key"])
    for path in pending["paths"]:
        _publish_result(study, entry, path)


def _publish_result(study: StudyFiles, entry: Entry, path: str) -> None:
    """A result that is already there gets only the files that it lacks. Any other in its place moves to previous/."""
    there, found = read_result(study.folder / path), parse_cell(path)
    if there and there["key"] == entry.key and entry.record() is None:
        return
    record = entry.require()
    result = _describe(entry, record, **({"cell": found[0]._asdict()} if found else {}))
    files = entry.result_files(record)
    if there != result:
        study.require_free(study.files_of_new([path]))
        identity = staleness.identify(result)
        study.retire_results([path], lambda shown, shown_identity: shown == path and shown_identity != identity)
    for file in files:
        if not (study.folder / (name := path.removesuffix(".json") + file.suffix)).exists():
            study.copy_in(name, file)
    if there != result:
        with study.writing(path) as scratch:
            write_json(scratch, result)
        _show_curves(study.folder, path)
    staleness.record_inputs(study.folder, path, entry.key)


def _describe(entry: Entry, record: Record, **whose: Any) -> dict[str, Any]:
    jobs, details = record["jobs"], dict(record["summary"])
    return {
        "format": RESULT_FORMAT,
        **whose,
        "key": entry.key,
        "metrics": details.pop("metrics", {}),
        "details": details,
        "provenance": {
            "settings": {key: value for job in jobs for key, value in job["settings"].items() if key in KEYS},
            "inputs": {f"{job['stage']}/{job['label']}": job["key"] for job in jobs[:-1]},
            **{name: jobs[-1][name] for name in ("code", "libraries", "hardware")},
            "entry": f"{entry.stage}/{entry.key}",
            "stamp": record["stamp"],
            "input_stamps": record["input_stamps"],
            "jobs": jobs,
        },
    }
