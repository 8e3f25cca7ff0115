"""From an evaluation's declaration to its job, for a network that a study trains or that a user brings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil
from typing import get_args

from spcl.config.backbones import size_of
from spcl.config.evaluations import EVALUATIONS, Need
from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.digests import digest_module
from spcl.errors import UserError, suggest
from spcl.plan import costs
from spcl.plan.data_jobs import OOD_IMAGES, DataJobs
from spcl.plan.sample import Sample
from spcl.store.jobs import Cost, Job

SECONDS_AN_IMAGE = 1e-4  # to fit or search on stored features
# The data set's pictures that go with an evaluation in the report, by what it needs.
SAMPLES_OF_NEEDS = {"masks": ("silhouettes", "doubts"), "styles": ("styles",), "cues": ("cues",)}


@dataclass(frozen=True)
class EvaluationJobs:
    """The evaluations of one network."""

    label: str
    encoder: Job
    data: DataJobs
    settings: Settings
    seed: int
    with_logits: bool = False  # whether the pass over the held-out images keeps its own head's answers too

    def plan(self, name: str) -> Job:
        evaluation, settings = EVALUATIONS[name].under(self.settings), self.settings
        needs, after, images = {"encoder": self.encoder}, {"index": self.data.images.index}, 0
        for need in evaluation.needs:
            inputs, count = self._inputs_for(need)
            if "train features" in evaluation.needs and need != "train features" and "train" in inputs:
                inputs["train_images"] = inputs.pop("train")  # "train" has the features' labels
            needs, images = needs | inputs, images + count
            if need.endswith(" features"):
                after[need.replace(" ", "_")] = self.features(need.removesuffix(" features"))
        chosen = settings.pick(*evaluation.settings, *(() if evaluation.is_of_training else VIEW_KEYS))
        chosen |= {} if evaluation.is_of_training else settings.pick_half_precision() | self.data.source.name_reading
        chosen |= settings.pick_changed("precision") if name == "linear" and settings.probe == "sgd" else {}
        chosen |= {"seed": self.seed} if "seed" in evaluation.settings else {}
        chosen |= {"code": digest_module(f"spcl.scripts.evaluate_{name}")} if evaluation.version is None else {}
        disk_mb = 1 + 1e-4 * self.data.source.val_images * len(needs)
        if name == "smoothgrad":  # it maps a few images, as they are and in each style, forward and back
            images = (len(settings.smoothgrad_images) or settings.smoothgrad_count) * (1 + len(self.data.paintings))
            images *= 3 * settings.smoothgrad_samples
        cost = costs.passes_cost(settings, evaluation.passes(settings), images, disk_mb)
        if "clusters" in evaluation.needs:  # it runs no network
            assignments = self.encoder.settings["budget"] * len(settings.clusters) * images
            cost = Cost(minutes=costs.START_MINUTES + ceil(assignments / 1e6), seconds=1e-6 * assignments)
        elif all(need.endswith(" features") for need in evaluation.needs):
            cost = replace(cost, operations=0, seconds=SECONDS_AN_IMAGE * images)  # `extract_features` made the passes
        elif "train images" in evaluation.needs and settings.probe == "sgd":
            cost = costs.with_packs(cost, [needs["train"]])
        return Job(f"evaluate_{name}", self.label, chosen, needs, after, settings.pick("device"), cost)

    def _inputs_for(self, need: Need) -> tuple[dict[str, Job], int]:
        """The jobs by role, and how many images they hold."""
        data, train, val = self.data, self.data.source.pretraining_images, self._count("val")
        match need:
            case "train features":
                return {"train": self._views("train")}, self._count("train")
            case "val features" | "val images":
                return {"val": self._views("val")}, val
            case "train images" | "clusters":
                return {"train": data.images.train}, train
            case "shape clusters":
                clustered = {role: job for role, job in self.encoder.needs.items() if role in ("masks", "doubts")}
                return {"train": data.images.train, **clustered}, train
            case "masks":
                if data.sample != Sample():
                    raise UserError("An evaluation that reads the masks, such as fusion, needs sample=all.")
                return {"masks": data.masks, "val_masks": data.val_masks}, train + val
            case "linear":
                return {"linear": self.plan("linear")}, 0
            case "styles":
                return data.styled, len(data.styled) * data.altered_images
            case "cues":
                return {"cues": data.cues}, data.cue_images
            case "ood":
                return {"ood": data.ood}, OOD_IMAGES
        raise UserError(f"An evaluation cannot need {need!r}. {suggest(need, get_args(Need))}")

    def _views(self, split: str) -> Job:
        return self.data.views(split, self.settings.pick(*VIEW_KEYS))

    def _count(self, split: str) -> int:
        sample, source = self.data.sample, self.data.source
        return (sample.val or source.val_images) if split == "val" else (sample.train or source.pretraining_images)

    def features(self, split: str) -> Job:
        """A study's logistic probe reads both splits, so one job makes both. Otherwise each has its own."""
        settings, index = self.settings, self.data.images.index
        splits = ["train", "val"] if settings.probe == "logistic" and self.data.keeps_views else [split]
        images = sum(map(self._count, splits))
        reads_files = split == "train" and not self.data.keeps_views
        return Job(
            "extract_features",
            self.label if len(splits) > 1 else f"{self.label}.{split}",
            settings.pick(*VIEW_KEYS)
            | settings.pick_half_precision()
            | ({"with_logits": True} if self.with_logits and splits == ["val"] else {}),
            {"encoder": self.encoder, **{each: self._views(each) for each in splits}},
            after={**index.inputs, "index": index} if reads_files else {},
            options=settings.pick("device") | (dict(index.options) if reads_files else {}),
            cost=costs.passes_cost(settings, 1, images, disk_mb=4 * images * size_of(settings.backbone).width / 1e6),
        )


def samples_for(evaluations: Iterable[str]) -> list[str]:
    needs = [need for name in evaluations if name in EVALUATIONS for need in EVALUATIONS[name].needs]
    return [sample for need, samples in SAMPLES_OF_NEEDS.items() if need in needs for sample in samples]
