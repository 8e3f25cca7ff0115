"""The jobs that make what one data set's cells train and are scored on: silhouettes, styles, cues and samples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

from spcl.config.backends import SILHOUETTE_BACKENDS, STYLE_BACKENDS
from spcl.config.evaluations import CUES, SAMPLE_KEYS
from spcl.config.groups import AUGMENTATION_KEYS
from spcl.config.methods import phases_of
from spcl.config.settings import Settings
from spcl.datasets import ood
from spcl.datasets.base import Source
from spcl.datasets.paintings import STYLE_ROLE, Painting
from spcl.digests import code_version
from spcl.plan import costs
from spcl.plan.image_jobs import ImageJobs
from spcl.plan.sample import Sample
from spcl.store.downloads import plan_download
from spcl.store.jobs import Cost, Job

OOD_IMAGES = sum(each.images for each in ood.SETS.values())
IMAGES_PER_SHARD = 2500
IMAGES_TO_FIT_A_STYLE = 1000
LEAST_OF_A_CLASS = 20  # in a sample of the training images, or all that it has


@dataclass
class DataJobs:
    source: Source
    settings: Settings
    paintings: list[Painting]
    folders: Mapping[str, Any]  # the fingerprints of `extra_inputs`
    recipes: Mapping[str, Settings]  # of every method that trains here, so that the index checks what they need
    keeps_views: bool = field(default=True, kw_only=True)  # of the training images, for many networks to read

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.source, self.settings)

    def views(self, split: str, transform: Mapping[str, Any]) -> Job:
        """What a network is scored on."""
        if split == "val":
            return self.images.views(split, transform, self.sample.val)
        return self.images.views(split, transform, self.sample.train, LEAST_OF_A_CLASS, self.keeps_views)

    @property
    def altered_images(self) -> int:
        return self.sample.altered or self.source.val_images

    @cached_property
    def images(self) -> ImageJobs:
        phases = [phase for method in self.recipes for phase in phases_of(method)]
        composes = any(phase.counterfactuals for phase in phases) and not self.settings.counterfactuals
        needs_masks = composes or any(phase.needs_silhouettes for phase in phases)
        return ImageJobs(self.source, self.settings, needs_masks, dict(self._least_images()))

    def _least_images(self) -> Iterator[tuple[str, int]]:
        for method, recipe in self.recipes.items():
            for phase in phases_of(method):
                yield f"batch_size={recipe.batch_size}", recipe.batch_size
                most = max(recipe.clusters)
                if phase.shape_prototypes and (share := recipe.doubtful_share):
                    yield f"clusters={most} doubtful_share={share}", ceil(most / (1 - share))
                elif phase.prototypes:
                    yield f"clusters={most}", most

    @cached_property
    def masks(self) -> Job:
        if self.source.has_masks:
            return replace(self.images, checks_masks=True).masks
        return self._extract(self.images.train, "train", self.source.pretraining_images, self.settings.stored_size)

    @cached_property
    def val_masks(self) -> Job:
        if self.source.has_masks:
            return self.images.held_out_masks(self.val)
        return self._extract(self.val, "val", self.altered_images, self._square["image_size"])

    def _extract(self, pack: Job, split: str, images: int, side: int) -> Job:
        """A backend's masks of `pack`, made in shards and then joined. The number of shards is not part of the key."""
        name, index, count = self.settings.silhouettes, self.images.index, ceil(images / IMAGES_PER_SHARD)
        backend, weights = SILHOUETTE_BACKENDS[name], plan_silhouette_weights(name, self.settings)
        made_by = {"backend": name, **code_version(backend.code, backend.version)}
        machine = self.settings if backend.uses_gpu else replace(self.settings, device="cpu", threads=1)
        indexed = {**index.inputs, "index": index}
        shards = {
            f"shard{shard}": Job(
                "extract_silhouettes",
                f"{pack.label}.{name}.{shard + 1}of{count}",
                {**made_by, "stored_size": side, "shard": shard, "shards": count},
                needs={split: pack, **weights},
                after=indexed,
                options={**index.options, "device": machine.device},
                cost=costs.network_cost(
                    machine, backend.operations * images / count, 3000, images / count * side**2 / 1e6
                ),
            )
            for shard in range(count)
        }
        settings = {
            "silhouettes": {"silhouettes": name, "made_by": Job("extract_silhouettes", "", made_by, weights).key}
        }
        cost = Cost(minutes=pack.cost.minutes, disk_mb=pack.cost.disk_mb / 3)
        return Job(
            "pack_masks", f"{pack.label}-silhouettes", settings, {split: pack}, indexed | shards, index.options, cost
        )

    @cached_property
    def mask_ranking(self) -> Job:
        images = self.source.pretraining_images
        cost = Cost(minutes=costs.START_MINUTES + images // 5000, seconds=1e-8 * self.settings.stored_size**2 * images)
        return Job("rank_masks", self.source.name, {}, {"train": self.images.train, "masks": self.masks}, cost=cost)

    def counterfactuals(self, kind: str) -> Job:
        """From CGN's folder, or else composed from the training images."""
        train, folder = self.images.train, self.settings.counterfactuals
        settings = {"kind": kind, "cgn": self.folders.get("counterfactuals")}
        settings |= self.source.name_reading if folder else {}
        needs = {"train": train} | ({} if folder else {"masks": self.masks})
        options = {"folder": folder and str(folder)}
        return Job("make_counterfactuals", f"{self.source.name}.{kind}", settings, needs, {}, options, train.cost)

    @property
    def cue_images(self) -> int:
        conflicts = min(self.settings.cue_images, self.altered_images)
        return conflicts + (len(CUES) - 1) * (self.sample.profiled or conflicts)

    @cached_property
    def cues(self) -> Job:
        cost = replace(self.val.cost, disk_mb=self.cue_images * 3 * self.settings.image_size**2 / 1e6)
        cost = replace(
            cost, seconds=min(self.settings.cue_images, self.altered_images) * 2e-6 * self.settings.image_size**2
        )
        needs = {"val": self.val, "masks": self.val_masks}
        chosen = self.settings.pick("image_size", "cue_images")
        chosen |= {"profiled_images": self.sample.profiled} if self.sample.profiled else {}
        return Job("make_cues", self.source.name, chosen, needs, cost=cost)

    @cached_property
    def ood(self) -> Job:
        return plan_ood(self.settings, self.folders)

    @property
    def _square(self) -> dict[str, Any]:
        """The transform to an image's central square, with enough pixels for the usual crops."""
        size = self.settings.image_size
        side = size + min(ceil(size / 3), 32)
        return {"image_size": side, "centre_crop": 1, "interpolation": "bicubic", "crop_mode": "center"}

    @cached_property
    def val(self) -> Job:
        """What styles and cues are made from, so that all models of one size are scored on the same ones."""
        assert self.source.labelled, "only labelled data sets are evaluated"
        return self.images.views("val", self._square, self.sample.altered)

    @cached_property
    def styled(self) -> dict[str, Job]:
        """A styled copy of the held-out images for each painting, under the role `style:<name>`."""
        settings, side, needs = self.settings, self._square["image_size"], {"val": self.val}
        backend = STYLE_BACKENDS[settings.style_transfer]
        chosen = settings.pick("style_transfer", *backend.settings)
        chosen |= code_version(backend.code, backend.version)
        patch = [backend.largest_patch] if backend.largest_patch else []
        chosen |= {key: value for key, value in settings.pick(*patch).items() if value and value < side}
        if backend.needs_training_images:
            needs["train"] = self.images.views("train", self._square, IMAGES_TO_FIT_A_STYLE)
        if download := backend.download(settings):
            needs["weights"] = plan_download(download, _local_copy(backend.local_weights, settings))
        images = self.altered_images
        operations = 1.5e-3 * max(side, backend.least_side) ** 2 * (images + 10 * settings.gram_steps)
        cost = costs.network_cost(settings, operations, 1000, 3 * side**2 * images / 1e6)
        if backend.needs_training_images:  # it fits a small network, which takes far less than that bound
            cost = replace(
                cost, operations=0, seconds=settings.gram_steps * (0.03 + 1.5e-6 * side**2) + 3e-7 * side**2 * images
            )
        return {
            STYLE_ROLE + painting.name: Job(
                "stylise_images",
                f"{self.source.name}.{painting.name}",
                {**chosen, "painting": painting.identity},
                needs | ({"paintings": plan_download("paintings")} if "download" in painting.identity else {}),
                options={"painting_path": painting.path, "device": settings.device},
                cost=cost,
                off=patch,
            )
            for painting in self.paintings
        }

    def samples(self, name: str) -> Job:
        """The job whose result has pictures and facts for the report. `name` is one of `cells.SAMPLES`."""
        settings: dict[str, Any] = {"of": name}
        match name:
            case "doubts":
                return self.mask_ranking
            case "cues":
                return self.cues
            case "counterfactual" | "background":
                return self.counterfactuals(name)
            case "images":
                needs = {"index": self.images.index}
                if self.source.labelled:
                    needs["val"] = self.val
                    settings |= self.settings.pick("smoothgrad_images")
            case "silhouettes" | "views":
                needs = {"train": self.images.train, "masks": self.masks}
                settings |= self.settings.pick(*AUGMENTATION_KEYS) if name == "views" else {}
            case _:
                needs = {"val": self.val, **self.styled}
                settings |= self.settings.pick(*SAMPLE_KEYS)
        return Job("collect_samples", f"{self.source.name}.{name}", settings, needs)


def plan_silhouette_weights(name: str, settings: Settings) -> dict[str, Job]:
    """The download of a backend's weights, under the role `weights`, if it has any."""
    backend = SILHOUETTE_BACKENDS[name]
    return {"weights": plan_download(name, _local_copy(backend.local_weights, settings))} if backend.weights else {}


def plan_texture_features(settings: Settings) -> dict[str, Job]:
    """The download of the network that retextures images, unless that is untrained."""
    return {"texture_features": plan_download("texture_features")} if settings.gram_features == "imagenet" else {}


def _local_copy(key: str | None, settings: Settings) -> Path | None:
    return getattr(settings, key) if key else None


def plan_ood(settings: Settings, folders: Mapping[str, str]) -> Job:
    """The benchmark's images and people's answers, from a folder or downloaded."""
    answers = ood.find_answers(settings.ood, settings.ood_answers) if "ood_answers" in folders else None
    return Job(
        "pack_ood",
        "benchmark",
        {key: folders.get(key) for key in ("ood", "ood_answers")},
        {} if settings.ood else {"source": plan_download("ood")},
        options={"folder": settings.ood and str(settings.ood), "answers": answers and str(answers)},
        cost=Cost(threads=4, minutes=30, disk_mb=OOD_IMAGES * 3 * ood.SIDE**2 / 1e6),
    )
