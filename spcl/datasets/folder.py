"""A user's own images, given as `images=`: a folder, a table that lists them, or Parquet files."""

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
from spcl.images.layouts import ImageFile, Listing
from spcl.images.own_images import is_table, list_own_images, name_of, root_of
from spcl.images.parquet import find_parquet, is_embedded
from spcl.paths import require_folder
from spcl.store.jobs import Cost, Job

PARQUET = "parquet"  # among a source's fingerprints
UNPACKED, LISTING = "images.bin", "listing.json"  # that Parquet files become


class OwnImages(Dataset):
    location_keys = ("images", "masks", "split_folders", "pixel_range", "mask_object")
    version = 1

    def describe(self, settings: Settings, remember: bool) -> Source:
        images, masks, cache = settings.images, settings.masks, settings.store / "digests"
        assert images
        root, listing = root_of(images), list_own_images(images, settings.split_folders, "images")
        if parquet := fingerprint_parquet(images, listing, cache, remember):
            if given := settings.pick_changed("masks", "pixel_range"):
                raise UserError(f"{', '.join(given)} is for image files, and {root} holds Parquet. Leave it out.")
            inventory = count_images(listing, {PARQUET: parquet}, {})
            readings = Readings({PARQUET: {"reading": listing.reading}} if listing.reading else {})
        else:
            if masks:
                require_folder(masks, "masks")
            if listing.masks and masks:
                raise UserError(f"{images} has a column of masks, so leave out masks=.")
            masks = root if listing.masks else masks
            inventory = inventory_of(listing, root, masks, not settings.tuning, cache, remember)
            _require_apart(root, [*inventory.files["train"], *inventory.files["val"]], settings)
            readings = choose_readings(inventory, root, masks, settings, remember)
        return self.source_of(
            inventory,
            settings,
            name=name_of(images) or "images",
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
        return location._replace(images=given.parent, table=given) if is_table(given) else location

    def list_images(self, location: Location) -> Listing:
        if location.table is None or is_table(location.table):
            return list_own_images(location.table or location.images, location.split_folders)
        saved = read_json(location.table)
        train, val = ([ImageFile(*row) for row in saved[split]] for split in ("train", "val"))
        return Listing(train, val, saved["classes"], groups=saved.get("groups", {}))

    def plan_origin(self, source: Source, settings: Settings) -> Job | None:
        if PARQUET not in source.fingerprints:
            return None
        chosen = {"files": source.fingerprints[PARQUET], "split_folders": source.split_folders}
        chosen |= source.readings.get(PARQUET, {})
        return plan_unpacking(source.name, str(source.folder), chosen, source.pretraining_images + source.val_images)

    def locate_in(self, origin: Path) -> Location:
        return Location(origin, table=origin / LISTING)


def fingerprint_parquet(images: Path, listing: Listing, cache: Path | None = None, remember: bool = False) -> str:
    """Of Parquet files that hold images, and of any files that their other rows name. Empty for any other data."""
    paths = [image.file for image in listing.train + listing.val]
    if len(linked := [path for path in paths if not is_embedded(path)]) == len(paths):
        return ""
    return digest(digest_files(root_of(images), [*find_parquet(images), *linked], cache, remember))


def plan_unpacking(name: str, folder: str, settings: dict[str, Any], images: int) -> Job:
    cost = Cost.of_images(images, 100_000, threads=1)
    return Job("unpack_parquet", name, settings, options={"folder": folder}, cost=cost)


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
