"""The store that all studies share.

    <stage>/<key>/           a finished entry, with its record in entry.json
    <stage>/<key>.partial/   work under way, from which a job resumes
    <stage>/<key>.lock       held by the job that is making it, and released by its death
    <stage>/<key>-<stamp>/   weights that a later training replaced, on which earlier results still rest
    studies/, running/       who uses the store: see `registry`

An entry appears by one rename, so it is whole or absent.
"""

import hashlib
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spcl.errors import UserError
from spcl.files import check_format, flush_to_disk, read_json, write_json, write_text

FORMAT = 1
RECORD = "entry.json"
BACKBONE = "backbone.safetensors"
CLASSIFIER = "classifier.safetensors"
STATE = "state.safetensors"
LABEL = ".label"  # in a partial folder
PROGRESS = ".progress.json"  # there too, from a job that can tell when it will end: `ends_at`, as a Unix time
PACK_STAGES = (
    *("pack_images", "pack_views", "pack_masks", "pack_ood"),
    *("stylise_images", "make_counterfactuals", "make_cues"),
)
REDO = "Restore that from a backup, or delete the entry's folder and run again, to redo that job alone."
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
        if self.stage == "pretrain":
            require_weights(self.folder)
        elif not self.is_whole():
            raise UserError(f"{self.folder} has been damaged since this run began. Run again, and it is made anew.")
        return record

    def is_whole(self) -> bool:
        """Whether a finished entry has all its bytes. Training is never made again unasked, so it is checked on use."""
        if self.stage == "pretrain":
            return True
        record = read_record(self.folder)
        if any(_size(self.folder / name) != size for name, size in record.get("sizes", {}).items()):
            return False
        if self.stage.startswith("evaluate_") and not any(self.folder.glob("result.*")):
            return False
        if "sizes" not in record and self.stage in PACK_STAGES and not _has_whole_pack(self.folder):
            return False
        return _stamp(self.folder) == record["stamp"]

    def label(self) -> str:
        if record := self.record():
            return record["jobs"][-1]["label"]
        return (self.partial / LABEL).read_text(encoding="utf-8") if (self.partial / LABEL).exists() else ""

    def result_files(self, record: Record) -> list[Path]:
        """The CSV and NPZ files that are copied into a study with the result. `record` is from `require`."""
        sizes = {name: size for name, size in record.get("sizes", {}).items() if name.startswith("result.")}
        if damaged := [name for name, size in sizes.items() if _size(self.folder / name) != size]:
            raise UserError(f"{self.folder / damaged[0]} is damaged or missing. {REDO}")
        return sorted(self.folder.glob("result.*"))

    def begin(self, label: str) -> None:
        if self.stage == "pretrain" and (self.folder / BACKBONE).exists() and self.record() is None:
            raise UserError(f"{self.folder} has trained weights, but has lost its {RECORD}. {REDO}")
        (self.partial / RECORD).unlink(missing_ok=True)  # left by a kill in the instant before the rename
        write_text(self.partial / LABEL, label)

    def finish(self, record: Record) -> None:
        """Turn the partial folder into the entry. An older entry stays until this one is whole."""
        for path in filter(Path.is_file, list(self.partial.rglob("*"))):
            if path.name.startswith("."):  # the scratch file of a killed attempt
                path.unlink()
            else:
                flush_to_disk(path)
        sizes = {path.name: _size(path) for path in sorted(self.partial.iterdir())}
        stamp = _stamp(self.partial)
        write_json(self.partial / RECORD, {"format": FORMAT, **record, "stamp": stamp, "sizes": sizes})
        earlier = self.record()
        if earlier and earlier["stamp"] != stamp and earlier["stamp"] == _stamp(self.folder):
            replaced = Entry(self.store, self.stage, f"{self.key}-{earlier['stamp']}")
            replaced.discard()
            self.folder.rename(replaced.folder)
        self.discard()
        self.partial.rename(self.folder)

    def discard_partial(self) -> None:
        """Make the next attempt start afresh, unless one is running."""
        if self.partial.exists():
            with suppress(Timeout), self.lock().acquire(blocking=False):
                shutil.rmtree(self.partial)

    def discard(self) -> None:
        """Rename the entry before deleting it, so that no reader finds half of it."""
        discarded = self.folder.with_suffix(".discarded")
        shutil.rmtree(discarded, ignore_errors=True)
        if self.folder.exists():
            shutil.rmtree(self.folder.rename(discarded))


def read_record(folder: Path) -> Record:
    record = read_json(folder / RECORD)
    check_format(record["format"], FORMAT, folder / RECORD)
    return record


def require_weights(folder: Path) -> None:
    if _stamp(folder) != read_record(folder)["stamp"]:
        raise UserError(f"The weights in {folder} are damaged or missing. {REDO}")


def replaced_name(result: Mapping[str, Any]) -> str:
    """The `stage/key` under which a result's weights are kept once they have been replaced."""
    return "{entry}-{stamp}".format(**result["provenance"])


def _size(path: Path) -> int | None:
    """The size of a file, or the total of a folder."""
    if path.is_dir():
        return sum(each.lstat().st_size for each in path.rglob("[!.]*") if not each.is_dir())
    return path.stat().st_size if path.exists() else None


def _has_whole_pack(folder: Path) -> bool:
    """For an entry of spcl 0.2, whose record lists no sizes."""
    import numpy as np  # planning does not otherwise need it

    try:
        pixels = np.load(folder / "pixels.npy", mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return (folder / "manifest.json").exists() and _size(folder / "pixels.npy") == pixels.offset + pixels.nbytes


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
