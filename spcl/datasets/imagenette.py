"""Imagenette: ten easy classes of ImageNet."""

from dataclasses import replace
from pathlib import Path

from spcl.datasets.base import DownloadedDataset, Location
from spcl.datasets.inventory import Inventory

IMAGENETTE_CLASSES = [
    *("n01440764", "n02102040", "n02979186", "n03000684", "n03028079"),
    *("n03394916", "n03417042", "n03425413", "n03445777", "n03888257"),
]
LEAST_BYTES = 10**9  # of the full-size edition. Those at 160 and 320 pixels are far smaller


class Imagenette(DownloadedDataset):
    location_keys = ("imagenette",)
    published = Inventory(9469, 3925, complete=True, classes=IMAGENETTE_CLASSES)
    version = 1

    def take_inventory(
        self, location: Location, with_val: bool, cache: Path | None = None, remember: bool = False
    ) -> Inventory:
        found, published = super().take_inventory(location, with_val, cache, remember), self.published
        has_all = (found.train, found.val, found.classes) == (published.train, published.val, published.classes)
        files = (location.images / name for name in found.files["train"] + found.files["val"])
        return replace(found, complete=has_all and sum(f.stat().st_size for f in files if f.exists()) >= LEAST_BYTES)

    def locate_in(self, origin: Path) -> Location:
        return Location(origin / "imagenette2")
