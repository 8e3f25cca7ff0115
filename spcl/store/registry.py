"""Record which studies and comparisons use a store. They may be anywhere, and `spcl clean` must know them all.

studies/<name>.json   where a folder of results is, and the entries that it rests on, in case it is moved
running/<name>.json   the entries that a command is using, for as long as it holds the lock beside it
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from spcl.digests import KEY_PATTERN, digest
from spcl.errors import UserError
from spcl.files import check_format, read_json, write_json
from spcl.outputs.previous import with_snapshots
from spcl.outputs.study_file import local_studies
from spcl.paths import COMPARISON_FILE, PREVIOUS, RESULTS, STUDY_FILE
from spcl.store.entries import Entry, is_held, replaced_name
from spcl.store.jobs import Job

FORMAT = 2  # format 1 is the folder's path alone
WEIGHT_STAGES = ("pretrain", "blend_weights", "import_model", "evaluate_linear")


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
    """Register a study or a comparison, and each of its folders under previous/."""
    for place in _places_with_settings(folder.resolve()):
        about = {
            "format": FORMAT,
            "folder": str(place),
            "id": identify(place),
            "entries": sorted(_held_by(place, store)),
        }
        file = store / "studies" / f"{digest([about['folder'], about['id']])}.json"
        if not file.exists() or read_json(file) != about:
            write_json(file, about)


def identify(folder: Path) -> str | None:
    """The id that tells a study or a comparison from a later one in the same place. An old one's is its path."""
    file = _settings_file(folder)
    return read_json(file).get("id", digest(str(folder.resolve()))) if file else None


def find_holders(store: Path) -> list[Holder]:
    """Every folder of results that has used the store, and the studies in the working folder."""
    registrations: dict[Path, Path | None] = {(RESULTS / name).resolve(): None for name in local_studies()}
    missing = []
    for file in sorted(store.glob(f"studies/{KEY_PATTERN}.json")):
        about = read_json(file)
        if isinstance(about, str):
            about = {"format": FORMAT, "folder": about, "id": digest(about), "entries": None}
        check_format(about["format"], FORMAT, file)
        folder, entries = Path(about["folder"]), about["entries"]
        if identify(folder) == about["id"]:
            registrations[folder] = file
        else:
            missing.append((about["id"], Holder(folder, None if entries is None else frozenset(entries), False, file)))
    places = sorted({place for folder in registrations for place in _places_with_settings(folder)})
    found = [Holder(place, _held_by(place, store), True, registrations.get(place)) for place in places]
    held: dict[str | None, set[str]] = defaultdict(set)
    for holder in found:
        held[identify(holder.folder)] |= holder.entries or set()

    def is_found_elsewhere(identity: str, holder: Holder) -> bool:
        """A copy has the same id, but may lack training that came later."""
        training = {name for name in holder.entries or () if name.startswith("pretrain/")}
        return identity in held and training <= held[identity]

    return found + [holder for identity, holder in missing if not is_found_elsewhere(identity, holder)]


def _places_with_settings(folder: Path) -> list[Path]:
    return [place for place in with_snapshots(folder) if _settings_file(place)]


def _held_by(folder: Path, store: Path) -> frozenset[str]:
    """A study keeps all of its entries. A comparison or a snapshot keeps only what cannot be made again."""
    file = _settings_file(folder)
    assert file
    entries = set(read_json(file).get("entries", ()))
    for name in ("training", "linear"):
        entries |= {replaced_name(read_json(result)) for result in folder.glob(f"cells/*/*/*/*/{name}.json")}
    for result in map(read_json, folder.glob("cells/*/*/*/*/training.json")):  # a blend rests on a training
        if stamp := result["provenance"]["input_stamps"].get("trained"):
            entries |= {
                f"pretrain/{job['key']}-{stamp}" for job in result["provenance"]["jobs"] if job["stage"] == "pretrain"
            }
    is_study = file.name == STUDY_FILE and folder.parent.name != PREVIOUS
    return frozenset(entries) if is_study else _weights_among(store, entries)


def _weights_among(store: Path, entries: Iterable[str]) -> frozenset[str]:
    """The entries with weights, and their training images, which `spcl evaluate` needs to find leaks."""
    kept = {name for name in entries if name.partition("/")[0] in WEIGHT_STAGES}
    for name in [name for name in kept if name.startswith("pretrain/")]:
        jobs = (Entry(store, *name.split("/")).record() or {"jobs": []})["jobs"]
        kept |= {f"pack_images/{job['key']}" for job in jobs if job["stage"] == "pack_images"}
    return frozenset(kept)


def _settings_file(folder: Path) -> Path | None:
    return next((folder / name for name in (STUDY_FILE, COMPARISON_FILE) if (folder / name).is_file()), None)
