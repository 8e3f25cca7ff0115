"""Find the images in a folder, and name files by their content."""

import hashlib
import os
import re
import time
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from spcl.errors import UserError, nearest
from spcl.files import read_json, write_json
from spcl.study.jobs import digest

# HEIC does not decode. It is listed so that a phone's photographs are reported, not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"),
)
JUNK_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}
UNREADABLE = "unreadable"
# Some file systems keep time in steps of two seconds, within which a second edit would leave no trace.
SETTLED_NANOSECONDS = 2_000_000_000


def require_folder(folder: Path, key: str) -> None:
    if os.path.isfile(folder):  # noqa: PTH113 - unlike Path.is_file, never raises
        raise UserError(f"{key}={folder} is a file. Give a folder; unpack an archive first.")
    if not os.path.isdir(folder):  # noqa: PTH112
        raise UserError(describe_missing(folder, f"{key}={folder}"))


def describe_missing(path: Path, typed: str) -> str:
    """Point to the nearest name that exists."""
    missing = next(part for part in (path, *path.parents) if os.path.lexists(part.parent))
    _, folders, files = next(os.walk(missing.parent), ("", [], []))
    beside = sorted(name for name in folders + files if name[0] != ".")
    return f"{typed} does not exist. {nearest(missing.name, beside)}".strip()


def in_ascii(name: str) -> str:
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()


def slug(name: str) -> str:
    """A name that is safe in a path, a rule and a shell. It may be empty."""
    return re.sub(r"[^a-z0-9_]+", "-", in_ascii(name))[:60].strip("-")


def list_images(folder: Path) -> list[str]:
    """Sorted relative paths. Hidden files and other junk are skipped, and symbolic links followed."""
    try:
        return sorted(_walk(str(folder), "", frozenset()))
    except OSError as error:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}.") from error


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if any(Path(ancestor).is_relative_to(real) for ancestor in ancestors):
        return  # a link back up the tree
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if entry.name[0] != "." and entry.name not in JUNK_FOLDERS]
    for entry in entries:
        is_link = entry.is_symlink()  # kept even if broken, so that it is reported
        if os.path.isdir(entry) if is_link else entry.is_dir():  # noqa: PTH112
            yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
        elif entry.name.lower().endswith(IMAGE_SUFFIXES) and (is_link or entry.is_file()):
            yield prefix + entry.name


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
        file = f"{folder}/{path}"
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
