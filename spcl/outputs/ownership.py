"""Write files into a study's or a comparison's folder, and take them out, without ever losing one.

The content of each file that spcl writes is recorded, so that it replaces no other.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from spcl.digests import digest, digest_file
from spcl.errors import UserError, some
from spcl.files import read_json, replacing, write_json
from spcl.outputs.previous import copy_to_previous


class OwnFiles:
    """Files are named by their paths within `folder`. Each has its own record, since jobs write in parallel."""

    settings_file: str  # it goes with the files that move to previous/
    hidden_folder: str

    def __init__(self, folder: Path) -> None:
        self.folder, self.records = folder, folder / self.hidden_folder / "written"

    def listed(self) -> Iterable[str]:
        """The files that spcl is known to have written, even where their content was not recorded."""
        raise NotImplementedError

    def names(self) -> list[str]:
        names = (read_json(file)["name"] for file in self.records.glob("[!.]*.json"))
        return sorted(filter(self.is_inside, names))

    def is_inside(self, name: str) -> bool:
        return (self.folder / name).resolve().is_relative_to(self.folder.resolve())

    def is_recorded(self, name: str) -> bool:
        return self._record(name).exists()

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, as spcl wrote it."""
        return (self.folder / name).is_file() and _describe(self.folder / name) in self._versions(name)

    def unrecorded(self) -> list[str]:
        """spcl's files in which an edit would not show. They are moved, and never overwritten.

        spcl 0.2 kept no records, and a folder that was copied without its hidden one has lost them.
        """
        present = (name for name in self.listed() if self.is_inside(name) and (self.folder / name).exists())
        return [name for name in present if not self.is_recorded(name)]

    def sizes(self, name: str) -> list[Any]:
        """The recorded sizes of a file. Comparing sizes is quick enough to do for every result on every run."""
        return [size for size, _ in self._versions(name)]

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse a user's file under one of `names`, before any work."""
        unrecorded = self.unrecorded()
        self._refuse_others(name for name in names if name not in unrecorded)

    def _refuse_others(self, names: Iterable[str]) -> None:
        if taken := [name for name in names if (self.folder / name).exists() and not self.is_ours(name)]:
            raise UserError(
                f"{self.folder} has {some(taken)}, which spcl did not write, or which has been edited since. "
                "spcl replaces only its own files: move or rename that, or send the results elsewhere."
            )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a scratch path that replaces the file. Both versions are recorded, since a kill may leave either."""
        path = self.folder / name
        with replacing(path) as scratch:
            yield scratch
            self._refuse_others([name])
            versions = [_describe(each) for each in (path, scratch) if each.exists()]
            write_json(self._record(name), {"name": name, "versions": versions})

    def copy_in(self, name: str, source: Path) -> None:
        with self.writing(name) as scratch:
            shutil.copyfile(source, scratch)

    def retire(self, names: Sequence[str]) -> None:
        """Move files into previous/. All are copied before any is removed, so a kill cannot split a result."""
        with FileLock(self.records.with_suffix(".lock")):
            if any((self.folder / name).is_file() for name in names):
                copy_to_previous(self.folder, [self.settings_file, *names])
            for name in names:
                (self.folder / name).unlink(missing_ok=True)
                self._record(name).unlink(missing_ok=True)

    def _record(self, name: str) -> Path:
        return self.records / f"{digest(name)}.json"

    def _versions(self, name: str) -> list[list[int | str]]:
        return read_json(self._record(name))["versions"] if self.is_recorded(name) else []


def _describe(file: Path) -> list[int | str]:
    return [file.stat().st_size, digest_file(file)]
