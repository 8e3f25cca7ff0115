"""The jobs that index one data set and pack its images and masks. Planning them reads none of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.base import Dataset, Source, find_dataset
from spcl.digests import code_version
from spcl.store.jobs import Cost, Job


@dataclass
class ImageJobs:
    source: Source
    settings: Settings
    checks_masks: bool = False  # whether the index also checks the training images' masks
    least_images: Mapping[str, int] = field(default_factory=dict)  # that each setting, as typed, needs to train on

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
        if self.settings.test:  # to find copies of the training images there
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

    @cached_property
    def masks(self) -> Job:
        """The data set's own masks of the training images."""
        settings = {"masks": self.source.fingerprints.get("masks"), **self.source.mask_reading("masks")}
        cost = self._cost(self.source.pretraining_images, self.settings.stored_size**2)
        return self._reading_job("pack_masks", "masks", settings, cost, train=self.train)

    def held_out_masks(self, val: Job) -> Job:
        """The data set's own masks of `val`. Only this job checks them, since most studies do not need them."""
        part = "masks" if self._split["hold_out"] else "val_masks"
        settings = {part: self.source.fingerprints.get(part), **self.source.mask_reading(part)}
        cost = replace(val.cost, disk_mb=val.cost.disk_mb / 3)
        return self._reading_job("pack_masks", f"val.{val.settings['image_size']}px-masks", settings, cost, val=val)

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
