"""Counterfactual images in the folders that CGN's generator writes (Sauer and Geiger 2021)."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spcl.errors import UserError
from spcl.files import read_csv
from spcl.study.categories import wnid_of, wnids
from spcl.study.outside import CGN_LABELS, cgn_runs

COLUMNS = ("shape_cls", "texture_cls", "bg_cls")
KINDS = {
    "counterfactual": "whose texture and background both differ in class from their shape",
    "background": "whose background alone differs in class from their shape",
}


class Generated(NamedTuple):
    file: Path
    classes: tuple[int, ...]  # of shape, texture and background


def list_cgn(folder: Path, kind: str, classes: Sequence[str]) -> tuple[list[Generated], int]:
    """The images of one kind, with labels as indices into `classes`, and how many others the folder has."""
    runs = [_read_run(run) for run in cgn_runs(folder)]
    # A run of random labels has a few images of the other kind by chance, and they make no training set.
    wanted = [image for run in runs if 2 * len(fitting := _of_kind(run, kind)) > len(run) for image in fitting]
    if not wanted:
        raise UserError(f"counterfactuals={folder} has no run of images {KINDS[kind]}, which -{kind} trains on.")
    ours = {wnids().index(wnid): label for label, name in enumerate(classes) if (wnid := wnid_of(name))}
    known = [image for image in wanted if set(image.classes) <= ours.keys()]
    if not known:
        raise UserError(
            f"No image in counterfactuals={folder} has all three of its ImageNet classes in this data set, whose class "
            "folders must be named by WordNet id. Without counterfactuals=, spcl composes its own."
        )
    images = [Generated(image.file, tuple(ours[index] for index in image.classes)) for image in known]
    return images, sum(map(len, runs)) - len(images)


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
