"""The packed format: decoded images in one uint8 array, beside a manifest.

    pixels.npy     (N, C, S, S) uint8. Each image is stretched to the square S, whatever its shape.
    manifest.json  format, classes, and a path, label, height and width for each row.

Photographs have three channels. Silhouettes have one, 255 on the object, and their photographs' manifest.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spcl.files import check_format, read_json, replacing, write_json
from spcl.study.paintings import STYLE_ROLE

FORMAT = 1
UNLABELLED = -1


@dataclass(frozen=True)
class Manifest:
    classes: list[str]
    paths: list[str]  # relative to the data set's folder
    labels: np.ndarray  # (N,) int64, an index into `classes` or UNLABELLED
    sizes: np.ndarray  # (N, 2) int64, the upright original's height and width

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def labelled_rows(self) -> np.ndarray:
        return np.flatnonzero(self.labels != UNLABELLED)


@dataclass(frozen=True)
class Pack:
    manifest: Manifest
    pixels: np.ndarray  # (N, C, S, S) uint8, memory-mapped

    def __len__(self) -> int:
        return len(self.manifest)


def write_pack(folder: Path, manifest: Manifest, shape: tuple[int, int, int], rows: Iterable[np.ndarray]) -> None:
    """Stream `rows`, each (C, S, S) uint8, to disk. Plain writes report a full disk; a memory map crashes."""
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(manifest), *shape)}
    with replacing(folder / "pixels.npy") as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _, row in zip(manifest.paths, rows, strict=True):
            if row.shape != shape or row.dtype != np.uint8:
                raise ValueError(f"expected uint8 rows of shape {shape}, got {row.dtype} {row.shape}")
            file.write(row.tobytes())
    write_json(
        folder / "manifest.json",
        {
            "format": FORMAT,
            "classes": manifest.classes,
            "paths": manifest.paths,
            "labels": manifest.labels.tolist(),
            "sizes": manifest.sizes.tolist(),
        },
    )


def read_manifest(folder: Path) -> Manifest:
    saved = read_json(folder / "manifest.json")
    check_format(saved["format"], FORMAT, folder / "manifest.json")
    sizes = np.array(saved["sizes"], np.int64).reshape(-1, 2)
    return Manifest(saved["classes"], saved["paths"], np.array(saved["labels"], np.int64), sizes)


def read_pack(folder: Path) -> Pack:
    return Pack(read_manifest(folder), np.load(folder / "pixels.npy", mmap_mode="r"))


def styled_packs(inputs: Mapping[str, Path]) -> dict[str, Pack]:
    """Those among a job's inputs, by their paintings' names."""
    return {
        role.removeprefix(STYLE_ROLE): read_pack(path) for role, path in inputs.items() if role.startswith(STYLE_ROLE)
    }
