"""Draw sensitivity maps of a few held-out images, as they are and in each style."""

from typing import Any

import numpy as np
import torch

from spcl.augment.crops import as_uint8
from spcl.augment.views import normalise
from spcl.data.packed import read_pack, styled_packs
from spcl.data.thumbnails import pick_rows
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.scores import Scores
from spcl.evaluation.smoothgrad import smoothgrad
from spcl.evaluation.subject import load_subject
from spcl.files import write_csv
from spcl.randomness import generator
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    subject, settings, val = load_subject(task), task.settings, read_pack(task.inputs["val"])
    classifier, manifest = load_classifier(task.inputs["linear"], subject.device), val.manifest
    packs = [("original", val), *styled_packs(task.inputs).items()]
    rows = pick_rows(manifest, settings["smoothgrad_count"], settings["smoothgrad_images"])
    views = torch.stack([subject.view(torch.from_numpy(pack.pixels[rows]), pack is not val) for _, pack in packs])

    def logits(images: torch.Tensor) -> torch.Tensor:
        return classifier(subject.backbone(normalise(images)))

    maps, table = np.empty((len(packs), len(rows), *views.shape[-2:]), np.float32), []
    for variant, index in np.ndindex(maps.shape[:2]):
        image, row = views[variant, index].to(subject.device) / 255, rows[index]
        label, rng = manifest.labels[row], generator(0, "smoothgrad", row)  # the same noise for every method
        gradient = smoothgrad(logits, image, label, settings["smoothgrad_samples"], settings["smoothgrad_noise"], rng)
        maps[variant, index] = gradient.abs().sum(dim=0).cpu().numpy()
        names = {"label": manifest.classes[label], "prediction": manifest.classes[logits(image[None]).argmax()]}
        table.append({"style": packs[variant][0], "path": manifest.paths[row], **names})
    np.savez_compressed(task.out / "result.npz", images=as_uint8(views), maps=maps)
    write_csv(task.out / "result.csv", table)
    labels = [manifest.classes[label] for label in manifest.labels[rows]]
    return subject.summary(Scores({}), styles=[name for name, _ in packs], labels=labels)
