"""The JPEG files that every contender reads, and our packing of them."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from spcl.data.parallel import map_in_order
from spcl.data.shapes import draw_shape
from spcl.scripts.entries import make_entry
from spcl.study.orders import store_order
from spcl.study.plan import upstream
from spcl.study.settings import Settings
from spcl.study.sources import SHAPE_CLASSES, describe_source, plan_data
from spcl.study.store import Entry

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
    random, size = np.random.default_rng(number), (height * 4 // 3, height)
    pixels, mask = draw_shape(SHAPE_CLASSES[number % len(SHAPE_CLASSES)], DRAWN_SIZE, random)
    grain = random.integers(-GRAIN, GRAIN + 1, (size[1], size[0], 1), np.int16)
    grainy = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)) + grain
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(images / f"{number}.jpg", quality=90)
    Image.fromarray(mask > 127).resize(size).save(masks / f"{number}.png")


def pack(settings: Settings, threads: int) -> tuple[dict[str, Path], float]:
    """Check and pack `settings.images` and its masks by the pipeline's own jobs. Also the seconds taken."""
    started = time.perf_counter()
    data = plan_data(describe_source(None, settings, remember=False), settings, True, {})
    assert data.masks
    jobs = {"images": data.train, "masks": data.masks}
    for job in upstream(jobs.values()).values():
        make_entry(store_order(job, settings.store), threads, None)
    folders = {name: Entry(settings.store, job.stage, job.key).folder for name, job in jobs.items()}
    return folders, time.perf_counter() - started
