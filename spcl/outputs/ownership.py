"""Record the content of each file that spcl writes into a folder of results, so that it replaces no other."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spcl.digests import digest, digest_file
from spcl.errors import UserError, some
from spcl.files import read_json, replacing, write_json


@dataclass(frozen=True)
class OwnFiles:
    """Files are named by their paths within `folder`. Each has its own record, since jobs write in parallel."""

    folder: Path
    records: Path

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

    def is_users(self, name: str) -> bool:
        return (self.folder / name).exists() and not self.is_ours(name)

    def sizes(self, name: str) -> list[Any]:
        """The recorded sizes of a file. Comparing sizes is quick enough to do for every result on every run."""
        return [size for size, _ in self._versions(name)]

    def require_free(self, names: Iterable[str]) -> None:
        if taken := [name for name in names if self.is_users(name)]:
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
            self.require_free([name])
            versions = [_describe(each) for each in (path, scratch) if each.exists()]
            write_json(self._record(name), {"name": name, "versions": versions})

    def forget(self, name: str) -> None:
        self._record(name).unlink(missing_ok=True)

    def _record(self, name: str) -> Path:
        return self.records / f"{digest(name)}.json"

    def _versions(self, name: str) -> list[list[int | str]]:
        return read_json(self._record(name))["versions"] if self.is_recorded(name) else []


def _describe(file: Path) -> list[int | str]:
    return [file.stat().st_size, digest_file(file)]
