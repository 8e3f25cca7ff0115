"""One shard of a split's silhouettes, as `masks.npy`: (rows, S, S) uint8, 255 on the object."""

import numpy as np

from spcl.devices import claim_device
from spcl.files import replacing
from spcl.images.decode import resize
from spcl.packs.originals import open_originals
from spcl.progress import progress
from spcl.silhouettes.backends import load_backend, stream_masks
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, int]:
    images = open_originals(task, "val" if "val" in task.inputs else "train")
    rows = np.array_split(np.arange(len(images)), task.settings["shards"])[task.settings["shard"]].tolist()
    side = task.settings["stored_size"]
    device = claim_device(task.options["device"], task.options["threads"])
    backend = load_backend(task.settings["backend"], task.inputs.get("weights"), device)

    stored = np.empty((len(rows), side, side), np.uint8)
    masks = stream_masks(backend, (images[row] for row in rows))
    for index, mask in enumerate(progress(masks, "silhouettes", len(rows))):
        stored[index] = resize(mask, side, side)
    with replacing(task.out / "masks.npy") as scratch:
        np.save(scratch, stored)
    return {"images": len(rows)}
