"""Time to accuracy beside lightly's SimCLR: python -m benchmarks.race STUDY [EPOCHS [KEY=VALUE]...]

Lists the minutes that each cell of a finished study took from the image files on, and its linear top-1. Then lightly's
transform, head and loss train the same backbone for EPOCHS, under the recipe of our `simclr` with any KEYs changed.
No time includes scoring. Give each a core of its own, and the study `threads=1`.
"""

import sys
import time
from collections import Counter

import torch
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform

from benchmarks.accuracy import FinishedStudy
from spcl.commands.bench.peers import ListedImages
from spcl.config.datasets import OWN_IMAGES
from spcl.config.presets import Request
from spcl.devices import autocast, choose_dtype
from spcl.models.backbones import build_backbone
from spcl.training.optimisers import build_optimiser, learning_rate, warming_up

PARTS = {"index_images": "packing", "pack_images": "packing", "pretrain": "training"}
PARTS |= dict.fromkeys(["extract_silhouettes", "pack_masks"], "silhouettes")


def train_with_lightly(settings, files, epochs, device):
    torch.manual_seed(0)
    backbone, width = build_backbone(settings.backbone)
    network = torch.nn.Sequential(backbone, SimCLRProjectionHead(width, width, settings.embedding_size))
    network.to(device, memory_format=torch.channels_last)
    transform = SimCLRTransform(
        settings.image_size,
        settings.jitter_probability,
        **dict.fromkeys(["cj_bright", "cj_contrast", "cj_sat"], settings.jitter),
        cj_hue=settings.hue_jitter,
        min_scale=settings.crop_scale,
        random_gray_scale=settings.grey_probability,
        gaussian_blur=settings.blur_probability,
    )
    loader = torch.utils.data.DataLoader(ListedImages(files, transform), settings.batch_size, True, drop_last=True)
    optimiser, criterion = build_optimiser(list(network.parameters()), settings), NTXentLoss(settings.temperature)
    for epoch in range(epochs):
        for step, views in enumerate(loader, epoch * len(loader)):
            share = warming_up(settings.lr_warmup_share, step, epochs * len(loader))
            for group in optimiser.param_groups:
                group["lr"] = share * learning_rate(settings, epoch, epochs)
            with autocast(device, choose_dtype(settings.precision, device)):
                outputs = [network(view.to(device, memory_format=torch.channels_last)).float() for view in views]
            optimiser.zero_grad()
            criterion(*outputs).backward()
            optimiser.step()
    return backbone


if __name__ == "__main__":
    study = FinishedStudy(sys.argv[1])
    for cell in sorted(study.plan.cells):
        result, minutes = study.result(cell), Counter()
        for job in (job for job in result["provenance"]["jobs"] if job["stage"] in PARTS):
            minutes[PARTS[job["stage"]]] += job["seconds"] / 60
        parts = ", ".join(f"{name} {each:.1f}" for name, each in minutes.items())
        print(f"{cell.method}, {cell.epochs} epochs: {result['metrics']['top1']:.1f}% in {minutes.total():.1f} min")
        print(f"  {parts}")
    if len(sys.argv) > 2:
        epochs, keys = int(sys.argv[2]), dict(pair.split("=") for pair in sys.argv[3:])
        settings = Request(study.plan.request.keys | keys).scaled_recipe(OWN_IMAGES, len(study.files), "simclr")
        started = time.perf_counter()
        backbone = train_with_lightly(settings, study.files, epochs, study.device)
        minutes = (time.perf_counter() - started) / 60
        print(f"lightly with {settings.optimiser}, {epochs} epochs: {study.score(backbone):.1f}% in {minutes:.1f} min")
