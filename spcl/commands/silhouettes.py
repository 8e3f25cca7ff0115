"""`spcl silhouettes`: masks for a folder of images, outside any study, as PNG files that `masks=` can read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from spcl import hardware
from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.config.keys import lay_over_config, parse_pairs, to_settings
from spcl.config.presets import check_paths
from spcl.config.sweeps import without_sweeps
from spcl.devices import claim_device
from spcl.errors import UserError, suggest
from spcl.files import replacing
from spcl.images.decode import read_image
from spcl.images.listing import list_images
from spcl.images.masks import count_degenerate
from spcl.images.ranges import range_of_files
from spcl.jobs.data_jobs import plan_silhouette_weights
from spcl.progress import progress
from spcl.silhouettes.backends import Backend, load_backend, stream_masks
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs
from spcl.store.registry import entry_names, using

MOST_ROUNDED = 0.02  # of a mask's area, which another device, precision or number of threads can change


def write_folder(source: Path, destination: Path, backend: str, pairs: Sequence[str]) -> dict[str, int]:
    if backend not in SILHOUETTE_BACKENDS:
        raise UserError(f"There is no silhouette backend {backend!r}. {suggest(backend, SILHOUETTE_BACKENDS)}")
    settings = to_settings(without_sweeps(lay_over_config(parse_pairs(pairs))))
    check_paths(settings)
    targets = plan_targets(source, destination)  # refuse a bad folder before any download
    with ExitStack() as held:
        download, weights = plan_silhouette_weights(backend, settings).get("weights"), None
        if download:
            held.enter_context(using(settings.store, destination, entry_names([download])))
            run_jobs([download], settings.store, 1)
            weights = Entry(settings.store, download.stage, download.key).folder
        device = claim_device(settings.device, min(settings.threads, hardware.cores()))
        return write_silhouettes(targets, load_backend(backend, weights, device), settings.pixel_range)


def write_silhouettes(targets: Mapping[Path, Path], backend: Backend, pixel_range: Sequence[float]) -> dict[str, int]:
    """Write one PNG an image, at the same relative path and size. Returns counts: images, blank, full.

    No file is replaced. One that already holds the right mask is kept, so a stopped run can be repeated.
    """
    # Files that exist come first, so that a refusal comes before any writing.
    images = sorted(targets, key=lambda image: not targets[image].exists())
    chosen = range_of_files(images, pixel_range)
    masks = stream_masks(backend, (read_image(image, chosen) for image in images))
    counts: Counter[str] = Counter()
    for image, mask in zip(images, progress(masks, "silhouettes", len(images)), strict=True):
        save_mask(mask, targets[image])
        counts.update(count_degenerate(mask[None]))
    return dict(counts)


def plan_targets(source: Path, destination: Path) -> dict[Path, Path]:
    """Each image under `source`, and the path of its mask."""
    if not source.is_dir():
        raise UserError(f"{source} is not a folder. Name the folder that holds your images.")
    if destination.exists() and not destination.is_dir():
        raise UserError(f"{destination} is a file. Name a folder for the masks.")
    targets = {source / name: destination / Path(name).with_suffix(".png") for name in list_images(source)}
    if not targets:
        raise UserError(f"{source} holds no images. Name the folder that does.")

    owners: dict[str, Path] = {}
    resolved = source.resolve()
    for image, target in targets.items():
        if target.resolve().is_relative_to(resolved):
            raise UserError(
                f"{target} lies inside {source}, where masks would overwrite images or be taken for them. "
                "Choose a folder outside it."
            )
        owner = owners.setdefault(str(target).casefold(), image)  # some file systems ignore case
        if owner != image:
            raise UserError(f"{owner} and {image} would both get the mask {target}. Rename one of them.")
    return targets


def save_mask(mask: np.ndarray, target: Path) -> None:
    if not target.exists():
        with replacing(target) as scratch:
            Image.fromarray(mask).save(scratch)
    elif not holds(target, mask):
        raise UserError(
            f"{target} exists, and differs from the mask that would replace it. "
            "Choose an empty folder, or move the old files away."
        )


def holds(file: Path, mask: np.ndarray) -> bool:
    try:
        with Image.open(file) as saved:
            pixels = np.asarray(saved, float)
    except OSError:
        return False
    return pixels.shape == mask.shape and np.abs(pixels - mask).mean() <= 255 * MOST_ROUNDED
