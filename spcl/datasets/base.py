"""What every data set has in common. A data set is a subclass of `Dataset`, in a module of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from spcl.config.datasets import DATASETS, OWN_IMAGES
from spcl.config.settings import Settings
from spcl.datasets.inventory import Inventory, inventory_of
from spcl.errors import UserError, suggest
from spcl.images.layouts import Listing, list_folder
from spcl.paths import require_folder
from spcl.store.downloads import plan_download
from spcl.store.jobs import Job

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Source:
    """All that planning needs to know of a data set. A study saves it as JSON."""

    name: str
    kind: str  # a built-in data set's name, or "folder"
    pretraining_images: int  # an estimate where the split is made later
    val_images: int
    labelled: bool
    official: bool  # the whole public data set in the paper's form
    has_masks: bool
    available: bool  # False for imagenet100 without imagenet=
    has_val: bool = True  # it comes with a split of its own
    folder: str | None = None  # None if it is downloaded or generated
    archive: str | None = None  # a copy of the download
    masks: str | None = None
    imagenet_classes: list[str] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)  # of "train", "val", "masks" and "val_masks"
    notes: list[str] = field(default_factory=list)  # how an unusual layout was read, for the user to see
    classes: list[str] = field(default_factory=list)
    complete: bool = False  # every image of a public data set is there
    split_folders: list[str] = field(default_factory=list)
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by part, where it is not the plain one
    faults: dict[str, str] = field(default_factory=dict)  # why "masks" or "val_masks" cannot be used
    pixel_range: list[float] = field(default_factory=list)  # of its images of more than 8 bits

    @property
    def name_reading(self) -> dict[str, Any]:
        """For the key of a job that tells ImageNet's classes or files by their names. Empty for the usual names."""
        return self.readings.get("names", {})

    def mask_reading(self, part: str) -> dict[str, Any]:
        """How "masks" or "val_masks" are read, as settings for a job."""
        if part in self.faults:
            whose = "cues and fusion need the held-out images' masks. " if part == "val_masks" else ""
            raise UserError(f"masks={self.masks}: {whose}{self.faults[part]}")
        return {"mask_reading": self.readings[part]} if part in self.readings else {}


class Location(NamedTuple):
    """Where a data set's files are, and what else it takes to list them."""

    images: Path
    masks: Path | None = None
    split_folders: Sequence[str] = ()
    classes: Sequence[str] = ()  # to take, of a larger set
    table: Path | None = None  # a file that lists the images


class Dataset:
    """By default: image files under `folder`, with class folders in train/ and val/. Override what differs."""

    folder: ClassVar[Path | None] = None  # for a data set that has no setting to say where it is
    location_keys: ClassVar[tuple[str, ...]] = ()  # the settings that say where it is. A study remembers them
    layout: ClassVar[str] = "folder"  # part of its jobs' keys: data sets that share it read the same files alike
    version: ClassVar[int | None] = None  # see `digests.code_version`

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def describe(self, settings: Settings, remember: bool) -> Source:
        """Look at the data set when a study is planned. With `remember`, file digests are cached in the store."""
        if self.folder is None or not self.folder.is_dir():
            raise UserError(f"datasets={self.name} needs its files in {self.folder}. Put or link them there.")
        return self.describe_folder(self.folder.absolute(), settings, remember)

    def list_images(self, location: Location) -> Listing:
        return list_folder(location.images, location.split_folders)

    def look_into(self, location: Location) -> Location:
        """From where the user or a download put it, to the folder that the listed files' names start from."""
        return location

    def decode(self, data: bytes, pixel_range: Any) -> tuple["np.ndarray", int]:
        """An upright (H, W, 3) uint8 image, and the EXIF orientation that its file had."""
        from spcl.images.decode import decode_image  # planning a built-in data set needs no NumPy

        return decode_image(data, pixel_range)

    def take_inventory(
        self, location: Location, with_val: bool, cache: Path | None = None, remember: bool = False
    ) -> Inventory:
        """Count and fingerprint the files. This is done when planning, and again when the files are read."""
        return inventory_of(self.list_images(location), location.images, location.masks, with_val, cache, remember)

    def plan_origin(self, source: Source, settings: Settings) -> Job | None:
        """The job that downloads or generates the files, if the user does not bring them."""
        return None

    def locate_in(self, origin: Path) -> Location:
        """The files within that job's folder."""
        return Location(origin)

    def plan_split(self, labelled: bool, has_val: bool, settings: Settings) -> dict[str, Any]:
        """`hold_out` lists shares to cut from the training images, one after another. The last cut is scored."""
        cuts = [labelled and not has_val, labelled and settings.tuning]
        return {"pooled": False, "hold_out": [settings.val_fraction for is_cut in cuts if is_cut]}

    def describe_split(self, source: Mapping[str, Any], recipe: Mapping[str, Any]) -> str:
        """For the note under each table."""
        return "its own classes and split" if source["has_val"] else f"our {recipe['val_fraction']:.0%} hold-out split"

    def has_squares_of(self, side: int) -> bool:
        """Whether every image is a square with at least this side."""
        return False

    def describe_folder(self, folder: Path, settings: Settings, remember: bool) -> Source:
        inventory = self.take_inventory(Location(folder), not settings.tuning, settings.store / "digests", remember)
        return self.source_of(inventory, settings, folder=str(folder))

    def source_of(self, inventory: Inventory, settings: Settings, **facts: Any) -> Source:
        """Apply the split to `inventory`. `facts` are other fields of `Source`."""
        split = self.plan_split(inventory.train > 0, inventory.val > 0, settings)
        train, val = inventory.train + (inventory.val if split["pooled"] else 0), inventory.val
        for fraction in split["hold_out"]:
            val = round(train * fraction)
            train -= val
        source = Source(
            name=self.name,
            kind=self.name,
            pretraining_images=train + inventory.unlabelled,
            val_images=val,
            labelled=inventory.train > 0,
            official=inventory.complete and not settings.tuning,
            has_masks=False,
            available=True,
            has_val=inventory.val > 0,
            fingerprints=inventory.fingerprints,
            notes=inventory.notes,
            classes=inventory.classes,
            complete=inventory.complete,
        )
        return replace(source, **facts)


class DownloadedDataset(Dataset):
    """Downloaded as resources/downloads.yaml says, unless the setting of its name gives an archive or a folder."""

    published: ClassVar[Inventory]

    def describe(self, settings: Settings, remember: bool) -> Source:
        local: Path | None = getattr(settings, self.name)
        if local is None or local.is_file():
            return self.source_of(self.published, settings, archive=str(local) if local else None)
        require_folder(local, self.name)
        return self.describe_folder(local, settings, remember)

    def plan_origin(self, source: Source, settings: Settings) -> Job | None:
        return None if source.folder else plan_download(self.name, Path(source.archive) if source.archive else None)


@cache
def find_dataset(kind: str) -> Dataset:
    """The subclass of `Dataset` in the module of that name."""
    if kind not in (*DATASETS, OWN_IMAGES):
        raise UserError(f"There is no data set {kind!r}. {suggest(kind, DATASETS)}")
    module = import_module(f"spcl.datasets.{kind}")
    classes = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, Dataset))
    return next(each for each in classes if each.__module__ == module.__name__)()


def describe_source(kind: str, settings: Settings, remember: bool) -> Source:
    return find_dataset(kind).describe(settings, remember)
