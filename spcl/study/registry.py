"""Who uses a store. Studies and comparisons may lie anywhere, and `spcl clean` must know them all.

studies/<name>.json   where one of them is, and the entries that it rests on, in case it is moved
running/<name>.json   the entries that a command is using, for as long as it holds the lock beside it
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from spcl.errors import UserError
from spcl.files import check_format, read_json, write_json
from spcl.study.jobs import KEY_PATTERN, Job, digest
from spcl.study.paths import COMPARISON_FILE, RESULTS, STUDY_FILE
from spcl.study.previous import snapshots
from spcl.study.saved import local_studies
from spcl.study.store import Entry, is_held

FORMAT = 2  # format 1 is the folder's path alone
WEIGHT_STAGES = ("pretrain", "import_model", "evaluate_linear")


@dataclass(frozen=True)
class Holder:
    """A folder of results, and the entries, as `stage/key`, that are kept for it."""

    folder: Path
    entries: frozenset[str] | None  # None if nothing says which
    is_found: bool = True
    registration: Path | None = None


def entry_names(jobs: Iterable[Job]) -> list[str]:
    return sorted({f"{job.stage}/{job.key}" for job in jobs})


def store_lock(store: Path) -> FileLock:
    """Held while cleaning, so that no run takes up an entry between its listing and its removal."""
    return FileLock(store / "running" / "store.lock")


@contextmanager
def using(store: Path, folder: Path, entries: list[str]) -> Iterator[None]:
    """Keep `entries` from `spcl clean`, while a command works on `folder`."""
    file = store / "running" / f"{digest(str(folder.resolve()))}.json"
    lock = FileLock(file.with_suffix(".lock"), blocking=False, thread_local=False)
    with store_lock(store):
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"Another run is working on {folder}. Wait for it, or choose another folder.") from None
        write_json(file, entries)
    try:
        yield
    finally:
        lock.release()


def entries_in_use(store: Path) -> set[str]:
    files = (store / "running").glob(f"{KEY_PATTERN}.json")
    return {name for file in files if is_held(file.with_suffix(".lock")) for name in read_json(file)}


def register(store: Path, folder: Path) -> None:
    folder = folder.resolve()
    entries = sorted({name for holder in _holders_in(store, folder) for name in holder.entries or ()})
    about = {"format": FORMAT, "folder": str(folder), "id": identify(folder), "entries": entries}
    write_json(store / "studies" / f"{digest([about['folder'], about['id']])}.json", about)


def identify(folder: Path) -> str | None:
    """What tells a study or a comparison from a later one in its place. One that has no id goes by its place."""
    file = _settings_file(folder)
    return read_json(file).get("id", digest(str(folder.resolve()))) if file else None


def find_holders(store: Path) -> list[Holder]:
    """Those that have used the store, from any working folder, and the studies here."""
    found: dict[Path, Path | None] = {(RESULTS / name).resolve(): None for name in local_studies()}
    missing = []
    for file in sorted(store.glob(f"studies/{KEY_PATTERN}.json")):
        about = read_json(file)
        if isinstance(about, str):
            about = {"format": FORMAT, "folder": about, "id": digest(about), "entries": None}
        check_format(about["format"], FORMAT, file)
        folder = Path(about["folder"])
        if identify(folder) == about["id"]:
            found[folder] = file
        else:
            entries = about["entries"] and frozenset(about["entries"])
            missing.append((about["id"], Holder(folder, entries, False, file)))
    ids = set(map(identify, found))
    holders = [holder for folder in sorted(found) for holder in _holders_in(store, folder, found[folder])]
    return holders + [holder for identity, holder in missing if identity not in ids]


def _holders_in(store: Path, folder: Path, registration: Path | None = None) -> Iterator[Holder]:
    """A study holds all its entries. A comparison, and results that have left, hold what cannot be made again."""
    for place in (folder, *snapshots(folder)):
        if file := _settings_file(place):
            entries = frozenset(read_json(file).get("entries", ()))
            is_study = file == folder / STUDY_FILE
            own_registration = registration if place == folder and not is_study else None
            yield Holder(place, entries if is_study else _weights_among(store, entries), True, own_registration)


def _weights_among(store: Path, entries: Iterable[str]) -> frozenset[str]:
    """With the images that they were trained on, by which `spcl evaluate` finds leaks."""
    kept = {name for name in entries if name.partition("/")[0] in WEIGHT_STAGES}
    for name in [name for name in kept if name.startswith("pretrain/")]:
        jobs = (Entry(store, *name.split("/")).record() or {"jobs": []})["jobs"]
        kept |= {f"pack_images/{job['key']}" for job in jobs if job["stage"] == "pack_images"}
    return frozenset(kept)


def _settings_file(folder: Path) -> Path | None:
    return next((folder / name for name in (STUDY_FILE, COMPARISON_FILE) if (folder / name).is_file()), None)
