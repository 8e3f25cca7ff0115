"""What S-PCL costs beside MoCo at the paper's K, on one thread: python -m benchmarks.paper_k MASKS

An epoch of ResNet-18 at 64 px is put together from its parts, in CPU time: a few steps of each method in turn, and
one whole silhouette pass and clustering. The masks stand in for the photographs, whose content costs no time.
The clustering is also made by faiss alone, for comparison.
"""

import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image

from spcl.config.settings import Settings
from spcl.devices import claim_device
from spcl.images.listing import list_images
from spcl.objectives import kmeans
from spcl.packs.batches import Batches
from spcl.packs.packed import Manifest, Pack
from spcl.training.clustering import Clusterer
from spcl.training.learners.base import Targets
from spcl.training.trainer import Epoch, Trainer

SETTINGS = Settings(image_size=64, stored_size=128, queue_size=128, num_negative_prototypes=128, device="cpu")
STEPS = 7


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def read_packs(folder, device):
    paths, size = list_images(folder), (SETTINGS.stored_size,) * 2
    masks = np.stack([np.asarray(Image.open(folder / path).convert("L").resize(size)) for path in paths])[:, None]
    manifest = Manifest(["all"], paths, np.zeros(len(paths), int), np.tile(size, (len(paths), 1)))
    images = np.broadcast_to(masks, (len(paths), 3, *size))
    return {"images": Batches(Pack(manifest, images), device), "masks": Batches(Pack(manifest, masks), device)}


def time_steps(trainer, clusterings):
    """Seconds for an epoch's steps of each method."""
    epochs = [Epoch({"phase": "moco", "epoch": 1}, ()), Epoch({"phase": "spcl", "epoch": 1}, clusterings)]
    seconds = [[], []]
    for _, *steps in zip(range(STEPS), *map(trainer.steps, epochs), strict=False):
        for epoch, step, own in zip(epochs, steps, seconds, strict=True):
            own.append(timed(trainer.take_step, step, Targets(True, epoch.clusterings, torch.ones(())), epoch)[1])
    return [median(each) * (len(trainer.packs["images"]) // SETTINGS.batch_size) for each in seconds]


if __name__ == "__main__":
    device = claim_device("cpu", 1)
    packs = read_packs(Path(sys.argv[1]), device)
    trainer = Trainer(SETTINGS, 0, 50, packs, device, phase="spcl")
    for _ in zip(range(3), trainer.run_epoch("moco"), strict=False):  # so that batch norm has statistics
        pass
    clusterer = Clusterer("silhouettes", SETTINGS, packs, 0, is_reused=True)
    next(clusterer.silhouettes(np.zeros((1, 1), int)))  # the views are made once for all epochs
    (embeddings,), embedding = timed(clusterer.embed, trainer.objective.embedder, trainer.dtype)
    ours, clustering = timed(clusterer.cluster, embeddings, 1, SETTINGS.temperature)
    kmeans.MANY_CLUSTERS = sys.maxsize
    theirs, by_faiss = timed(clusterer.cluster, embeddings, 1, SETTINGS.temperature)
    moco, spcl = time_steps(trainer, tuple(ours))
    count = len(embeddings)
    print(f"{count:,} images, {trainer.dtype}. MoCo: {moco:.1f} s an epoch, {count / moco:.0f} images a second")
    print(f"S-PCL: steps {spcl:.1f} s, silhouette pass {embedding:.1f} s")
    for name, seconds in (("spcl's k-means", clustering), ("faiss alone", by_faiss)):
        total = spcl + embedding + seconds
        print(f"  with {name}, {seconds:.1f} s: {count / total:.0f} images a second, {1 - moco / total:.0%} below MoCo")
    same = [torch.equal(first.vectors, second.vectors) for first, second in zip(ours, theirs, strict=True)]
    print("The prototypes are faiss's, bit for bit, at each K:", same)
