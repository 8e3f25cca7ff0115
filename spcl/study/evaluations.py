"""The job of each evaluation, for a network that a study trains or that a user brings."""

from math import ceil
from typing import Any

from spcl.study import costs
from spcl.study.cues import CUES
from spcl.study.jobs import Cost, Job
from spcl.study.settings import Settings
from spcl.study.supplies import OOD_IMAGES, SAMPLE_KEYS, VIEW_KEYS, Supplies

SGD_PROBE_KEYS = ("probe_epochs", "probe_lr", "probe_batch_size")


def plan_evaluation(name: str, label: str, encoder: Job, supplies: Supplies, settings: Settings, seed: int) -> Job:
    train, val = supplies.source.pretraining_images, supplies.source.val_images
    data, needs = supplies.data, {"encoder": encoder}
    if name == "ami":
        minutes = costs.START_MINUTES + ceil(encoder.settings["budget"] * len(settings.clusters) * train / 1e6)
        return Job("evaluate_ami", label, {}, needs | {"train": data.train}, cost=Cost(minutes=minutes))
    chosen: dict[str, Any] = settings.pick(*VIEW_KEYS)
    views = {split: data.views(split, chosen) for split in ("train", "val")}
    passes, images = 1, train + val
    if name in ("style", "smoothgrad", "cues", "ood"):
        needs["linear"] = plan_evaluation("linear", label, encoder, supplies, settings, seed)
    match name:
        case "linear":
            needs |= views | ({} if settings.probe == "logistic" else {"train": data.train})
            chosen |= settings.pick("probe", *(SGD_PROBE_KEYS if settings.probe == "sgd" else ())) | {"seed": seed}
            passes = settings.probe_epochs if settings.probe == "sgd" else 3
        case "knn":
            needs |= views
            chosen |= settings.pick("knn_neighbours")
        case "style":
            needs |= supplies.styled
            passes, images = len(supplies.styled), val
        case "smoothgrad":
            needs |= {"val": views["val"], **supplies.styled}
            chosen |= settings.pick(*SAMPLE_KEYS, "smoothgrad_samples", "smoothgrad_noise")
            passes, images = 3 * (len(supplies.styled) + 1) * settings.smoothgrad_samples, 64
        case "cues":
            needs["cues"] = supplies.cues
            passes, images = len(CUES), min(val, settings.cue_images)
        case "ood":
            needs["ood"] = supplies.ood
            images = OOD_IMAGES
        case "fusion":
            needs |= views | {"masks": supplies.masks, "val_masks": supplies.val_masks}
            passes = 10
        case "prototypes":
            needs["train"] = data.train
            needs |= {role: job for role, job in encoder.needs.items() if role in ("masks", "doubts")}
            chosen, images = {}, train
    cost = costs.passes_cost(settings, passes, images, disk_mb=1 + 1e-4 * val * len(needs))
    return Job(f"evaluate_{name}", label, chosen, needs, {"index": data.index}, settings.pick("device"), cost)
