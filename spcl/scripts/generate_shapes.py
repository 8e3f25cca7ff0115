"""Write the `shapes` data set as a folder of images and a folder of masks."""

import numpy as np
from PIL import Image

from spcl.datasets.shapes import SHAPE_CLASSES
from spcl.packs.drawing import draw_shape
from spcl.parallel import map_in_order
from spcl.store.tasks import Task

SPLITS = ("train", "val")


def run(task: Task) -> None:
    def write(item: tuple[str, str, int]) -> None:
        split, name, number = item
        random = np.random.default_rng([SPLITS.index(split), SHAPE_CLASSES.index(name), number])
        hue = SHAPE_CLASSES.index(name) / len(SHAPE_CLASSES) if task.settings["shapes_coloured"] else None
        drawn = draw_shape(name, task.settings["size"], random, hue)
        for kind, pixels in zip(("images", "masks"), drawn, strict=True):
            folder = task.out / kind / split / name
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{number:05d}.png", compress_level=1)

    counts = task.settings["per_class"]
    items = [(split, name, n) for split in SPLITS for name in SHAPE_CLASSES for n in range(counts[split])]
    list(map_in_order(write, items, task.options["threads"], "Drawing shapes"))
