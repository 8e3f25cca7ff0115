"""Describe a data set, and plan the jobs that index and pack it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from spcl.errors import UserError, suggest
from spcl.study import imagenet
from spcl.study.downloads import plan_download
from spcl.study.folders import require_folder, slug
from spcl.study.jobs import Cost, Job
from spcl.study.readings import choose_readings
from spcl.study.settings import Dataset, Settings
from spcl.study.surveys import IMAGENETTE_CLASSES, IMAGENETTE_COUNTS, STL10_CLASSES, Survey, survey_folder, survey_stl10

SHAPE_CLASSES = ("arrow", "circle", "crescent", "cross", "heart", "square", "star", "triangle")
IMAGENET_HELD_OUT = 0.3  # the paper's 7:3 split
DOWNLOADED = {
    "imagenette": Survey(*IMAGENETTE_COUNTS, complete=True, classes=IMAGENETTE_CLASSES),
    "stl10": Survey(5000, 8000, 100_000, complete=True, classes=STL10_CLASSES),
}
LEAST_THREADS = 4
STL10_SIDE = 96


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

    def mask_reading(self, part: str) -> dict[str, Any]:
        """As a job's settings hold it."""
        if part in self.faults:
            whose = "cues and fusion need the held-out images' masks. " if part == "val_masks" else ""
            raise UserError(f"masks={self.masks}: {whose}{self.faults[part]}")
        return {"mask_reading": self.readings[part]} if part in self.readings else {}


@dataclass(frozen=True)
class DataJobs:
    index: Job
    train: Job
    masks: Job | None
    splits: Mapping[str, tuple[dict[str, Any], int]]  # what names "train" and "val", and their numbers of images

    def views(self, split: str, transform: Mapping[str, Any], most_images: int | None = None) -> Job:
        """The split's labelled images, each through a model's `transform`."""
        (identity, images), index, size = self.splits[split], self.index, transform["image_size"]
        settings = {**identity, **transform, "most_images": most_images}
        cost = _cost(min(images, most_images or images), 3 * size**2, index.cost.threads)
        label = f"{index.label}-{split}.{size}px"
        return Job("pack_views", label, settings, index.needs, {"index": index}, index.options, cost)


def describe_source(name: str | None, settings: Settings, remember: bool) -> Source:
    """Look at a built-in data set, or at `settings.images` if `name` is None. Only `remember` writes."""
    cache = settings.store / "digests"
    with_val = not settings.tuning
    if name is None:
        return _describe_own_images(settings, remember)
    if name == "shapes":
        train, val = (len(SHAPE_CLASSES) * count for count in _shapes_per_class(settings).values())
        return _source(name, Survey(train, val, classes=list(SHAPE_CLASSES)), settings)
    if name == "imagenet100":
        return _describe_imagenet(settings)
    if name not in DOWNLOADED:
        raise UserError(f"There is no data set {name!r}. {suggest(name, get_args(Dataset))}")
    local: Path | None = getattr(settings, name)
    if local is None or local.is_file():
        return _source(name, DOWNLOADED[name], settings, archive=str(local) if local else None)
    require_folder(local, name)
    if name == "stl10":
        survey = survey_stl10(local, with_val, cache, remember)
    else:
        survey = survey_folder(local, None, (), with_val, cache, remember)
    return _source(name, survey, settings, folder=str(local))


def _describe_own_images(settings: Settings, remember: bool) -> Source:
    images, masks, cache = settings.images, settings.masks, settings.store / "digests"
    assert images
    require_folder(images, "images")
    if masks:
        require_folder(masks, "masks")
    survey = survey_folder(images, masks, settings.split_folders, not settings.tuning, cache, remember)
    _require_apart(images, [*survey.files["train"], *survey.files["val"]], settings)
    readings = choose_readings(survey, images, masks, settings, remember)
    return _source(
        "folder",
        replace(survey, notes=survey.notes + readings.notes),
        settings,
        folder=str(images),
        masks=str(masks) if masks else None,
        split_folders=list(settings.split_folders),
        readings=readings.chosen,
        faults=readings.faults,
        pixel_range=readings.pixel_range,
    )


def _require_apart(images: Path, files: Sequence[str], settings: Settings) -> None:
    """Refuse another setting's folder of pictures, if they are among the `files` that are read as photographs."""
    read = [(images / name).resolve() for name in {file.rpartition("/")[0] for file in files}]
    for key in ("masks", "styles", "ood", "counterfactuals"):
        folder = getattr(settings, key) and getattr(settings, key).resolve()
        if folder and images.resolve() in folder.parents and any(each.is_relative_to(folder) for each in read):
            raise UserError(
                f"{key}={getattr(settings, key)} lies inside images={images}, where its files would be taken for "
                "photographs. Move it out, or give the photographs a folder of their own."
            )


def _describe_imagenet(settings: Settings) -> Source:
    classes = imagenet.read_class_list(settings.imagenet_classes or imagenet.CMC_CLASSES)
    if settings.imagenet:
        require_folder(settings.imagenet, "imagenet")
        survey = imagenet.survey_imagenet(settings.imagenet, classes)
    else:
        counts = imagenet.TRAIN_PER_CLASS * len(classes), imagenet.VAL_PER_CLASS * len(classes)
        survey = Survey(*counts, complete=True)
    return _source(
        "imagenet100",
        replace(survey, classes=sorted(classes)),
        settings,
        as_published=settings.imagenet_split == "paper" and classes == imagenet.read_class_list(imagenet.CMC_CLASSES),
        folder=str(settings.imagenet) if settings.imagenet else None,
        imagenet_classes=classes,
    )


def _source(kind: str, survey: Survey, settings: Settings, as_published: bool = True, **place: Any) -> Source:
    split = plan_split(kind, survey.train > 0, survey.val > 0, settings)
    train, val = survey.train + (survey.val if split["pooled"] else 0), survey.val
    for fraction in split["hold_out"]:
        val = round(train * fraction)
        train -= val
    return Source(
        name=_slug(Path(place["folder"])) if kind == "folder" else kind,
        kind=kind,
        pretraining_images=train + survey.unlabelled,
        val_images=val,
        labelled=survey.train > 0,
        official=kind != "folder" and survey.complete and as_published and not settings.tuning,
        has_masks=bool(place.get("masks")) or (kind == "shapes" and settings.silhouettes == "exact"),
        available=kind != "imagenet100" or place["folder"] is not None,
        has_val=survey.val > 0,
        fingerprints=survey.fingerprints,
        notes=survey.notes,
        classes=survey.classes,
        complete=survey.complete,
        **place,
    )


def _slug(folder: Path) -> str:
    return slug(folder.resolve().name if folder.name == ".." else folder.name) or "images"


def _shapes_per_class(settings: Settings) -> dict[str, int]:
    return {"train": settings.shapes_per_class, "val": max(2, settings.shapes_per_class // 3)}


def plan_split(kind: str, labelled: bool, has_val: bool, settings: Settings) -> dict[str, Any]:
    """`hold_out` lists shares to cut from the training images, one after another. The last cut is scored."""
    pooled = kind == "imagenet100" and settings.imagenet_split == "paper"
    hold_out = [IMAGENET_HELD_OUT] if pooled else []
    if labelled and not has_val:
        hold_out.append(settings.val_fraction)
    if labelled and settings.tuning:
        hold_out.append(settings.val_fraction)
    return {"pooled": pooled, "hold_out": hold_out}


def plan_data(source: Source, settings: Settings, with_masks: bool, least_images: Mapping[str, int]) -> DataJobs:
    """Reads none of the data. `least_images` maps a setting, as typed, to the pretraining images it needs."""
    with_masks = with_masks and source.has_masks
    split = plan_split(source.kind, source.labelled, source.has_val, settings)
    train_parts = ["train", "val"] if split["pooled"] else ["train"]
    val_parts = train_parts if split["hold_out"] or not source.labelled else ["val"]
    mask_parts = ["masks"] if with_masks else []
    needs = _plan_origin(source, settings)
    options = {"source": {"folder": source.folder, "masks": source.masks, "split_folders": source.split_folders}}
    mask_reading = source.mask_reading("masks") if with_masks else {}

    def identify(parts: Sequence[str]) -> dict[str, Any]:
        readings = {
            part: source.readings[part] for part in ("train", "val") if part in parts and part in source.readings
        }
        return {
            "layout": {"stl10": "stl10", "imagenet100": "imagenet"}.get(source.kind, "folder"),
            "fingerprints": {part: source.fingerprints.get(part) for part in parts},
            **split,
            **({"readings": readings} if readings else {}),
        }

    index = Job(
        "index_images",
        source.name,
        {
            **identify(train_parts + val_parts + mask_parts),
            **mask_reading,
            "imagenet_classes": source.imagenet_classes,
            "skip_unreadable": settings.skip_unreadable,
            "least_images": dict(least_images),
        },
        needs,
        options=options,
        cost=_cost(source.pretraining_images + source.val_images, 300, settings.threads),
    )

    # The index is not part of a pack's key, so a change on one side of the split leaves the other alone.
    # Nor is skip_unreadable: a pack holds the same rows whenever the index succeeds.
    splits = {
        "train": ({**identify(train_parts), "split": "train"}, source.pretraining_images),
        "val": ({**identify(val_parts), "split": "val"}, source.val_images),
    }
    size = settings.stored_size
    identity = {**splits["train"][0], "stored_size": size}
    # Squares that need no enlarging are packed as they always were, so what was trained on them keeps its name.
    if not (source.kind == "shapes" or (source.kind == "stl10" and size <= STL10_SIDE)):
        identity["proportions"] = "kept"
    cost = _cost(source.pretraining_images, 3 * size**2, settings.threads)
    train = Job("pack_images", f"{source.name}-train", identity, needs, {"index": index}, options, cost)
    masks = Job(
        "pack_masks",
        f"{source.name}-masks",
        {"masks": source.fingerprints.get("masks"), **mask_reading},
        {"train": train, **needs},
        {"index": index},
        options,
        _cost(source.pretraining_images, size**2, settings.threads),
    )
    return DataJobs(index, train, masks if with_masks else None, splits)


def _plan_origin(source: Source, settings: Settings) -> dict[str, Job]:
    """The job that makes the data set's files, if the user does not bring them."""
    if source.kind == "shapes":
        images = source.pretraining_images + source.val_images
        recipe = {"per_class": _shapes_per_class(settings), "size": settings.stored_size}
        recipe |= settings.pick_changed("shapes_coloured")
        cost = _cost(images, 3 * settings.stored_size**2 + 8000, settings.threads)
        return {"source": Job("generate_shapes", source.name, recipe, cost=cost)}
    if source.kind in DOWNLOADED and source.folder is None:
        return {"source": plan_download(source.kind, Path(source.archive) if source.archive else None)}
    return {}


def _cost(images: int, bytes_an_image: int, threads: int) -> Cost:
    return Cost(
        threads=max(threads, LEAST_THREADS),
        memory_mb=3000 + images // 100,
        minutes=10 + images // 1500,
        disk_mb=images * bytes_an_image / 1e6,
    )


def plan_held_out_masks(source: Source, index: Job, val: Job) -> Job:
    """A user's masks of the held-out images. They are checked only here, as most studies do without them."""
    side = "masks" if index.settings["hold_out"] else "val_masks"
    settings = {side: source.fingerprints.get(side), **source.mask_reading(side)}
    needs, cost = {"val": val, **index.needs}, replace(val.cost, disk_mb=val.cost.disk_mb / 3)
    return Job("pack_masks", f"{val.label}-masks", settings, needs, {"index": index}, index.options, cost)


def plan_silhouette_pack(pack: Job, split: str, index: Job, shards: Sequence[Job], identity: Mapping[str, Any]) -> Job:
    """Join a model's masks into one pack. How the work was sharded is no part of its key."""
    return Job(
        "pack_masks",
        f"{pack.label}-silhouettes",
        {"silhouettes": dict(identity)},
        {split: pack},
        {**index.inputs, "index": index} | {f"shard{number}": shard for number, shard in enumerate(shards)},
        index.options,
        Cost(minutes=pack.cost.minutes, disk_mb=pack.cost.disk_mb / 3),
    )
