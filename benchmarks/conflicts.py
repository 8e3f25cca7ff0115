"""Do spcl's cue conflicts rank models as the model-vs-human benchmark's do?

    python -m benchmarks.conflicts IMAGES MASKS OOD

Each model answers the conflicts of `cues` by a logistic probe on 1,000 training images, and the benchmark's by its
own head. The other eight cues are left out, as they would take eight times as long.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import torch
from scipy.stats import spearmanr
from torch import nn
from torchvision.transforms import GaussianBlur

from spcl.config.init import LoadOptions, ModelDescription
from spcl.datasets.categories import categories
from spcl.datasets.stimuli import parse_stimulus
from spcl.evaluations.cues import CONFLICT, CUES
from spcl.models.model import Model
from spcl.models.pretrained import OwnHead
from spcl.models.reading import read_model
from spcl.packs.packed import read_pack
from spcl.packs.transform import Transform
from spcl.plan.comparison import plan_comparison
from spcl.scoring.frozen_model import FrozenModel
from spcl.scoring.linear import fit_logistic
from spcl.scoring.ood import make_trials, score_ood
from spcl.scripts.evaluate_cues import score_cues
from spcl.store.execute import run_jobs

PRETRAINED = (
    *("resnet18.tv_in1k", "resnet18.a1_in1k", "resnet34.tv_in1k", "resnet50.tv_in1k"),
    *("convnext_atto.d2_in1k", "mobilenetv3_small_100.lamb_in1k", "deit_tiny_patch16_224.fb_in1k"),
    *("vit_tiny_patch16_224.augreg_in21k_ft_in1k", "vit_small_patch16_224.augreg_in21k_ft_in1k"),
)
BLURRED = (("resnet18.tv_in1k", 1.0), ("resnet18.tv_in1k", 2.0))  # with σ in pixels
PROBE_IMAGES = 1000
METRICS = ("conflict_by_shape", "conflict_by_texture", "shape_bias")


def frozen(model: Model, sigma: float, with_own_head: bool) -> FrozenModel:
    blur = GaussianBlur(13, sigma) if sigma else nn.Identity()
    network = nn.Sequential(blur, OwnHead(model.build()) if with_own_head else model.build())
    return FrozenModel(network.to(memory_format=torch.channels_last), Transform.of(model.view), torch.device("cpu"))


def measure(model: Model, description: ModelDescription, sigma: float, keys: dict[str, str]) -> list[float]:
    """METRICS on our conflicts, and then on the benchmark's. A withheld one is NaN."""
    (scored,) = plan_comparison([description], keys, Path("unused")).rows
    views = scored.results["cues"].needs["linear"].needs["train"]
    views = replace(views, settings={**views.settings, "most_images": PROBE_IMAGES, "has_pixels": True})
    jobs = views, scored.results["cues"].needs["cues"], scored.results["ood"].needs["ood"]
    run_jobs(jobs, scored.network.settings.store, scored.network.settings.threads)
    folders = [scored.network.settings.store / job.stage / job.key for job in jobs]
    train, cues, benchmark = map(read_pack, folders)

    network = frozen(model, sigma, with_own_head=False)
    classes = len(train.manifest.classes)
    probe = fit_logistic(network.features(train), train.manifest.labels, classes)
    rows = np.arange(list(CUES).index(CONFLICT), len(cues), len(CUES))
    answers = probe(network.features(cues, rows)).argmax(dim=1).tolist()
    textures = np.load(folders[1] / "textures.npy")
    names = cues.manifest.classes
    said = [
        {"cue": CONFLICT, "prediction": names[answer], "label": names[shape], "texture": names[texture]}
        for answer, shape, texture in zip(answers, cues.manifest.labels[rows], textures, strict=True)
    ]
    ours = score_cues(said, classes)

    logits = frozen(model, sigma, with_own_head=True).features(benchmark)
    trials = make_trials(list(map(parse_stimulus, benchmark.manifest.paths)), logits, model.history.classes, ())
    theirs, _ = score_ood(trials, categories(), {})
    return [scores.metrics[metric] or np.nan for scores in (ours, theirs) for metric in METRICS]


if __name__ == "__main__":
    keys = dict(zip(("images", "masks", "ood"), sys.argv[1:], strict=True)) | {"evaluations": "cues", "sample": "all"}
    table = []
    for name, sigma in (*((name, 0) for name in PRETRAINED), *BLURRED):
        table.append(measure(*read_model(f"timm:{name}", LoadOptions()), sigma, keys))
        label = f"{name}, blurred by {sigma:g} px" if sigma else name
        print(label, *(f"{each:.1f}" for each in table[-1]), sep=" | ")
    resnet, description = read_model(f"timm:{PRETRAINED[0]}", LoadOptions())
    torch.manual_seed(0)
    untrained = replace(resnet, weights=timm.create_model("resnet18").state_dict())
    print("untrained", *(f"{each:.1f}" for each in measure(untrained, description, 0, keys)), sep=" | ")
    for title, part in (("all", np.array(table)), ("without blur", np.array(table[: len(PRETRAINED)]))):
        for ours, metric in enumerate(METRICS):
            print(f"Spearman, {title}, {metric}: {spearmanr(part[:, ours], part[:, ours + len(METRICS)])[0]:.2f}")
