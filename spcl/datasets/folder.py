"""A user's own images, given as `images=`, with any masks."""

from collections.abc import Sequence
from pathlib import Path

from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Location, Source
from spcl.datasets.readings import choose_readings
from spcl.errors import UserError
from spcl.paths import require_folder, slug


class OwnImages(Dataset):
    location_keys = ("images", "masks", "split_folders", "pixel_range", "mask_object")
    version = 1

    def describe(self, settings: Settings, remember: bool) -> Source:
        images, masks = settings.images, settings.masks
        assert images
        require_folder(images, "images")
        if masks:
            require_folder(masks, "masks")
        location = Location(images, masks, settings.split_folders)
        inventory = self.take_inventory(location, not settings.tuning, settings.store / "digests", remember)
        _require_apart(images, [*inventory.files["train"], *inventory.files["val"]], settings)
        readings = choose_readings(inventory, images, masks, settings, remember)
        return self.source_of(
            inventory,
            settings,
            name=slug(images.resolve().name if images.name == ".." else images.name) or "images",
            folder=str(images),
            masks=str(masks) if masks else None,
            has_masks=masks is not None,
            notes=inventory.notes + readings.notes,
            split_folders=list(settings.split_folders),
            readings=readings.chosen,
            faults=readings.faults,
            pixel_range=readings.pixel_range,
        )


def _require_apart(images: Path, files: Sequence[str], settings: Settings) -> None:
    """Refuse another setting's folder of pictures, if they are among the `files` that are read as photographs."""
    read = [(images / name).resolve() for name in {file.rpartition("/")[0] for file in files}]
    others = [(key, getattr(settings, key)) for key in ("masks", "styles", "ood", "counterfactuals")]
    for key, given in (*others, *(("test", folder) for folder in settings.test)):
        folder = given and given.resolve()
        if folder and images.resolve() in folder.parents and any(each.is_relative_to(folder) for each in read):
            raise UserError(
                f"{key}={given} lies inside images={images}, where its files would be taken for "
                "photographs. Move it out, or give the photographs a folder of their own."
            )
