"""The jobs that index one data set, and make its packs, silhouettes and pictures. Planning reads none of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any

from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.config.groups import AUGMENTATION_KEYS
from spcl.config.methods import Phase
from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Source, find_dataset
from spcl.datasets.paintings import Painting
from spcl.digests import code_version
from spcl.errors import UserError
from spcl.jobs import costs
from spcl.jobs.sample import Sample
from spcl.outputs.cells import data_result
from spcl.store.downloads import plan_download
from spcl.store.jobs import Cost, Job

IMAGES_PER_SHARD = 2500


@dataclass
class DataJobs:
    source: Source
    settings: Settings
    paintings: Sequence[Painting] = ()
    folders: Mapping[str, Any] = field(default_factory=dict)  # see `fingerprint_folders`
    checks_masks: bool = False  # whether the index also checks the training images' masks
    least_images: Mapping[str, int] = field(default_factory=dict)  # that each setting, as typed, needs to train on
    keeps_views: bool = True  # of the training images, for many networks to read

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.source, self.settings)

    def count(self, split: str) -> int:
        """How many images of "train" or "val" a network is scored on."""
        if split == "val":
            return self.sample.val or self.source.val_images
        return self.sample.train or self.source.pretraining_images

    @property
    def altered_images(self) -> int:
        return self.sample.altered or self.source.val_images

    # Images

    @cached_property
    def index(self) -> Job:
        source = self.source
        masks = ["masks"] if self.checks_masks and source.has_masks else []
        settings = {
            **self._identify([*self._parts("train"), *self._parts("val"), *masks]),
            **(source.mask_reading("masks") if masks else {}),
            "imagenet_classes": source.imagenet_classes,
            "skip_unreadable": self.settings.skip_unreadable,
            "least_images": dict(self.least_images),
        }
        if self.settings.test or self.settings.dist:  # to find copies of the training images there
            settings["train_thumbnails"] = True
        if self.settings.init:
            settings["sets_aside"] = True
        where = {
            name: getattr(source, name) for name in ("kind", "folder", "masks", "split_folders", "imagenet_classes")
        }
        cost = self._cost(source.pretraining_images + source.val_images, 300)
        origin = self._dataset.plan_origin(source, self.settings)
        needs = {"source": origin} if origin else {}
        return Job("index_images", source.name, settings, needs, options={"source": where}, cost=cost)

    @cached_property
    def train(self) -> Job:
        """The training images, each whole, for augmentation to crop from."""
        size = self.settings.stored_size
        settings = {**self._identify(self._parts("train")), "split": "train", "stored_size": size}
        if not self._dataset.has_squares_of(size):
            settings["proportions"] = "kept"
        return self._reading_job(
            "pack_images", "train", settings, self._cost(self.source.pretraining_images, 3 * size**2)
        )

    def views(
        self,
        split: str,
        transform: Mapping[str, Any],
        most_images: int | None = None,
        least_of_a_class: int = 0,
        has_pixels: bool = True,
    ) -> Job:
        """The labelled images of "train" or "val", each through a model's `transform`.

        Without pixels it only lists them, for a job that reads each file once.
        """
        images = self.source.pretraining_images if split == "train" else self.source.val_images
        settings = {**self._identify(self._parts(split)), "split": split, **transform, "most_images": most_images}
        settings |= {"least_of_a_class": least_of_a_class} if most_images and least_of_a_class else {}
        settings |= {} if has_pixels else {"has_pixels": False}
        size = transform["image_size"]
        cost = self._cost(min(images, most_images or images) * has_pixels, 3 * size**2)
        return self._reading_job("pack_views", f"{split}.{size}px", settings, cost)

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
        return self.views("val", self.square, self.sample.altered)

    def _reading_job(self, stage: str, name: str, settings: Mapping[str, Any], cost: Cost, **packs: Job) -> Job:
        """A job that reads the data set's own files, in the index's order.

        The index is not part of its key, so a change on one side of the split leaves the other side's packs alone.
        """
        index = self.index
        return Job(
            stage, f"{index.label}-{name}", settings, {**packs, **index.needs}, {"index": index}, index.options, cost
        )

    @property
    def _dataset(self) -> Dataset:
        return find_dataset(self.source.kind)

    @cached_property
    def _split(self) -> dict[str, Any]:
        return self._dataset.plan_split(self.source.labelled, self.source.has_val, self.settings)

    def _parts(self, split: str) -> list[str]:
        """The parts of the data set on disk that one of our splits is drawn from."""
        if split == "val" and self.source.labelled and not self._split["hold_out"]:
            return ["val"]
        return ["train", "val"] if self._split["pooled"] else ["train"]

    def _identify(self, parts: Sequence[str]) -> dict[str, Any]:
        source, dataset = self.source, self._dataset
        readings = {
            part: source.readings[part] for part in ("train", "val") if part in parts and part in source.readings
        }
        return {
            "layout": dataset.layout,
            "fingerprints": {part: source.fingerprints.get(part) for part in parts},
            **self._split,
            **({"readings": readings} if readings else {}),
            **code_version(type(dataset).__module__, dataset.version),
        }

    def _cost(self, images: int, bytes_each: int) -> Cost:
        return Cost.of_images(images, bytes_each, self.settings.threads)

    # Silhouettes, and what is made from them

    @cached_property
    def masks(self) -> Job:
        """Of the training images: the data set's own, or else a backend's."""
        source, side = self.source, self.settings.stored_size
        if not source.has_masks:
            return self._extract(self.train, "train", source.pretraining_images, side)
        if not self.checks_masks:
            return replace(self, checks_masks=True).masks
        settings = {"masks": source.fingerprints.get("masks"), **source.mask_reading("masks")}
        cost = self._cost(source.pretraining_images, side**2)
        return self._reading_job("pack_masks", "masks", settings, cost, train=self.train)

    @cached_property
    def val_masks(self) -> Job:
        """Of `val`. Only this job checks a data set's own, since most studies do not need them."""
        source, val, side = self.source, self.val, self.square["image_size"]
        if not source.has_masks:
            return self._extract(val, "val", self.altered_images, side)
        part = "masks" if self._split["hold_out"] else "val_masks"
        settings = {part: source.fingerprints.get(part), **source.mask_reading(part)}
        cost = replace(val.cost, disk_mb=val.cost.disk_mb / 3)
        return self._reading_job("pack_masks", f"val.{side}px-masks", settings, cost, val=val)

    def all_masks(self) -> dict[str, Job]:
        """Those of both splits, row for row with their features."""
        if self.sample != Sample():
            raise UserError("An evaluation that reads the masks, such as fusion, needs sample=all.")
        return {"masks": self.masks, "val_masks": self.val_masks}

    def _extract(self, pack: Job, split: str, images: int, side: int) -> Job:
        """A backend's masks of `pack`, made in shards and then joined. The number of shards is not part of the key."""
        name, index, count = self.settings.silhouettes, self.index, ceil(images / IMAGES_PER_SHARD)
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
        return Job("rank_masks", self.source.name, {}, {"train": self.train, "masks": self.masks}, cost=cost)

    def counterfactuals(self, kind: str) -> Job:
        """From CGN's folder, or else composed from the training images."""
        train, folder = self.train, self.settings.counterfactuals
        settings = {"kind": kind, "cgn": self.folders.get("counterfactuals")}
        settings |= self.source.name_reading if folder else {}
        needs = {"train": train} | ({} if folder else {"masks": self.masks})
        options = {"folder": folder and str(folder)}
        return Job("make_counterfactuals", f"{self.source.name}.{kind}", settings, needs, {}, options, train.cost)

    # Pictures for the report

    def by_path(self, pictures: Mapping[str, Job]) -> dict[str, Job]:
        """From their names to the paths of their results."""
        return {data_result(self.source.name, name): job for name, job in pictures.items()}

    def collect(self, name: str, needs: Mapping[str, Job], settings: Mapping[str, Any] = {}) -> Job:
        """The job whose result has a few pictures of `needs` for the report."""
        return Job("collect_samples", f"{self.source.name}.{name}", {"of": name, **settings}, needs)

    @cached_property
    def overview(self) -> Job:
        """Its result has the data set's counts and faults."""
        if not self.source.labelled:
            return self.collect("images", {"index": self.index})
        needs = {"index": self.index, "val": self.val}
        return self.collect("images", needs, self.settings.pick("smoothgrad_images"))

    def training_pictures(self, phases: Sequence[Phase], shows_masks: bool = False) -> dict[str, Job]:
        """The jobs whose results show what these phases train on, by name."""
        pictures: dict[str, Job] = {}
        if shows_masks or any(phase.needs_silhouettes(self.settings) for phase in phases):
            packs = {"train": self.train, "masks": self.masks}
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
