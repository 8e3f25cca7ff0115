"""Results that a study or a comparison has replaced. They are deleted only when named to `spcl clean`.

Each folder under previous/, a snapshot, is laid out like the study, and has the settings that made its results.
"""

import filecmp
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from itertools import chain
from pathlib import Path

from spcl.errors import UserError
from spcl.files import read_json, replacing
from spcl.outputs.results import outdated_by
from spcl.paths import PREVIOUS


def snapshots(folder: Path) -> list[Path]:
    """The folders under previous/, newest first. A user may have renamed some."""
    return sorted((folder / PREVIOUS).glob("[!.]*/"), key=lambda path: (_number(path), path.name), reverse=True)


def with_snapshots(folder: Path) -> list[Path]:
    """Every place where a study's or a comparison's results lie, the current one first."""
    return [folder, *snapshots(folder)]


def copy_to_previous(folder: Path, names: Sequence[str]) -> None:
    present = [name for name in dict.fromkeys(names) if (folder / name).is_file()]
    snapshot = _choose_snapshot(folder, present)
    for name in present:
        with replacing(snapshot / name) as scratch:
            shutil.copyfile(folder / name, scratch)


class Moves:
    """Notices the files that move to previous/ from now on, in any process. Each move touches its snapshot's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._before = {snapshot: snapshot.stat().st_mtime_ns for snapshot in snapshots(self.folder)}

    def describe(self) -> list[str]:
        changed = [each for each in snapshots(self.folder) if each.stat().st_mtime_ns != self._before.get(each)]
        return [f"The files that this run replaced have moved to {snapshot}" for snapshot in reversed(changed)]


@contextmanager
def telling_moves(folder: Path) -> Iterator[None]:
    moves = Moves(folder)
    yield
    for line in moves.describe():
        print(line, flush=True)


def prune_folders(folder: Path, names: Sequence[str]) -> None:
    """Remove the folders that `names` have left empty. No job may be writing there meanwhile."""
    for name in names:
        for parent in Path(name).parents[:-1]:
            if (folder / parent).is_dir() and not any((folder / parent).iterdir()):
                (folder / parent).rmdir()


def _choose_snapshot(folder: Path, names: Sequence[str]) -> Path:
    """Reuse the newest snapshot, unless one of `names` is already there with other content."""
    newest, mark = next(iter(snapshots(folder)), None), _version_suffix(folder, names)
    is_unnamed = newest and re.fullmatch(rf"\d+_\d{{4}}-\d\d-\d\d{re.escape(mark)}", newest.name)
    if newest and is_unnamed and not filecmp.cmpfiles(folder, newest, names, shallow=False)[1]:
        return newest
    return folder / PREVIOUS / f"{_number(newest) + 1 if newest else 1:03d}_{date.today()}{mark}"


def _version_suffix(folder: Path, names: Sequence[str]) -> str:
    """For a snapshot of scores that the current spcl would not give. Tables go by the results that they show."""
    results = [folder / name for name in names if re.fullmatch(r"(cells|models)/.+\.json", name)]
    for file in results or chain(folder.glob("cells/*/*/e*/seed*/*.json"), folder.glob("models/*/*.json")):
        with suppress(UserError, KeyError, TypeError):  # a user's own file
            if version := outdated_by(read_json(file)):
                return f"_spcl-{version}"
    return ""


def _number(snapshot: Path) -> int:
    return int(found[0]) if (found := re.match(r"[0-9]+(?=_)", snapshot.name)) else 0
