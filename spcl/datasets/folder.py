"""A user's own images, given as `images=`: a folder, a CSV file that lists them, or Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Location, Source
from spcl.datasets.categories import is_long_name
from spcl.datasets.inventory import count_images, inventory_of
from spcl.datasets.readings import Readings, choose_readings
from spcl.datasets.stimuli import original_stem
from spcl.digests import digest, digest_files
from spcl.errors import UserError
from spcl.files import read_json
from spcl.images.csv_files import is_csv, read_csv_table
from spcl.images.layouts import ImageFile, Listing, list_folder
from spcl.images.parquet import find_parquet, read_parquet_table
from spcl.images.tables import list_table
from spcl.paths import require_folder, slug
from spcl.store.jobs import Cost, Job

PARQUET = "parquet"  # among a source's fingerprints
UNPACKED, LISTING = "images.bin", "listing.json"  # that Parquet files become


class OwnImages(Dataset):
    location_keys = ("images", "masks", "split_folders", "pixel_range", "mask_object")
    version = 1

    def describe(self, settings: Settings, remember: bool) -> Source:
        images, masks, cache = settings.images, settings.masks, settings.store / "digests"
        assert images
        name = images.resolve().name if images.name == ".." else images.name if images.is_dir() else images.stem
        location = self.look_into(Location(images, masks, settings.split_folders))
        folder, parquet = find_parquet(images)
        if parquet:
            if given := settings.pick_changed("masks", "pixel_range"):
                raise UserError(f"{', '.join(given)} is for image files, and {folder} holds Parquet. Leave it out.")
            listing = list_table(read_parquet_table(folder, parquet), settings.split_folders)
            inventory = count_images(listing, {PARQUET: digest(digest_files(folder, parquet, cache, remember))}, {})
            readings = Readings({PARQUET: {"reading": listing.reading}} if listing.reading else {})
        else:
            require_folder(location.images, "images")
            if masks:
                require_folder(masks, "masks")
            listing = self.list_images(location)
            if listing.masks and masks:
                raise UserError(f"{images} has a column of masks, so leave out masks=.")
            masks = location.images if listing.masks else masks
            inventory = inventory_of(listing, location.images, masks, not settings.tuning, cache, remember)
            _require_apart(location.images, [*inventory.files["train"], *inventory.files["val"]], settings)
            readings = choose_readings(inventory, location.images, masks, settings, remember)
        return self.source_of(
            inventory,
            settings,
            name=slug(name) or "images",
            folder=str(images),
            split_folders=list(settings.split_folders),
            masks=str(masks) if masks else None,
            has_masks=masks is not None,
            notes=inventory.notes + readings.notes,
            readings=readings.chosen | _read_names(listing),
            faults=readings.faults,
            pixel_range=readings.pixel_range,
        )

    def look_into(self, location: Location) -> Location:
        given = location.images
        return location._replace(images=given.parent, table=given) if is_csv(given) else location

    def list_images(self, location: Location) -> Listing:
        if location.table is None:
            return list_folder(location.images, location.split_folders)
        if is_csv(location.table):
            return list_table(read_csv_table(location.table), location.split_folders)
        saved = read_json(location.table)
        train, val = ([ImageFile(*row) for row in saved[split]] for split in ("train", "val"))
        return Listing(train, val, saved["classes"], groups=saved.get("groups", {}))

    def plan_origin(self, source: Source, settings: Settings) -> Job | None:
        if PARQUET not in source.fingerprints:
            return None
        chosen = {"files": source.fingerprints[PARQUET], "split_folders": source.split_folders}
        chosen |= source.readings.get(PARQUET, {})
        cost = Cost.of_images(source.pretraining_images + source.val_images, 100_000, threads=1)
        return Job("unpack_parquet", source.name, chosen, options={"folder": source.folder}, cost=cost)

    def locate_in(self, origin: Path) -> Location:
        return Location(origin, table=origin / LISTING)


def _read_names(listing: Listing) -> dict[str, dict[str, Any]]:
    """Say if classes or files have the names of Hugging Face's copy of ImageNet."""
    stems = (Path(image.path).stem for image in listing.train + listing.val if "_n" in image.path)
    is_found = any(map(is_long_name, listing.classes)) or any(original_stem(stem) != stem for stem in stems)
    return {"names": {"imagenet_names": "hugging face"}} if is_found else {}


def _require_apart(images: Path, files: Sequence[str], settings: Settings) -> None:
    """Refuse another setting's folder of pictures, if they are among the `files` that are read as photographs."""
    read = [(images / name).resolve() for name in {file.rpartition("/")[0] for file in files}]
    others = [(key, getattr(settings, key)) for key in ("masks", "styles", "ood", "dist", "counterfactuals")]
    for key, given in (*others, *(("test", folder) for folder in settings.test)):
        folder = given and given.resolve()
        if folder and images.resolve() in folder.parents and any(each.is_relative_to(folder) for each in read):
            raise UserError(
                f"{key}={given} lies inside images={images}, where its files would be taken for "
                "photographs. Move it out, or give the photographs a folder of their own."
            )
