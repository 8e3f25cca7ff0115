"""Generated images whose class is their outline. `data.drawing` draws them."""

from pathlib import Path

from spcl.config.backends import EXACT
from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Location, Source
from spcl.datasets.inventory import Inventory
from spcl.store.jobs import Cost, Job

SHAPE_CLASSES = ("arrow", "circle", "crescent", "cross", "heart", "square", "star", "triangle")


class Shapes(Dataset):
    version = 1

    def describe(self, settings: Settings, remember: bool) -> Source:
        train, val = (len(SHAPE_CLASSES) * count for count in _per_class(settings).values())
        inventory = Inventory(train, val, classes=list(SHAPE_CLASSES))
        return self.source_of(inventory, settings, has_masks=settings.silhouettes == EXACT)

    def plan_origin(self, source: Source, settings: Settings) -> Job:
        size, images = settings.stored_size, source.pretraining_images + source.val_images
        drawn = {"per_class": _per_class(settings), "size": size} | settings.pick_changed("shapes_coloured")
        cost = Cost.of_images(images, 3 * size**2 + 8000, settings.threads)
        return Job("generate_shapes", source.name, drawn, cost=cost, off=["shapes_coloured"])

    def locate_in(self, origin: Path) -> Location:
        return Location(origin / "images", origin / "masks")

    def has_squares_of(self, side: int) -> bool:
        return True


def _per_class(settings: Settings) -> dict[str, int]:
    return {"train": settings.shapes_per_class, "val": max(2, settings.shapes_per_class // 3)}
