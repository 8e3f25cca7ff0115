"""The JPEG files that every implementation reads, and spcl's packing of them."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from spcl.config.datasets import OWN_IMAGES
from spcl.config.settings import Settings
from spcl.datasets.base import describe_source
from spcl.datasets.shapes import SHAPE_CLASSES
from spcl.jobs.data_jobs import DataJobs
from spcl.packs.drawing import draw_shape
from spcl.parallel import map_in_order
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs

DRAWN_SIZE = 64
GRAIN = 12  # of 255; without it a drawing would be far smaller and quicker to decode than a photograph


def generate_jpegs(folder: Path, count: int, short_side: int, threads: int) -> tuple[Path, Path]:
    """Folders of `count` unlabelled 4:3 images, and of their masks."""
    images, masks = folder / "images", folder / "masks"
    images.mkdir()
    masks.mkdir()
    list(map_in_order(partial(_write_pair, images, masks, short_side), range(count), threads, "generating"))
    return images, masks


def _write_pair(images: Path, masks: Path, height: int, number: int) -> None:
    random = np.random.default_rng(number)
    size = (height * 4 // 3, height)
    pixels, mask = draw_shape(SHAPE_CLASSES[number % len(SHAPE_CLASSES)], DRAWN_SIZE, random)
    grain = random.integers(-GRAIN, GRAIN + 1, (size[1], size[0], 1), np.int16)
    grainy = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)) + grain
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(images / f"{number}.jpg", quality=90)
    Image.fromarray(mask > 127).resize(size).save(masks / f"{number}.png")


def pack(settings: Settings, threads: int) -> tuple[dict[str, Path], float]:
    """Check and pack `settings.images` and its masks by the pipeline's jobs. Returns the packs and the seconds."""
    started = time.perf_counter()
    images = DataJobs(describe_source(OWN_IMAGES, settings, remember=False), settings, checks_masks=True)
    jobs = {"images": images.train, "masks": images.masks}
    run_jobs(jobs.values(), settings.store, threads)
    folders = {name: Entry(settings.store, job.stage, job.key).folder for name, job in jobs.items()}
    return folders, time.perf_counter() - started
