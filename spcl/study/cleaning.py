"""Finding the entries of a store that no study uses."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import Timeout

from spcl.files import read_json
from spcl.study.jobs import STAGE_VERSIONS
from spcl.study.memory import load_study, local_studies
from spcl.study.paths import RESULTS
from spcl.study.store import Entry

KEY_PATTERN = "[0-9a-f]" * 20


def studies_of(store: Path) -> list[Path]:
    """Those that have run on the store, from any working folder, and those here."""
    registered = [Path(read_json(path)) for path in store.glob("studies/*.json")]
    return sorted({*registered, *((RESULTS / name).resolve() for name in local_studies())})


def unused_entries(store: Path) -> Iterator[Entry]:
    used = {entry for folder in studies_of(store) for entry in (load_study(folder) or {}).get("entries", ())}
    for stage in STAGE_VERSIONS:
        keys = {path.stem for path in (store / stage).glob(f"{KEY_PATTERN}*") if path.is_dir()}
        for entry in (Entry(store, stage, key) for key in sorted(keys)):
            if f"{stage}/{entry.key}" not in used and not entry.is_running() and _folders(entry):
                yield entry


def size_of(entry: Entry) -> int:
    return sum(path.lstat().st_size for folder in _folders(entry) for path in folder.rglob("*"))


def delete(entry: Entry) -> bool:
    """False if a job has taken it up in the meantime."""
    try:
        with entry.lock().acquire(blocking=False):
            entry.discard()
            shutil.rmtree(entry.partial, ignore_errors=True)
            entry.failure.unlink(missing_ok=True)
    except Timeout:
        return False
    return True


def _folders(entry: Entry) -> list[Path]:
    return [folder for folder in (entry.folder, entry.partial) if folder.exists()]
