"""Pack each cue's version of some held-out images: a row for each of CUES, image after image.

In a sample, the later images have only their conflict, and their other rows are empty.
"""

from typing import Any

import numpy as np

from spcl.augment.composites import Cutout, from_other_classes
from spcl.augment.crops import as_uint8, central_views
from spcl.augment.cues import make_cues
from spcl.errors import UserError
from spcl.evaluations.cues import CONFLICT, CUES
from spcl.images.decode import resize
from spcl.packs.packed import Manifest, as_png, read_pack, write_compressed_pack
from spcl.packs.thumbnails import pick_rows, thumbnails
from spcl.parallel import map_in_order
from spcl.randomness import generator
from spcl.store.tasks import Task

SHOWN = 5


def run(task: Task) -> dict[str, Any]:
    val, masks = read_pack(task.inputs["val"]), read_pack(task.inputs["masks"])
    size = task.settings["image_size"]

    def cut(row: int) -> Cutout:
        """The central square, which a network is shown whole, so that no crop cuts through a cue."""
        mask = as_uint8(central_views(masks, np.array([row]), size, 1))[0, ..., 0]
        return Cutout(resize(val.image(row), size, size), mask)

    picked = pick_rows(val.manifest, task.settings["cue_images"])
    rows = picked[[cut(row).is_usable() for row in picked]]
    labels = val.manifest.labels[rows]
    rng = generator(0, "cues")
    if len(set(labels)) < 2:
        raise UserError(
            "cues needs held-out images of two classes whose silhouettes have both an object and a background, and "
            f"{len(picked) - len(rows)} of {len(picked)} are blank, full or too thin. Check the masks."
        )
    backdrops, patterns = (rows[from_other_classes(labels, labels, rng)] for _ in range(2))
    profiled = set(rows[: task.settings.get("profiled_images")].tolist())

    def make(triple: list[int]) -> list[bytes]:
        own, backdrop, pattern = map(cut, triple)
        cues = make_cues(own, backdrop, pattern, generator(0, "cues of an image", triple[0]))
        return [as_png(cues[cue]) if cue == CONFLICT or triple[0] in profiled else b"" for cue in CUES]

    triples = np.column_stack([rows, backdrops, patterns]).tolist()
    made = map_in_order(make, triples, task.options["threads"], "Making cues")
    repeated = rows.repeat(len(CUES))
    classes = val.manifest.classes
    paths = [val.manifest.paths[row] for row in repeated]
    manifest = Manifest(classes, paths, val.manifest.labels[repeated], np.full((len(repeated), 2), size))
    write_compressed_pack(task.out, manifest, size, (png for pngs in made for png in pngs))
    np.save(task.out / "textures.npy", val.manifest.labels[patterns])
    shown = thumbnails(read_pack(task.out), np.arange(len(repeated))[: SHOWN * len(CUES)])
    np.savez_compressed(task.out / "result.npz", images=shown.reshape(-1, len(CUES), *shown.shape[1:]))
    names = [[classes[label] for label in val.manifest.labels[pair]] for pair in np.column_stack([rows, patterns])]
    return {"images": len(rows), "profiled": len(profiled), "unusable": len(picked) - len(rows), "shown": names[:SHOWN]}
