"""The store that all studies share.

    <stage>/<key>/           a finished entry, with its record in entry.json
    <stage>/<key>.partial/   work under way, from which a job resumes
    <stage>/<key>.lock       held by the job that is making it, and released by its death
    studies/                 where the studies that use this store are

An entry appears by one rename, so it is whole or absent.
"""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spcl.errors import UserError
from spcl.files import check_format, flush_to_disk, read_json, write_json

FORMAT = 1
RECORD = "entry.json"
BACKBONE = "backbone.safetensors"
CLASSIFIER = "classifier.safetensors"
Record = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    store: Path
    stage: str
    key: str

    @property
    def folder(self) -> Path:
        return self.store / self.stage / self.key

    @property
    def partial(self) -> Path:
        return self.folder.with_suffix(".partial")

    @property
    def failure(self) -> Path:
        """Names the log of an attempt that failed, until the next one starts."""
        return self.folder.with_suffix(".failed")

    def lock(self) -> FileLock:
        return FileLock(self.folder.with_suffix(".lock"))

    def is_running(self) -> bool:
        return is_held(self.folder.with_suffix(".lock"))

    def record(self) -> Record | None:
        return read_record(self.folder) if (self.folder / RECORD).exists() else None

    def require(self) -> Record:
        if (record := self.record()) is None:
            raise UserError(f"{self.folder} has gone from the store since this run began. Start the run again.")
        return record

    def finish(self, record: Record) -> None:
        """Turn the partial folder into the entry. An older entry stays until this one is whole."""
        for path in filter(Path.is_file, list(self.partial.rglob("*"))):
            if path.name.startswith("."):  # the scratch file of a killed attempt
                path.unlink()
            else:
                flush_to_disk(path)
        write_json(self.partial / RECORD, {"format": FORMAT, **record, "stamp": _stamp(self.partial)})
        self.discard()
        self.partial.rename(self.folder)

    def discard(self) -> None:
        """By a rename first, so that no one meets half an entry."""
        discarded = self.folder.with_suffix(".discarded")
        shutil.rmtree(discarded, ignore_errors=True)
        if self.folder.exists():
            shutil.rmtree(self.folder.rename(discarded))


def read_record(folder: Path) -> Record:
    record = read_json(folder / RECORD)
    check_format(record["format"], FORMAT, folder / RECORD)
    return record


def is_held(lock_file: Path) -> bool:
    if not lock_file.exists():
        return False
    try:
        with FileLock(lock_file, blocking=False):
            return False
    except Timeout:
        return True


def _stamp(folder: Path) -> str:
    """A digest of an entry's trained weights. Training on a GPU twice gives one key, but two stamps.

    Each record holds the stamps of its inputs, so a score is never kept for weights that were replaced.
    """
    stamp = hashlib.sha256()
    for name in (BACKBONE, CLASSIFIER):
        if (folder / name).exists():
            stamp.update((folder / name).read_bytes())
    return stamp.hexdigest()[:20]
