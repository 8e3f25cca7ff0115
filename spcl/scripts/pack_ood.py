"""Pack the benchmark's images as they are, beside people's answers."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from spcl.datasets import ood
from spcl.datasets.categories import categories
from spcl.datasets.ood import SIDE
from spcl.datasets.stimuli import parse_stimulus, read_answers
from spcl.digests import require_unchanged
from spcl.errors import UserError
from spcl.files import write_json
from spcl.images.decode import read_image
from spcl.packs.packed import Manifest, write_pack
from spcl.parallel import map_in_order
from spcl.store.tasks import Task

log = logging.getLogger(__name__)


def run(task: Task) -> dict[str, Any]:
    folder = task.inputs.get("source") or Path(task.options["folder"])
    fingerprint = ood.fingerprint_sets(folder)
    sets = ood.list_sets(folder)
    counts = {name: len(sets.get(name, ())) for name in ood.SETS}
    if "source" not in task.inputs:
        require_unchanged(folder, fingerprint, task.settings["ood"])
    elif short := [name for name, count in counts.items() if count != ood.SETS[name].images]:
        raise UserError(f"The downloaded {', '.join(short)} lack some images. Delete {folder}, or give ood=FOLDER.")
    if over := [name for name, count in counts.items() if count > ood.SETS[name].images]:
        raise UserError(f"{folder} has more images in {', '.join(over)} than the benchmark has. Remove the copies.")
    stimuli = [parse_stimulus(path) for paths in sets.values() for path in paths]

    def read(path: str) -> np.ndarray:
        pixels = read_image(folder / path)
        if pixels.shape[:2] != (SIDE, SIDE):
            raise UserError(f"{folder / path} is not {SIDE} × {SIDE}, as the benchmark's images are. Replace it.")
        return pixels.transpose(2, 0, 1)

    answers = {}
    if task.options["answers"]:
        given = Path(task.options["answers"])
        require_unchanged(given, ood.fingerprint_answers(given), task.settings["ood_answers"])
        answers = read_answers(given)
    write_json(task.out / "answers.json", answers)
    paths = [each.path for each in stimuli]
    labels = np.array([categories().index(each.category) for each in stimuli])
    manifest = Manifest(categories(), paths, labels, np.full((len(paths), 2), SIDE))
    write_pack(task.out, manifest, (3, SIDE, SIDE), map_in_order(read, paths, task.options["threads"], "Packing"))
    if missing := [name for name, count in counts.items() if not count]:
        log.warning("%s lacks %d of the benchmark's 17 sets: %s.", folder, len(missing), ", ".join(missing))
    return {"fingerprint": fingerprint, "images": counts}
