"""The packed format: decoded images in one uint8 array, beside a manifest.

    pixels.npy     (N, C, S, S) uint8, or for images of several shapes (N, C, P): each flattened and padded to P pixels.
    pixels.pngs    in its place, for images that are only scored: one PNG file after another, at half the size or less.
    manifest.json  format, classes, for each row the fields of `Manifest`, and where each PNG file ends.

Photographs have three channels. Silhouettes have one, 255 on the object, and are stretched to the square S.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np

from spcl.datasets.paintings import STYLE_ROLE
from spcl.errors import UserError
from spcl.files import check_format, read_json, replacing, write_json

FORMAT = 3
ARRAY, PNGS = "pixels.npy", "pixels.pngs"
UNLABELLED = -1


@dataclass(frozen=True)
class Manifest:
    classes: list[str]
    paths: list[str]  # relative to the data set's folder
    labels: np.ndarray  # (N,) int64, an index into `classes` or UNLABELLED
    sizes: np.ndarray  # (N, 2) int64, the upright original's height and width
    shapes: np.ndarray | None = None  # (N, 2) int64, the height and width of each flattened row
    checksums: list[str] | None = None  # of the files, in a pack that is trained on

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def labelled_rows(self) -> np.ndarray:
        return np.flatnonzero(self.labels != UNLABELLED)

    def classes_of(self, rows: np.ndarray) -> list[str]:
        return ["" if label == UNLABELLED else self.classes[label] for label in self.labels[rows]]


@dataclass(frozen=True)
class LazyRows:
    """Images that are decoded only when they are read, behind the part of NumPy's interface that readers use."""

    shape: tuple[int, ...]  # (N, C, S, S)
    read: Callable[[int], np.ndarray]  # one row, uint8

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *within = index if isinstance(index, tuple) else (index,)
        rows = np.asarray(np.arange(len(self))[first])
        found = np.empty((*rows.shape, *self.shape[1:]), np.uint8)
        for place, row in np.ndenumerate(rows):
            found[place] = self.read(int(row))
        return found[*[slice(None)] * rows.ndim, *within]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


@dataclass(frozen=True)
class Pack:
    manifest: Manifest
    pixels: np.ndarray | LazyRows  # (N, C, S, S) or (N, C, P) uint8. An array is memory-mapped

    def __len__(self) -> int:
        return len(self.manifest)

    @property
    def side(self) -> int:
        """The side of the largest square that a row can hold."""
        return isqrt(self.pixels[0, 0].size)

    @property
    def shapes(self) -> np.ndarray:
        """(N, 2), each image's height and width as it is stored."""
        return np.full((len(self), 2), self.side) if self.manifest.shapes is None else self.manifest.shapes

    @property
    def proportions(self) -> np.ndarray:
        """(N, 2), a height and width in each image's true proportions: a flattened row's own, else the original's."""
        return self.manifest.sizes if self.manifest.shapes is None else self.manifest.shapes

    def image(self, row: int) -> np.ndarray:
        """(H, W, C) uint8."""
        planes = np.asarray(self.pixels[row])
        if self.manifest.shapes is not None:
            height, width = self.manifest.shapes[row]
            planes = planes[:, : height * width].reshape(-1, height, width)
        return np.ascontiguousarray(planes.transpose(1, 2, 0))


def shrink_to_area(sizes: np.ndarray, side: int) -> np.ndarray:
    """For `sizes` (N, 2), shapes of the same proportions with no more pixels than a square. None is enlarged."""
    scales = np.minimum(1, side / np.sqrt(sizes.prod(axis=1, keepdims=True)))
    return np.maximum(1, np.floor(sizes * scales + 1e-9)).astype(np.int64)


def as_row(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From (H, W, C) to a row of a pack, whose `shape` is (C, S, S) or (C, P)."""
    planes = image.transpose(2, 0, 1)
    if len(shape) == 3:
        return planes
    return np.pad(planes.reshape(len(planes), -1), [(0, 0), (0, shape[1] - planes[0].size)])


def write_pack(folder: Path, manifest: Manifest, shape: tuple[int, ...], rows: Iterable[np.ndarray]) -> None:
    """Stream `rows`, each uint8 of this `shape`, to disk. Plain writes report a full disk; a memory map crashes."""
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(manifest), *shape)}
    with replacing(folder / ARRAY) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _, row in zip(manifest.paths, rows, strict=True):
            if row.shape != shape or row.dtype != np.uint8:
                raise ValueError(f"expected uint8 rows of shape {shape}, got {row.dtype} {row.shape}")
            file.write(row.tobytes())
    write_manifest(folder, manifest)


def write_compressed_pack(folder: Path, manifest: Manifest, side: int, pngs: Iterable[bytes]) -> None:
    """`pngs` are from `as_png`, which a caller may spread over threads."""
    ends = []
    with replacing(folder / PNGS) as scratch, scratch.open("wb") as file:
        for _, png in zip(manifest.paths, pngs, strict=True):
            file.write(png)
            ends.append(file.tell())
    write_manifest(folder, manifest, side=side, ends=ends)


def as_png(image: np.ndarray) -> bytes:
    """Of (S, S, 3) uint8. Channels keep their order, though OpenCV takes it for blue first."""
    import cv2  # training reads packs too, and needs no OpenCV

    options = [cv2.IMWRITE_PNG_COMPRESSION, 1, cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE]
    return cv2.imencode(".png", image, options)[1].tobytes()


def write_manifest(folder: Path, manifest: Manifest, **more: Any) -> None:
    fields = {name: each.tolist() if isinstance(each, np.ndarray) else each for name, each in vars(manifest).items()}
    write_json(folder / "manifest.json", {"format": FORMAT, **fields, **more})


def read_manifest(folder: Path) -> Manifest:
    return _read_manifest(folder)[0]


def _read_manifest(folder: Path) -> tuple[Manifest, dict[str, Any]]:
    saved = read_json(folder / "manifest.json")
    check_format(saved["format"], FORMAT, folder / "manifest.json")
    sizes = np.array(saved["sizes"], np.int64).reshape(-1, 2)
    shapes = np.array(saved["shapes"], np.int64) if saved.get("shapes") else None
    labels = np.array(saved["labels"], np.int64)
    return Manifest(saved["classes"], saved["paths"], labels, sizes, shapes, saved.get("checksums")), saved


def read_pack(folder: Path) -> Pack:
    manifest, saved = _read_manifest(folder)
    if "ends" not in saved:
        return Pack(manifest, np.load(folder / ARRAY, mmap_mode="r"))
    import cv2

    content = np.memmap(folder / PNGS, mode="r")
    starts = [0, *saved["ends"]]

    def read(row: int) -> np.ndarray:
        if starts[row] == starts[row + 1]:
            raise UserError(f"Row {row} of {folder} was left out of its sample. Set sample=all.")
        image = cv2.imdecode(content[starts[row] : starts[row + 1]], cv2.IMREAD_UNCHANGED)
        if image is None:
            raise UserError(f"{folder / PNGS} is damaged. Delete its folder and run again.")
        return image.transpose(2, 0, 1)

    return Pack(manifest, LazyRows((len(manifest), 3, saved["side"], saved["side"]), read))


def styled_packs(inputs: Mapping[str, Path]) -> dict[str, Pack]:
    """The stylised packs among a job's inputs, by their paintings' names."""
    return {
        role.removeprefix(STYLE_ROLE): read_pack(path) for role, path in inputs.items() if role.startswith(STYLE_ROLE)
    }
