"""STL-10, from its binary files. Pretraining takes its train and unlabeled parts, and scoring its test part."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spcl.datasets.base import DownloadedDataset, Location
from spcl.datasets.inventory import Inventory, count_images
from spcl.digests import digest, digest_files
from spcl.errors import UserError
from spcl.images.layouts import ImageFile, Listing

if TYPE_CHECKING:
    import numpy as np

SIDE = 96
STL10_CLASSES = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"]
STL10_IMAGE_BYTES = 3 * SIDE * SIDE
STL10_MD5 = {
    "train_X.bin": "918c2871b30a85fa023e0c44e0bee87f",
    "train_y.bin": "5a34089d4802c674881badbb80307741",
    "unlabeled_X.bin": "5242ba1fed5e4be9e1e742405eb56ca4",
    "test_X.bin": "7f263ba9f9e0b06b93213547f721ac82",
    "test_y.bin": "36f9794fa4beb8a2c72628de14fa638e",
}


class Stl10(DownloadedDataset):
    location_keys = ("stl10",)
    layout = "stl10"
    published = Inventory(5000, 8000, 100_000, complete=True, classes=STL10_CLASSES)
    version = 1

    def list_images(self, location: Location) -> Listing:
        root = location.images
        classes = (root / "class_names.txt").read_text(encoding="utf-8").split()
        train, unlabelled, test = (_list_part(root, part, classes) for part in ("train", "unlabeled", "test"))
        return Listing(train + unlabelled, test, classes)

    def look_into(self, location: Location) -> Location:
        return Location(find_stl10(location.images))

    def decode(self, data: bytes, pixel_range: Any) -> tuple["np.ndarray", int]:
        """A record holds one colour after another, column by column."""
        import numpy as np

        from spcl.images.decode import UPRIGHT

        return np.frombuffer(data, np.uint8).reshape(3, SIDE, SIDE).transpose(2, 1, 0).copy(), UPRIGHT

    def take_inventory(
        self, location: Location, with_val: bool, cache: Path | None = None, remember: bool = False
    ) -> Inventory:
        root = find_stl10(location.images)
        parts = {"train": ["train_X.bin", "train_y.bin", "unlabeled_X.bin", "class_names.txt"]}
        if with_val:
            parts["val"] = ["test_X.bin", "test_y.bin", "class_names.txt"]
        digests = {split: digest_files(root, names, cache, remember, "md5") for split, names in parts.items()}
        found = {name: value for files in digests.values() for name, value in files.items()}
        complete = all(found.get(name) == value for name, value in STL10_MD5.items())
        fingerprints = {split: digest(files) for split, files in digests.items()}
        return replace(count_images(self.list_images(Location(root)), fingerprints, {}), complete=complete)

    def has_squares_of(self, side: int) -> bool:
        return side <= SIDE


def find_stl10(folder: Path) -> Path:
    root = folder / "stl10_binary" if (folder / "stl10_binary").is_dir() else folder
    if missing := [name for name in (*STL10_MD5, "class_names.txt") if not (root / name).is_file()]:
        raise UserError(
            f"{root} lacks {', '.join(missing)}. Give stl10= the archive stl10_binary.tar.gz or the folder "
            "that it unpacks to, or leave it out to download."
        )
    return root


def _list_part(root: Path, part: str, classes: Sequence[str]) -> list[ImageFile]:
    file = root / f"{part}_X.bin"
    count, left_over = divmod(file.stat().st_size, STL10_IMAGE_BYTES)
    if left_over or (part != "unlabeled" and (root / f"{part}_y.bin").stat().st_size != count):
        raise UserError(f"{file} or its labels are cut short. Unpack stl10_binary.tar.gz again.")
    names: list[str | None] = [None] * count
    if part != "unlabeled":
        labels = (root / f"{part}_y.bin").read_bytes()
        if not all(1 <= label <= len(classes) for label in labels):
            raise UserError(f"{root}/{part}_y.bin has labels outside 1 to {len(classes)}. Unpack it again.")
        names = [classes[label - 1] for label in labels]
    return [
        ImageFile(f"{part}/{row:06d}", name, f"{part}_X.bin", row * STL10_IMAGE_BYTES, STL10_IMAGE_BYTES)
        for row, name in enumerate(names)
    ]
