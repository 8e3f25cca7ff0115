"""Short names for values, files and code, made from their content."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from spcl.errors import UserError
from spcl.files import read_json, write_json

KEY_PATTERN = "[0-9a-f]" * 20  # a digest, as a glob or a regular expression
UNREADABLE = "unreadable"
# Some file systems keep time in steps of two seconds, within which a second edit would leave no trace.
SETTLED_NANOSECONDS = 2_000_000_000


def digest(value: Any) -> str:
    """A short name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def digest_file(path: Path | str, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:  # noqa: PTH123 - building a Path a file doubles the time to plan
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest_files(
    folder: Path, paths: Iterable[str], cache: Path | None = None, remember: bool = True, algorithm: str = "sha256"
) -> dict[str, str]:
    """Each file's digest, or UNREADABLE.

    `cache` is a folder of earlier digests, trusted while a file's size, inode and both its times stay the
    same. It is brought up to date if `remember`.
    """
    record = cache / f"{digest([str(folder), algorithm])}.json" if cache else None
    known = read_json(record) if record and record.exists() else {}
    settled = time.time_ns() - SETTLED_NANOSECONDS
    digests, learned = {}, {}
    for path in paths:
        file = os.path.join(folder, path)  # noqa: PTH118
        try:
            status = os.stat(file)  # noqa: PTH116
            stamp = f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
            known_stamp, value = known.get(path, (None, None))
            if known_stamp != stamp:
                value = digest_file(file, algorithm)
                if status.st_ctime_ns < settled:
                    learned[path] = (stamp, value)
            digests[path] = value
        except OSError:
            digests[path] = UNREADABLE
    if record and remember and learned:
        write_json(record, known | learned)
    return digests


def digest_module(code: str) -> str:
    """The digest of the source file of `module` or `module:name`. The module is not imported."""
    name = code.partition(":")[0]
    module = find_spec(name)
    if module is None or module.origin is None:
        raise UserError(f"There is no file {name.replace('.', '/')}.py. Add it, or check its line in spcl/config/.")
    return digest_file(module.origin)


def code_version(code: str, version: int | None) -> dict[str, int | str]:
    """What a declaration's code adds to a job's key. Without a version, every edit to its file makes a new key."""
    return {} if version == 1 else {"code": version or digest_module(code)}


def require_unchanged(folder: Path | None, found: str | None, planned: str | None) -> None:
    if found != planned:
        raise UserError(f"Files in {folder} changed after this run was planned. Run again.")
