"""A small data set like a study's own: a few of its files or, if they are not here yet, generated ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

from spcl import hardware
from spcl.commands.bench.files import generate_jpegs
from spcl.config.datasets import OWN_IMAGES
from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Source, describe_source, find_dataset
from spcl.digests import digest
from spcl.errors import UserError
from spcl.files import write_csv
from spcl.images.decode import read_bytes, read_image
from spcl.images.layouts import ImageFile
from spcl.images.tables import ImageRow
from spcl.jobs.data_jobs import DataJobs
from spcl.packs.originals import Originals
from spcl.store.entries import Entry
from spcl.store.tasks import Task

HELD_OUT, LEAST_OF_A_CLASS, USUAL_SIDE = 192, 2, 375
OUTLINES = 32  # that stand in for silhouettes


def make_sample(jobs: DataJobs, images: int, folder: Path) -> tuple[Source, str]:
    """A source with about this many training images, which always has masks, and a phrase that says what they are."""
    source, settings, index = jobs.source, jobs.settings, jobs.index
    origin = {role: Entry(settings.store, job.stage, job.key) for role, job in index.needs.items()}
    (folder / "generated").mkdir(parents=True)
    if source.available and all(entry.record() for entry in origin.values()):
        task = Task({}, index.options, {role: entry.folder for role, entry in origin.items()}, folder)
        rows, description = list(_own_rows(Originals.of(task), images, folder)), "of its images"
        if not source.has_masks:
            outlines = sorted(generate_jpegs(folder / "generated", OUTLINES, USUAL_SIDE, 1)[1].iterdir())
            rows = [_with_outline(row, outline, folder) for row, outline in zip(rows, cycle(outlines))]
    else:
        rows = _generated_rows(source, settings, images, folder)
        description = "generated images, as its own are not here yet"
    write_csv(folder / "sample.csv", (row._asdict() for row in rows))
    own = replace(settings, images=folder / "sample.csv", masks=None, split_folders=(), tuning=False)
    own = replace(own, store=folder / "store", mask_object=settings.mask_object if source.masks else ())
    sample = describe_source(OWN_IMAGES, own, remember=False)
    return replace(sample, name=source.name), f"{len(rows):,} {description}"


def _own_rows(originals: Originals, images: int, folder: Path) -> Iterator[ImageRow]:
    """Both splits are from the training images, so that a check reads no validation image."""
    listing, location = originals.list_images(), originals.location
    chosen = _spread(listing.train, images + HELD_OUT if listing.classes else images)
    masks = listing.match_masks(location.masks, chosen)[0] if location.masks else {}
    held_out = set(_spread(chosen, len(chosen) - images, least=1)) if listing.classes else set()
    held_out -= set({image.class_name: image for image in chosen}.values())  # each class trains
    for number, image in enumerate(chosen):
        file = (location.images / image.file).absolute()
        if image.length >= 0:
            data, file = read_bytes(file, image.offset, image.length), folder / f"{number}.png"
            if type(originals.dataset).decode is Dataset.decode:
                file.write_bytes(data)
            else:
                Image.fromarray(originals.dataset.decode(data, None)[0]).save(file, compress_level=1)
        mask = next((str(location.masks.absolute() / each) for each in masks[image.path]), "") if location.masks else ""
        split = "val" if image in held_out and image.class_name else "train"
        yield ImageRow(str(file), image.class_name or "", split, mask)


def _spread(images: Sequence[ImageFile], count: int, least: int = LEAST_OF_A_CLASS) -> list[ImageFile]:
    """About `count` images, from all over each class."""
    by_class = defaultdict(list)
    for image in images:
        by_class[image.class_name].append(image)
    labelled = [each for name, each in by_class.items() if name] or list(by_class.values())
    share = max(least, count // len(labelled))
    chosen = [image for each in labelled for image in each[:: max(1, len(each) // share)][:share]]
    taken = set(chosen)
    return chosen + list(islice((image for image in images if image not in taken), max(0, count - len(chosen))))


def _with_outline(row: ImageRow, outline: Path, folder: Path) -> ImageRow:
    """A mask must have its image's proportions."""
    mask = folder / "generated" / f"{digest(row.path)}.png"
    try:
        height, width = read_image(Path(row.path)).shape[:2]
    except UserError:  # the index says why
        return row
    with Image.open(outline) as opened:
        opened.resize((width, height)).save(mask)
    return row._replace(mask=str(mask))


def _generated_rows(source: Source, settings: Settings, images: int, folder: Path) -> list[ImageRow]:
    classes = source.classes or ["a", "b"]
    counts = {"train": max(images, LEAST_OF_A_CLASS * len(classes)), "val": max(HELD_OUT, len(classes))}
    side = settings.stored_size if find_dataset(source.kind).has_squares_of(settings.stored_size) else USUAL_SIDE
    jpegs, masks = generate_jpegs(folder / "generated", sum(counts.values()), side, hardware.cores())
    splits = [split for split, count in counts.items() for _ in range(count)]
    return [
        ImageRow(str(jpegs / f"{number}.jpg"), classes[number % len(classes)], split, str(masks / f"{number}.png"))
        for number, split in enumerate(splits)
    ]
