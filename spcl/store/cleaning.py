"""`spcl clean`: find the entries of a store that nothing rests on, and remove them when told to."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout
from safetensors import SafetensorError, safe_open

from spcl.config.stages import STAGE_VERSIONS
from spcl.digests import KEY_PATTERN
from spcl.errors import UserError, nearest
from spcl.files import read_csv
from spcl.paths import PREVIOUS, STUDY_FILE
from spcl.store.entries import STATE, Entry
from spcl.store.registry import Holder, entries_in_use, find_holders, store_lock


@dataclass(frozen=True)
class Removal:
    entry: Entry
    label: str
    size: int
    training_seconds: float


def clean(store: Path, names: Sequence[str], delete: bool) -> Iterator[str]:
    """Yield the lines to print. If `names` has entries or folders of results, only their work is removed."""
    with store_lock(store):
        holders, entries, in_use = find_holders(store), _entries_of(store), entries_in_use(store)
        as_entries = {name: "/".join(Path(name).parts[-2:]) for name in names}
        named_entries = set(as_entries.values()) & set(entries)
        folders = [name for name in names if as_entries[name] not in entries]
        released = [holder for name in folders for holder in _named_holders(name, holders)]
        keeping = [holder for holder in holders if holder not in released]
        yield from map(_describe_holder, keeping)

        wanted = {name for holder in released for name in holder.entries or ()} if names else set(entries)
        wanted -= {name for holder in keeping for name in holder.entries or ()}
        if any(holder.entries is None for holder in keeping):
            wanted = {name for name in wanted if not name.startswith("pretrain/")}
        removals = []
        for name in sorted((wanted & set(entries)) | named_entries):
            if name in in_use or entries[name].is_running():
                yield f"keeping {name}, which is in use"
            else:
                removals.append(_describe_entry(entries[name]))
        for each in removals:
            training = f"  ({_hours(each.training_seconds)})" if each.entry.stage == "pretrain" else ""
            yield f"{each.size / 1e6:10.1f} MB  {each.entry.stage}/{each.entry.key}  {each.label}{training}"
        results = [holder.folder for holder in released if holder.is_found and holder.folder.parent.name == PREVIOUS]
        yield from (f"{'deleting' if delete else 'would delete'} the results in {folder}" for folder in results)
        if delete:
            removals = [each for each in removals if _delete(each.entry)]
            for folder in results:
                shutil.rmtree(folder)
            for holder in released:
                if holder.registration and not (holder.is_found and (holder.folder / STUDY_FILE).exists()):
                    holder.registration.unlink()
    seconds, size = sum(each.training_seconds for each in removals), sum(each.size for each in removals)
    outcome = "deleted" if delete else "can go; add --delete to delete them" if removals or released else "can go"
    yield f"{len(removals)} entries, {size / 1e9:.2f} GB, with {_hours(seconds)}, {outcome}."


def _entries_of(store: Path) -> dict[str, Entry]:
    return {
        f"{stage}/{path.stem}": Entry(store, stage, path.stem)
        for stage in STAGE_VERSIONS
        for path in (store / stage).glob(f"{KEY_PATTERN}*/")
        if path.suffix in ("", ".partial")
    }


def _named_holders(name: str, holders: Sequence[Holder]) -> list[Holder]:
    """The folders that `name` stands for. A missing study is named by its old path, or by its registration."""
    path = Path(name).expanduser().resolve()
    found = [
        each
        for each in holders
        if path == each.folder
        or (each.registration and path == each.registration.resolve())
        or (path.name == PREVIOUS and path == each.folder.parent)
        or (not each.is_found and not path.exists() and path / PREVIOUS == each.folder.parent)
    ]
    if not found:
        hint = nearest(str(path), (str(each.folder) for each in holders)) or "`spcl clean` lists them."
        raise UserError(f"{name} is no entry of the store, and no study or comparison that has used it. {hint}")
    if len(here := [each for each in found if each.folder == path]) > 1:
        choices = (f"{each.registration} for the one that {'is' if each.is_found else 'was'} there" for each in here)
        raise UserError(f"More than one study has been at {name}. Name {', or '.join(choices)}.")
    return found


def _describe_holder(holder: Holder) -> str:
    if holder.is_found:
        return f"keeping the work of {holder.folder}"
    kept = "all training" if holder.entries is None else "its work"
    name = holder.registration if holder.folder.exists() else "that folder"
    return f"{holder.folder} has been moved or deleted: keeping {kept}, until you name {name} to spcl clean"


def _describe_entry(entry: Entry) -> Removal:
    folders = [folder for folder in (entry.folder, entry.partial) if folder.exists()]
    size = sum(path.lstat().st_size for folder in folders for path in folder.rglob("*"))
    label = entry.label()
    # A segment's log begins with its parents' epochs, and its label ends in the epochs that are its own.
    start = int(span[1]) if (span := re.search(r"\.(\d+)to\d+$", label)) else 0
    seconds = sum(sum(_epoch_seconds(folder)[start:]) for folder in folders) if entry.stage == "pretrain" else 0
    return Removal(entry, label if entry.folder.exists() else f"{label} unfinished".strip(), size, seconds)


def _epoch_seconds(folder: Path) -> list[float]:
    """From the log of a finished segment, or else from its checkpoint's header, which needs no torch."""
    if (folder / "result.csv").exists():
        return [float(row["seconds"]) for row in read_csv(folder / "result.csv")]
    try:
        with safe_open(folder / STATE, "numpy") as file:
            progress = json.loads((file.metadata() or {})["spcl"])
    except (OSError, SafetensorError, ValueError, KeyError):  # missing or damaged, so no training is lost
        return []
    return [row["seconds"] for row in progress["log"] + ([progress["epoch"]["row"]] if progress["epoch"] else [])]


def _hours(seconds: float) -> str:
    return "under 0.01 hours of training" if 0 < seconds < 18 else f"{seconds / 3600:,.2f} hours of training"


def _delete(entry: Entry) -> bool:
    """Returns False if a job has locked the entry in the meantime."""
    try:
        with entry.lock().acquire(blocking=False):
            entry.discard()
            shutil.rmtree(entry.partial, ignore_errors=True)
            entry.failure.unlink(missing_ok=True)
    except Timeout:
        return False
    return True
