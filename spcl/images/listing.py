"""Find the image files in a folder."""

import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spcl.config.stages import STAGE_VERSIONS
from spcl.digests import KEY_PATTERN
from spcl.errors import UserError
from spcl.paths import PREVIOUS, REPORT_MARKS, RESULTS, has_report

# HEIC does not decode. It is listed so that a phone's photographs are reported, not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"),
)
JUNK_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


@dataclass(frozen=True)
class Folder:
    """A folder within a data set, as the names of its images show it."""

    root: Path  # the data set's folder
    prefix: str  # from there to here, with a final slash
    images: list[str]  # at any depth, relative to `root`

    @property
    def path(self) -> Path:
        return self.root / self.prefix

    @cached_property
    def folders(self) -> dict[str, "Folder"]:
        """By name. Images that are in none go under ''."""
        groups = defaultdict(list)
        for image in self.images:
            name, slash, _ = image[len(self.prefix) :].partition("/")
            groups[name if slash else ""].append(image)
        prefixes = {name: f"{self.prefix}{name}/" if name else self.prefix for name in groups}
        return {name: Folder(self.root, prefixes[name], images) for name, images in groups.items()}

    def unwrapped(self, stop_at: Collection[str] = ()) -> "Folder":
        """Go down through any folders that hold every image, such as unpacking an archive leaves."""
        name, *others = self.folders
        return self if others or not name or name.lower() in stop_at else self.folders[name].unwrapped(stop_at)


def list_images(folder: Path, broken_links: list[str] | None = None) -> list[str]:
    """Sorted relative paths. Junk and spcl's own pictures are skipped, and symbolic links followed.

    A broken link that may be to a folder is refused, or else added to `broken_links` for the caller to judge.
    """
    broken: list[str] = [] if broken_links is None else broken_links
    paths = sorted(walk(str(folder), IMAGE_SUFFIXES, broken))
    if broken_links is None:
        refuse_broken_links(folder, broken)
    return paths


def refuse_broken_links(folder: Path, links: Sequence[str]) -> None:
    if links:
        link = folder / min(links)
        raise UserError(
            f"{link} links to {link.readlink()}, which cannot be reached, and may hold images. "
            "Mount its disk, or remove the link."
        )


def walk(
    folder: str, suffixes: tuple[str, ...], broken_links: list[str], prefix: str = "", ancestors: Sequence[str] = ()
) -> Iterator[str]:
    real = os.path.realpath(folder)
    if any(Path(ancestor).is_relative_to(real) for ancestor in ancestors):
        return  # a link back up the tree
    for entry in _entries(folder):
        is_link = entry.is_symlink()
        if os.path.isdir(entry) if is_link else entry.is_dir():  # noqa: PTH112
            yield from walk(entry.path, suffixes, broken_links, f"{prefix}{entry.name}/", [*ancestors, real])
        elif entry.name.lower().endswith(suffixes):
            if is_link or entry.is_file():  # a broken link is kept, so that it is reported with other bad files
                yield prefix + entry.name
        elif is_link and not os.path.exists(entry) and not mimetypes.guess_type(entry.name)[0]:  # noqa: PTH110
            broken_links.append(prefix + entry.name)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries, without junk, a report's figures or a store's entries, which may lie among the images."""
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
    skipped = set(JUNK_FOLDERS)
    if any(entry.name in REPORT_MARKS for entry in entries):
        skipped |= {"figures", PREVIOUS}
    if Path(folder).name in STAGE_VERSIONS:
        skipped |= {entry.name for entry in entries if re.match(KEY_PATTERN, entry.name)}
    return [entry for entry in entries if entry.name[0] != "." and entry.name not in skipped]


def folders_without_images(root: Path, prefix: str, with_images: Collection[str]) -> list[str]:
    """The sub-folders of `root / prefix` that hold no image and are not spcl's own, relative to `root`.

    Folders in `with_images` are not searched.
    """

    def is_empty(folder: os.DirEntry[str]) -> bool:
        names = (name for _, folders, files in os.walk(folder, followlinks=True) for name in files + folders)
        return not any(
            name.lower().endswith(IMAGE_SUFFIXES) or name in REPORT_MARKS or re.match(KEY_PATTERN, name)
            for name in names
        )

    entries = _entries(str(root / prefix)) if (root / prefix).is_dir() else []
    own = (RESULTS.name, "store", *(("data", "models", "tables") if has_report(root / prefix) else ()))
    others = (entry for entry in entries if entry.name not in own and prefix + entry.name not in with_images)
    return [prefix + entry.name for entry in others if entry.is_dir() and is_empty(entry)]
