"""Counterfactual images in the folders that CGN's generator writes (Sauer and Geiger 2021)."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

from spcl.datasets.categories import wnids, wnids_of
from spcl.digests import digest, digest_files
from spcl.errors import UserError
from spcl.files import read_csv
from spcl.images.listing import list_images
from spcl.paths import require_folder

CGN_LABELS = "labels.csv"
COLUMNS = ("shape_cls", "texture_cls", "bg_cls")
LEAST_SHARE = 0.5  # of the images that an epoch draws, and of the classes, that a usable set has
KINDS = {
    "counterfactual": "whose texture and background both differ in class from their shape",
    "background": "whose background alone differs in class from their shape",
}


class Generated(NamedTuple):
    file: Path
    classes: tuple[int, ...]  # of shape, texture and background


def cgn_runs(folder: Path) -> list[Path]:
    """The folders that CGN's generator wrote: `folder` itself, or its sub-folders."""
    require_folder(folder, "counterfactuals")
    runs = [folder] if (folder / CGN_LABELS).exists() else sorted(f.parent for f in folder.glob(f"[!.]*/{CGN_LABELS}"))
    if not runs:
        raise UserError(f"counterfactuals={folder} is not in CGN's format: it needs {CGN_LABELS} beside a folder ims/.")
    return runs


def fingerprint_cgn(folder: Path, cache: Path | None = None, remember: bool = False) -> str:
    return digest([digest_files(run, [CGN_LABELS, *list_images(run)], cache, remember) for run in cgn_runs(folder)])


def drawn_per_epoch(training_images: int) -> int:
    """Half of each batch is counterfactual."""
    return training_images // 2


def list_cgn(folder: Path, kind: str, classes: Sequence[str], training_images: int) -> tuple[list[Generated], int]:
    """The images of one kind, with labels as indices into `classes`, and how many others the folder has."""
    runs = [_read_run(run) for run in cgn_runs(folder)]
    # A run of random labels has a few images of the other kind by chance, and they make no training set.
    wanted = [image for run in runs if 2 * len(fitting := _of_kind(run, kind)) > len(run) for image in fitting]
    ours = {wnids().index(wnid): label for label, wnid in enumerate(wnids_of(classes)) if wnid}
    if len(ours) < 2:
        raise UserError(
            f"counterfactuals={folder} is labelled with ImageNet's classes, so this data set's class folders must be "
            "named by WordNet id. Without counterfactuals=, spcl composes its own."
        )
    total, drawn = sum(map(len, runs)), drawn_per_epoch(training_images)
    way_out = _how_to_generate(kind, sorted(ours), drawn)
    if not wanted:
        raise UserError(
            f"counterfactuals={folder} has no run of images {KINDS[kind]}, which -{kind} trains on.\n{way_out}"
        )
    known = [image for image in wanted if set(image.classes) <= ours.keys()]
    if not known or len(known) < LEAST_SHARE * drawn:
        raise UserError(
            f"Of the {total:,} images in counterfactuals={folder}, {len(known):,} suit -{kind} and have all three of "
            f"their classes in this data set. An epoch draws {drawn:,}, and at least {ceil(LEAST_SHARE * drawn):,} "
            f"must be distinct.\n{way_out}"
        )
    if (shapes := len({image.classes[0] for image in known})) < LEAST_SHARE * len(ours):
        raise UserError(
            f"The images for -{kind} in counterfactuals={folder} have the shapes of only {shapes} of this data set's "
            f"{len(ours)} classes, and at least {ceil(LEAST_SHARE * len(ours))} are needed.\n{way_out}"
        )
    images = [Generated(image.file, tuple(ours[index] for index in image.classes)) for image in known]
    return images, total - len(images)


def _how_to_generate(kind: str, numbers: Sequence[int], images: int) -> str:
    """The generator takes no list of classes to draw from, only one triple a run."""
    triple, rule = ("S S B", "B differs") if kind == "background" else ("S T B", "T and B differ")
    return (
        "CGN's --mode random draws from all 1,000 classes. Instead, run imagenet/generate_data.py with "
        f"--mode fixed_classes --classes {triple} and a new --run_name for each of many triples in which {rule} from "
        f"S, until their --n_data add up to {images:,}. Give the folder that holds those runs. This data set's class "
        f"numbers are {' '.join(map(str, numbers))}.\nWithout counterfactuals=, spcl composes its own."
    )


def _of_kind(images: Sequence[Generated], kind: str) -> list[Generated]:
    def fits(shape: int, texture: int, background: int) -> bool:
        return background != shape and (texture == shape) == (kind == "background")

    return [image for image in images if fits(*image.classes)]


def _read_run(run: Path) -> list[Generated]:
    images = []
    for line, row in enumerate(read_csv(run / CGN_LABELS), 2):
        try:
            classes = tuple(int(row[column]) for column in COLUMNS)
            images.append(Generated(run / "ims" / f"{row['im_name'].strip()}_x_gen.jpg", classes))
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{run / CGN_LABELS}, row {line}: expected im_name, and ImageNet class numbers under "
                f"{', '.join(COLUMNS)}, separated by commas."
            ) from error
    return images
