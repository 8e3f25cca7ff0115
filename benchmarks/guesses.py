"""Does it matter how S-PCL's silhouettes are cropped and normalised? The paper does not say.

    python -m benchmarks.guesses STUDY [GUESS]...

Trains a finished study's `spcl` cells again under each other guess, and scores them by the logistic probe.
"""

import sys

import torch
from torchvision.ops import masks_to_boxes

from benchmarks.accuracy import FinishedStudy
from spcl.augment.crops import centre_view, crop, whole_view
from spcl.augment.views import MEAN, STD
from spcl.packs.batches import Batches
from spcl.packs.packed import Pack, read_pack
from spcl.training.trainer import Trainer


def central(masks, sizes, settings):
    """As photographs are cut for PCL."""
    return centre_view(masks, sizes, settings.image_size, settings.centre_crop)


def tight(masks, sizes, settings):
    """The object's bounding box, which hides its place and size."""
    is_object = masks[:, 0] > 127
    is_object[~is_object.flatten(1).any(dim=1)] = True
    corners, ends = masks_to_boxes(is_object)[:, [1, 0, 3, 2]].split(2, dim=1)
    return crop(masks, torch.cat([corners, ends + 1 - corners], dim=1) / masks.shape[-1], settings.image_size)


def unnormalised(masks, sizes, settings):
    """Colours that the network sees as 0 and 1."""
    mean, std = torch.tensor([MEAN, STD])[..., None, None]
    return whole_view(masks, settings.image_size) * std + 255 * mean


def inverted(masks, sizes, settings):
    """Black on white."""
    return 255 - whole_view(masks, settings.image_size)


GUESSES = {guess.__name__: guess for guess in (central, tight, unnormalised, inverted)}


def train(study, cell, guess):
    (dataset,) = study.plan.datasets.values()
    settings, device = study.settings, study.device
    jobs = (dataset.train, dataset.masks)
    images, masks = (Batches(read_pack(study.plan.store / job.stage / job.key), device) for job in jobs)
    shown = torch.cat([guess(pixels, masks.sizes[rows], settings) for rows, pixels in masks.in_order(256)])
    packs = {"images": images, "masks": Batches(Pack(masks.pack.manifest, shown.cpu().numpy()), device)}
    trainer = Trainer(settings, cell.seed, cell.epochs, packs, device, phase="spcl")
    for epoch in range(cell.epochs):
        for _ in trainer.run_epoch("moco" if epoch < settings.warmup_epochs else "spcl"):
            pass
    return trainer.objective.backbone


if __name__ == "__main__":
    study = FinishedStudy(sys.argv[1])
    for cell in sorted(cell for cell in study.plan.cells if cell.method == "spcl"):
        print(f"seed {cell.seed}, spcl's own: {study.result(cell)['metrics']['top1']:.1f}")
        for name in sys.argv[2:] or GUESSES:
            print(f"seed {cell.seed}, {name}: {study.score(train(study, cell, GUESSES[name])):.1f}", flush=True)
