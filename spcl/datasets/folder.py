"""A user's own images, given as `images=`: a folder, a CSV file that lists them, or Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Location, Source
from spcl.datasets.categories import is_long_name
from spcl.datasets.inventory import Inventory, inventory_of
from spcl.datasets.readings import choose_readings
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
        images, masks = settings.images, settings.masks
        assert images
        name = images.resolve().name if images.name == ".." else images.name if images.is_dir() else images.stem
        facts = {"name": slug(name) or "images", "folder": str(images), "split_folders": list(settings.split_folders)}
        folder, parquet = find_parquet(images)
        if parquet:
            return self._describe_parquet(folder, parquet, settings, remember, facts)
        root, table = self.root_of(images), images if is_csv(images) else None
        require_folder(root, "images")
        if masks:
            require_folder(masks, "masks")
        listing = self.list_images(Location(root, masks, settings.split_folders, table=table))
        if listing.masks and masks:
            raise UserError(f"{table} has a column of masks, so leave out masks=.")
        masks = root if listing.masks else masks
        inventory = inventory_of(listing, root, masks, not settings.tuning, settings.store / "digests", remember)
        _require_apart(root, [*inventory.files["train"], *inventory.files["val"]], settings)
        readings = choose_readings(inventory, root, masks, settings, remember)
        return self.source_of(
            inventory,
            settings,
            **facts,
            masks=str(masks) if masks else None,
            has_masks=masks is not None,
            notes=inventory.notes + readings.notes,
            readings=readings.chosen | _read_names(listing),
            faults=readings.faults,
            pixel_range=readings.pixel_range,
        )

    def _describe_parquet(
        self, folder: Path, files: list[str], settings: Settings, remember: bool, facts: dict[str, Any]
    ) -> Source:
        if given := settings.pick_changed("masks", "pixel_range"):
            raise UserError(f"{', '.join(given)} is for image files, and {folder} holds Parquet. Leave it out.")
        listing = list_table(read_parquet_table(folder, files), settings.split_folders)
        labelled = sum(image.class_name is not None for image in listing.train)
        counts = (labelled, len(listing.val), len(listing.train) - labelled)
        fingerprints = {PARQUET: digest(digest_files(folder, files, settings.store / "digests", remember))}
        inventory = Inventory(*counts, fingerprints, notes=listing.notes, classes=listing.classes)
        readings = _read_names(listing)
        if listing.reading:
            readings[PARQUET] = {"reading": listing.reading}
        return self.source_of(inventory, settings, **facts, readings=readings)

    def root_of(self, folder: Path) -> Path:
        return folder.parent if is_csv(folder) else folder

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
    others = [(key, getattr(settings, key)) for key in ("masks", "styles", "ood", "counterfactuals")]
    for key, given in (*others, *(("test", folder) for folder in settings.test)):
        folder = given and given.resolve()
        if folder and images.resolve() in folder.parents and any(each.is_relative_to(folder) for each in read):
            raise UserError(
                f"{key}={given} lies inside images={images}, where its files would be taken for "
                "photographs. Move it out, or give the photographs a folder of their own."
            )
