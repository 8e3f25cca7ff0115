"""The jobs that make what one data set's cells train and are scored on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any

from spcl.study import benchmark, costs
from spcl.study.cues import CUES
from spcl.study.downloads import plan_download
from spcl.study.jobs import Cost, Job
from spcl.study.methods import phases_of
from spcl.study.paintings import ADAIN_SIDE, STYLE_ROLE, Painting
from spcl.study.settings import Settings
from spcl.study.sources import DataJobs, Source, plan_data, plan_held_out_masks, plan_silhouette_pack

VIEW_KEYS = ("image_size", "centre_crop", "interpolation", "crop_mode")
AUGMENTATION_KEYS = (
    *("image_size", "crop_scale", "jitter", "hue_jitter"),
    *("jitter_probability", "grey_probability", "blur_probability"),
)
SAMPLE_KEYS = ("smoothgrad_count", "smoothgrad_images")

OOD_IMAGES = sum(each.images for each in benchmark.SETS.values())
IMAGES_PER_SHARD = 2500
IMAGES_TO_FIT_A_STYLE = 1000
SILHOUETTE_OPERATIONS = {"tracer": 200, "dinov2": 15, "grabcut": 15}  # billions an image, or as slow as that


@dataclass
class Supplies:
    source: Source
    settings: Settings
    paintings: list[Painting]
    folders: Mapping[str, str]  # the fingerprints of `outside`
    recipes: Mapping[str, Settings]  # of every method that trains here, so that their needs are checked up front

    @cached_property
    def data(self) -> DataJobs:
        phases = [phase for method in self.recipes for phase in phases_of(method)]
        composes = any(phase.counterfactuals for phase in phases) and not self.settings.counterfactuals
        return self._plan_data(with_masks=composes or any(phase.needs_silhouettes for phase in phases))

    def _plan_data(self, with_masks: bool) -> DataJobs:
        least = {}
        for method, recipe in self.recipes.items():
            for phase in phases_of(method):
                least[f"batch_size={recipe.batch_size}"] = recipe.batch_size
                if phase.prototypes:
                    kept = 1 - recipe.doubtful_share * phase.shape_prototypes
                    name = f"clusters={max(recipe.clusters)}" + f" doubtful_share={recipe.doubtful_share}" * (kept < 1)
                    least[name] = ceil(max(recipe.clusters) / kept)
        return plan_data(self.source, self.settings, with_masks, least)

    @cached_property
    def masks(self) -> Job:
        own = self._plan_data(with_masks=True).masks
        return own or self._extract(self.data.train, "train", self.source.pretraining_images, self.settings.stored_size)

    @cached_property
    def val_masks(self) -> Job:
        if self.source.has_masks:
            return plan_held_out_masks(self.source, self.data.index, self.val)
        return self._extract(self.val, "val", self.source.val_images, self._square["image_size"])

    def _extract(self, pack: Job, split: str, images: int, side: int) -> Job:
        settings, index = self.settings, self.data.index
        backend, count = settings.silhouettes, ceil(images / IMAGES_PER_SHARD)
        local = settings.tracer_weights if backend == "tracer" else None
        weights = {} if backend == "grabcut" else {"weights": plan_download(backend, local)}
        on_device = replace(settings, device="cpu", threads=1) if backend == "grabcut" else settings
        operations = SILHOUETTE_OPERATIONS[backend] * images / count
        shards = [
            Job(
                "extract_silhouettes",
                f"{pack.label}.{backend}.{shard + 1}of{count}",
                {"backend": backend, "stored_size": side, "shard": shard, "shards": count},
                needs={split: pack, **weights},
                after={**index.inputs, "index": index},
                options={**index.options, "device": on_device.device},
                cost=costs.network_cost(on_device, operations, 3000, images / count * side**2 / 1e6),
            )
            for shard in range(count)
        ]
        made_by = Job("extract_silhouettes", "", {"backend": backend}, weights).key
        return plan_silhouette_pack(pack, split, index, shards, {"silhouettes": backend, "made_by": made_by})

    @cached_property
    def doubts(self) -> Job:
        cost = Cost(minutes=costs.START_MINUTES + self.source.pretraining_images // 5000)
        return Job("rank_masks", self.source.name, {}, {"train": self.data.train, "masks": self.masks}, cost=cost)

    def counterfactuals(self, kind: str) -> Job:
        """From CGN's folder, or else composed from the training images."""
        train, folder = self.data.train, self.settings.counterfactuals
        settings = {"kind": kind, "cgn": self.folders.get("counterfactuals")}
        needs = {"train": train} | ({} if folder else {"masks": self.masks})
        options = {"folder": folder and str(folder)}
        return Job("make_counterfactuals", f"{self.source.name}.{kind}", settings, needs, {}, options, train.cost)

    @cached_property
    def cues(self) -> Job:
        settings = self.settings
        images = len(CUES) * min(settings.cue_images, self.source.val_images)
        cost = replace(self.val.cost, disk_mb=images * 3 * settings.image_size**2 / 1e6)
        needs = {"val": self.val, "masks": self.val_masks}
        return Job("make_cues", self.source.name, settings.pick("image_size", "cue_images"), needs, cost=cost)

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
        """What styles and cues are made from, so that all models of one size meet the same ones."""
        assert self.source.labelled, "only labelled data sets are evaluated"
        return self.data.views("val", self._square)

    @cached_property
    def styled(self) -> dict[str, Job]:
        """A styled copy of the held-out images for each painting, under the role `style:<name>`."""
        settings, needs, keys = self.settings, {"val": self.val}, ["style_transfer"]
        side = self._square["image_size"]
        if settings.style_transfer == "adain":
            needs["weights"] = plan_download("adain", settings.adain_weights)
        else:
            keys += ["gram_features", "gram_steps"]
            needs["train"] = self.data.views("train", self._square, IMAGES_TO_FIT_A_STYLE)
            if settings.gram_features == "imagenet":
                needs["weights"] = plan_download("resnet18")
            keys += ["gram_crop"] if settings.gram_crop and settings.gram_crop < side else []
        megapixels = side**2 / 1e6
        painted_side = max(side, ADAIN_SIDE) if settings.style_transfer == "adain" else side
        operations = 1.5e-3 * painted_side**2 * (self.source.val_images + 10 * settings.gram_steps)
        return {
            STYLE_ROLE + painting.name: Job(
                "stylise_images",
                f"{self.source.name}.{painting.name}",
                {**settings.pick(*keys), "painting": painting.identity},
                needs | ({"paintings": plan_download("paintings")} if "download" in painting.identity else {}),
                options={"painting_path": painting.path, "device": settings.device},
                cost=costs.network_cost(settings, operations, 1000, 3 * megapixels * self.source.val_images),
            )
            for painting in self.paintings
        }

    def samples(self, name: str) -> Job:
        """The job whose result has pictures and facts for the report. `name` is one of `cells.SAMPLES`."""
        settings: dict[str, Any] = {"of": name}
        match name:
            case "doubts" | "cues":
                return getattr(self, name)
            case "counterfactual" | "background":
                return self.counterfactuals(name)
            case "images":
                needs = {"index": self.data.index}
                if self.source.labelled:
                    needs["val"] = self.val
                    settings |= self.settings.pick("smoothgrad_images")
            case "silhouettes" | "views":
                needs = {"train": self.data.train, "masks": self.masks}
                settings |= self.settings.pick(*AUGMENTATION_KEYS) if name == "views" else {}
            case _:
                needs = {"val": self.val, **self.styled}
                settings |= self.settings.pick(*SAMPLE_KEYS)
        return Job("collect_samples", f"{self.source.name}.{name}", settings, needs)


def plan_ood(settings: Settings, folders: Mapping[str, str]) -> Job:
    """The benchmark's images and people's answers, from a folder or downloaded."""
    answers = benchmark.find_answers(settings.ood, settings.ood_answers) if "ood_answers" in folders else None
    return Job(
        "pack_ood",
        "benchmark",
        {key: folders.get(key) for key in ("ood", "ood_answers")},
        {} if settings.ood else {"source": plan_download("ood")},
        options={"folder": settings.ood and str(settings.ood), "answers": answers and str(answers)},
        cost=Cost(threads=4, minutes=30, disk_mb=OOD_IMAGES * 3 * benchmark.SIDE**2 / 1e6),
    )
