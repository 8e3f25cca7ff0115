"""Draw sensitivity maps of a few held-out images, as they are and in each style (Smilkov et al. 2017)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spcl.augment.crops import as_uint8
from spcl.augment.views import normalise
from spcl.files import write_csv
from spcl.packs.packed import read_pack, styled_packs
from spcl.packs.thumbnails import pick_rows
from spcl.randomness import generator
from spcl.scoring.frozen_model import load_model
from spcl.scoring.linear import load_classifier
from spcl.scoring.scores import Scores
from spcl.scoring.summary import summarise
from spcl.store.tasks import Task

COPIES_AT_ONCE = 25


def run(task: Task) -> dict[str, Any]:
    settings = task.settings
    model = load_model(task)
    classifier = load_classifier(task.inputs["linear"], model.device)
    val = read_pack(task.inputs["val"])
    packs = [("original", val), *styled_packs(task.inputs).items()]
    manifest = packs[-1][1].manifest  # in a sample, only the first images are repainted
    rows = pick_rows(manifest, settings["smoothgrad_count"], settings["smoothgrad_images"])
    views = torch.stack([model.view(torch.from_numpy(pack.pixels[rows]), pack is not val) for _, pack in packs])

    def logits(images: torch.Tensor) -> torch.Tensor:
        return classifier(model.backbone(normalise(images)))

    maps = np.empty((len(packs), len(rows), *views.shape[-2:]), np.float32)
    table = []
    for variant, index in np.ndindex(maps.shape[:2]):
        image = views[variant, index].to(model.device) / 255
        label = manifest.labels[rows[index]]
        rng = generator(0, "smoothgrad", rows[index])  # the same noise for every method
        gradient = smoothgrad(logits, image, label, settings["smoothgrad_samples"], settings["smoothgrad_noise"], rng)
        maps[variant, index] = gradient.abs().sum(dim=0).cpu().numpy()
        names = {"label": manifest.classes[label], "prediction": manifest.classes[logits(image[None]).argmax()]}
        table.append({"style": packs[variant][0], "path": manifest.paths[rows[index]], **names})
    np.savez_compressed(task.out / "result.npz", images=as_uint8(views), maps=maps)
    write_csv(task.out / "result.csv", table)
    labels = [manifest.classes[label] for label in manifest.labels[rows]]
    return summarise(task, Scores({}), styles=[name for name, _ in packs], labels=labels)


def smoothgrad(
    logits: Callable[[Tensor], Tensor], image: Tensor, label: int, samples: int, noise: float, rng: np.random.Generator
) -> Tensor:
    """The mean gradient (3, H, W) over `samples` copies of `image`, in [0, 1], with noise of σ = `noise`."""
    total = torch.zeros_like(image)
    for start in range(0, samples, COPIES_AT_ONCE):
        draws = rng.standard_normal((min(COPIES_AT_ONCE, samples - start), *image.shape), np.float32)
        copies = (image + noise * torch.from_numpy(draws).to(image.device)).requires_grad_()
        total += torch.autograd.grad(logits(copies)[:, label].sum(), copies)[0].sum(dim=0)
    return total / samples
