"""The jobs of one data set under one recipe. Each is named by the settings that it reads, and no others."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any

from spcl.study import costs
from spcl.study.cells import TRAINING, Cell
from spcl.study.downloads import plan_download
from spcl.study.jobs import Cost, Job
from spcl.study.methods import UNTRAINED, Phase
from spcl.study.paintings import Painting
from spcl.study.settings import Settings
from spcl.study.sources import DataJobs, Source, plan_data, plan_silhouette_pack
from spcl.study.tree import Stretch, path_to

NETWORK_KEYS = ("backbone",)
VIEW_KEYS = ("image_size", "centre_crop")
TRAINING_KEYS = (
    *("embedding_size", "image_size", "batch_size", "batch_norm_groups", "precision"),
    *("lr", "momentum", "weight_decay", "key_momentum", "temperature", "queue_size"),
    *("crop_scale", "jitter", "hue_jitter", "jitter_probability", "grey_probability", "blur_probability"),
)
PROTOTYPE_KEYS = ("clusters", "num_negative_prototypes", "concentration_alpha")
SGD_PROBE_KEYS = ("probe_epochs", "probe_lr", "probe_batch_size")
SAMPLE_KEYS = ("smoothgrad_count", "smoothgrad_images")

IMAGES_PER_SHARD = 2500
SILHOUETTE_OPERATIONS = {"tracer": 200, "dinov2": 15, "grabcut": 15}  # billions an image, or as slow as that


@dataclass
class Planner:
    source: Source
    settings: Settings
    paintings: list[Painting]
    methods: set[str]  # all that the study trains on this data set, so that their needs are checked up front
    _stretches: dict[tuple[Stretch, int], Job] = field(default_factory=dict)

    def path(self, cell: Cell) -> list[Stretch]:
        return path_to(cell.method, cell.epochs, self.settings.warmup_epochs, self.settings.switch_epoch)

    def phases(self, cell: Cell) -> list[Phase]:
        return self.path(cell)[-1].phases

    def can_evaluate(self, cell: Cell, evaluation: str) -> bool:
        clusters = any(phase.prototypes for phase in self.phases(cell))
        return evaluation == TRAINING or (self.source.labelled and (evaluation != "ami" or clusters))

    @cached_property
    def data(self) -> DataJobs:
        settings = self.settings
        longest = settings.warmup_epochs + settings.switch_epoch + 1
        phases = [phase for method in self.methods for phase in self.phases(Cell("", method, longest, 0))]
        least = {f"batch_size={settings.batch_size}": settings.batch_size} if phases else {}
        if any(phase.prototypes for phase in phases):
            least[f"clusters={max(settings.clusters)}"] = max(settings.clusters)
        return plan_data(self.source, settings, any(phase.needs_silhouettes for phase in phases), least)

    @cached_property
    def masks(self) -> Job:
        if self.data.masks:
            return self.data.masks
        settings, data, images = self.settings, self.data, self.source.pretraining_images
        backend, count = settings.silhouettes, ceil(images / IMAGES_PER_SHARD)
        local = settings.tracer_weights if backend == "tracer" else None
        weights = {} if backend == "grabcut" else {"weights": plan_download(backend, local)}
        on_device = replace(settings, device="cpu", threads=1) if backend == "grabcut" else settings
        operations = SILHOUETTE_OPERATIONS[backend] * images / count
        shards = [
            Job(
                "extract_silhouettes",
                f"{self.source.name}.{backend}.{shard + 1}of{count}",
                {"backend": backend, "stored_size": settings.stored_size, "shard": shard, "shards": count},
                needs={"train": data.train, **weights},
                after={**data.index.inputs, "index": data.index},
                options={**data.index.options, "device": on_device.device},
                cost=costs.network_cost(on_device, operations, 3000, images / count * settings.stored_size**2 / 1e6),
            )
            for shard in range(count)
        ]
        made_by = Job("extract_silhouettes", "", {"backend": backend}, weights).key
        return plan_silhouette_pack(data.train, shards, {"silhouettes": backend, "made_by": made_by})

    @cached_property
    def val(self) -> Job:
        assert self.data.val, "only labelled data sets are evaluated"
        return self.data.val

    @cached_property
    def styled(self) -> dict[str, Job]:
        """A styled copy of the held-out images for each painting, under the role `style:<name>`."""
        settings, needs, keys = self.settings, {"val": self.val}, ["style_transfer"]
        if settings.style_transfer == "adain":
            needs["weights"] = plan_download("adain", settings.adain_weights)
        else:
            keys += ["gram_features", "gram_steps"]
            needs["train"] = self.data.train
            if settings.gram_features == "imagenet":
                needs["weights"] = plan_download("resnet18")
        megapixels = settings.stored_size**2 / 1e6
        operations = 1500 * megapixels * (self.source.val_images + 10 * settings.gram_steps)
        return {
            f"style:{painting.name}": Job(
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
        """Pictures and facts for the report: of the `images`, the `silhouettes` or the `styles`."""
        settings: dict[str, Any] = {"of": name}
        if name == "images":
            needs = {"index": self.data.index, "train": self.data.train}
            if self.data.val:
                needs["val"] = self.val
                settings |= self.settings.pick("smoothgrad_images")
        elif name == "silhouettes":
            needs = {"train": self.data.train, "masks": self.masks}
        else:
            needs = {"val": self.val, **self.styled}
            settings |= self.settings.pick(*SAMPLE_KEYS)
        return Job("collect_samples", f"{self.source.name}.{name}", settings, needs)

    def training(self, cell: Cell) -> list[Job]:
        """The cell's stretches, root first."""
        jobs: list[Job] = []
        for stretch in self.path(cell):
            if (stretch, cell.seed) not in self._stretches:
                self._stretches[stretch, cell.seed] = self._pretrain(stretch, cell.seed, jobs[-1] if jobs else None)
            jobs.append(self._stretches[stretch, cell.seed])
        return jobs

    def _pretrain(self, stretch: Stretch, seed: int, parent: Job | None) -> Job:
        settings, name = self.settings, self.source.name
        schedule = {"seed": seed, "budget": stretch.budget, "history": [list(run) for run in stretch.history]}
        if stretch.phase == UNTRAINED:
            return Job("pretrain", f"{name}.{UNTRAINED}.seed{seed}", settings.pick(*NETWORK_KEYS) | schedule)
        keys, needs = [*NETWORK_KEYS, *TRAINING_KEYS], {"images": self.data.train}
        if any(phase.prototypes for phase in stretch.phases):
            keys += PROTOTYPE_KEYS
        if any(phase.prototypes == "photographs" for phase in stretch.phases):
            keys += VIEW_KEYS
        if any(phase.needs_silhouettes for phase in stretch.phases):
            needs["masks"] = self.masks
        names = [name for name, _ in stretch.history]
        method = "+".join(names[1:] if len(names) > 1 and stretch.history[0][1] == settings.warmup_epochs else names)
        images, epochs = self.source.pretraining_images, stretch.end - stretch.start
        return Job(
            "pretrain",
            f"{name}.{method}.e{stretch.budget}.seed{seed}.{stretch.start}to{stretch.end}",
            settings.pick(*keys) | schedule,
            needs,
            after={"index": self.data.index, **({"parent": parent} if parent else {})},
            options=settings.pick("device", "gpus", "compile", "checkpoint_seconds"),
            cost=costs.training_cost(settings, images, epochs, stretch.end * ("clusters" in keys)),
        )

    def result(self, cell: Cell, name: str) -> Job:
        """The job behind one of a cell's result files."""
        encoder = self.training(cell)[-1]
        if name == TRAINING:
            return encoder
        settings, train, val = self.settings, self.source.pretraining_images, self.source.val_images
        needs = {"encoder": encoder, "train": self.data.train}
        if name == "ami":
            minutes = costs.START_MINUTES + ceil(cell.epochs * len(settings.clusters) * train / 1e6)
            return Job("evaluate_ami", cell.label, {}, needs, cost=Cost(minutes=minutes))
        needs["val"] = self.val
        chosen, passes, images = settings.pick(*VIEW_KEYS), 1, train + val
        if name == "linear":
            chosen |= settings.pick("probe", *(SGD_PROBE_KEYS if settings.probe == "sgd" else ())) | {"seed": cell.seed}
            passes = settings.probe_epochs if settings.probe == "sgd" else 3
        elif name == "knn":
            chosen |= settings.pick("knn_neighbours")
        else:
            needs = {"encoder": encoder, "linear": self.result(cell, "linear"), **self.styled}
            passes, images = len(self.styled), val
            if name == "smoothgrad":
                needs["val"] = self.val
                chosen |= settings.pick(*SAMPLE_KEYS, "smoothgrad_samples", "smoothgrad_noise")
                passes, images = 3 * (passes + 1) * settings.smoothgrad_samples, 64
        cost = costs.passes_cost(settings, passes, images, disk_mb=1 + 1e-4 * val * len(needs))
        return Job(f"evaluate_{name}", cell.label, chosen, needs, options=settings.pick("device"), cost=cost)
