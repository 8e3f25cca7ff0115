"""The jobs that make what one data set's cells train and are scored on: views, silhouettes and samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any

from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.config.groups import AUGMENTATION_KEYS
from spcl.config.methods import Phase, phases_of
from spcl.config.settings import Settings
from spcl.datasets.base import Source
from spcl.datasets.paintings import Painting
from spcl.digests import code_version
from spcl.errors import UserError
from spcl.plan import costs
from spcl.plan.image_jobs import ImageJobs
from spcl.plan.sample import Sample
from spcl.store.downloads import plan_download
from spcl.store.jobs import Cost, Job

IMAGES_PER_SHARD = 2500
LEAST_OF_A_CLASS = 20  # in a sample of the training images, or all that it has


@dataclass
class DataJobs:
    source: Source
    settings: Settings
    paintings: list[Painting]
    folders: Mapping[str, Any]  # see `fingerprint_folders`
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

    def count(self, split: str) -> int:
        """The images of `views`."""
        if split == "val":
            return self.sample.val or self.source.val_images
        return self.sample.train or self.source.pretraining_images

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
        return self._extract(self.val, "val", self.altered_images, self.square["image_size"])

    def all_masks(self) -> dict[str, Job]:
        """Those of both splits, row for row with their features."""
        if self.sample != Sample():
            raise UserError("An evaluation that reads the masks, such as fusion, needs sample=all.")
        return {"masks": self.masks, "val_masks": self.val_masks}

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
        cost = Cost(minutes=costs.START_MINUTES + images // 5000, work=1e-8 * self.settings.stored_size**2 * images)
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
    def square(self) -> dict[str, Any]:
        """The transform to an image's central square, with enough pixels for the usual crops."""
        size = self.settings.image_size
        side = size + min(ceil(size / 3), 32)
        return {"image_size": side, "centre_crop": 1, "interpolation": "bicubic", "crop_mode": "center"}

    @cached_property
    def val(self) -> Job:
        """What styles and cues are made from, so that all models of one size are scored on the same ones."""
        assert self.source.labelled, "only labelled data sets are evaluated"
        return self.images.views("val", self.square, self.sample.altered)

    def collect(self, name: str, needs: Mapping[str, Job], settings: Mapping[str, Any] = {}) -> Job:
        """The job whose result has a few pictures of `needs` for the report."""
        return Job("collect_samples", f"{self.source.name}.{name}", {"of": name, **settings}, needs)

    @cached_property
    def overview(self) -> Job:
        """Its result has the data set's counts and faults."""
        if not self.source.labelled:
            return self.collect("images", {"index": self.images.index})
        needs = {"index": self.images.index, "val": self.val}
        return self.collect("images", needs, self.settings.pick("smoothgrad_images"))

    def training_pictures(self, phases: Sequence[Phase], shows_masks: bool = False) -> dict[str, Job]:
        """The jobs whose results show what these phases train on, by name."""
        pictures: dict[str, Job] = {}
        if shows_masks or any(phase.needs_silhouettes for phase in phases):
            packs = {"train": self.images.train, "masks": self.masks}
            pictures |= {"silhouettes": self.collect("silhouettes", packs), "doubts": self.mask_ranking}
            if any(phase.shape_focused for phase in phases):
                pictures["views"] = self.collect("views", packs, self.settings.pick(*AUGMENTATION_KEYS))
        return pictures | {kind: self.counterfactuals(kind) for phase in phases if (kind := phase.counterfactuals)}


def plan_silhouette_weights(name: str, settings: Settings) -> dict[str, Job]:
    backend = SILHOUETTE_BACKENDS[name]
    return plan_weights(name if backend.weights else None, backend.local_weights, settings)


def plan_weights(download: str | None, local_key: str | None, settings: Settings) -> dict[str, Job]:
    """A backend's download under the role `weights`, if it has one. `local_key` may name the user's own copy."""
    local = getattr(settings, local_key) if local_key else None
    return {"weights": plan_download(download, local)} if download else {}


def plan_texture_features(settings: Settings) -> dict[str, Job]:
    """The download of the network that retextures images, unless that is untrained."""
    return {"texture_features": plan_download("texture_features")} if settings.gram_features == "imagenet" else {}
