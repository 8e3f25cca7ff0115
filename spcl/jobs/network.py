"""A network as an evaluation sees it, whether a study trains it or a user brings it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from spcl.config.backbones import size_of
from spcl.config.groups import VIEW_KEYS
from spcl.config.methods import Phase
from spcl.config.settings import Settings
from spcl.datasets.categories import categories, is_sure_name, unanswerable
from spcl.jobs import costs
from spcl.jobs.data_jobs import DataJobs
from spcl.jobs.tree import Segment
from spcl.store.jobs import Cost, Job

SECONDS_AN_IMAGE = 1e-4  # to fit or search on stored features
LEAST_OF_A_CLASS = 20  # in a sample of the training images, or all that it has


class TrainedSegment(NamedTuple):
    segment: Segment
    job: Job


@dataclass(frozen=True)
class Network:
    label: str
    weights: Job  # as they are scored
    settings: Settings
    dataset: DataJobs | None
    folders: Mapping[str, Any]  # what each evaluation's `fingerprint` found
    seed: int = 0
    training: Sequence[TrainedSegment] = ()  # a cell's, root first
    init: Job | None = None  # the user's model, which it is or starts from
    keeps_head: bool = False  # whether it has that model's head, if that has one
    outputs: int = 0  # how many classes its own head tells apart
    classes: Sequence[str] = ()  # their names, if they are known

    @property
    def data(self) -> DataJobs:
        assert self.dataset, "`why_not` has ruled out a network without images"
        return self.dataset

    @property
    def phases(self) -> list[Phase]:
        return self.training[-1].segment.phases if self.training else []

    @property
    def probe_classes(self) -> list[str]:
        return self.dataset.source.classes if self.dataset and self.dataset.source.labelled else []

    def head_answers(self, folders: Sequence[str]) -> bool:
        """Whether its own head answers a set with these classes. One that a probe surely knows is not guessed at."""
        if unanswerable(folders, self.classes):
            return False
        return not self.may_be_homonyms(folders) or bool(unanswerable(folders, self.probe_classes))

    def may_be_homonyms(self, folders: Sequence[str]) -> bool:
        """A user's `ear` and `nail` are spelt like ImageNet's, which are of corn and of metal."""
        is_imagenets_head = any(map(is_sure_name, self.classes))
        are_categories = {name.casefold() for name in folders} <= set(categories())
        return is_imagenets_head and not are_categories and not any(map(is_sure_name, folders))

    @property
    def head_answers_held_out(self) -> bool:
        return bool(self.probe_classes) and self.head_answers(self.probe_classes)

    @property
    def stores_logits(self) -> bool:
        """Whether the pass over the held-out images keeps its own head's answers, as well as the features."""
        return self.head_answers_held_out and not self.data.keeps_views

    @property
    def training_images(self) -> dict[str, Job]:
        """The inputs by which a script finds copies of the images that spcl trained it on."""
        images = self.weights.needs.get("images")
        return {"images": images, "index": self.data.index} if images else {}

    def views(self, split: str) -> Job:
        """The labelled images of "train" or "val", as the network is shown them."""
        data, view = self.data, self.settings.pick(*VIEW_KEYS)
        if split == "val":
            return data.views(split, view, data.sample.val)
        return data.views(split, view, data.sample.train, LEAST_OF_A_CLASS, data.keeps_views)

    def features(self, split: str) -> dict[str, Job]:
        """The inputs that `load_features` reads. A study's logistic probe needs both splits, so one job makes both."""
        settings, data, index = self.settings, self.data, self.data.index
        splits = ["train", "val"] if settings.probe == "logistic" and data.keeps_views else [split]
        images = sum(map(data.count, splits))
        chosen = settings.pick(*VIEW_KEYS) | settings.pick_half_precision()
        if splits == ["val"] and self.stores_logits:
            chosen["with_logits"] = True
        reads_files = split == "train" and not data.keeps_views
        features = Job(
            "extract_features",
            self.label if len(splits) > 1 else f"{self.label}.{split}",
            chosen,
            {"encoder": self.weights, **{each: self.views(each) for each in splits}},
            after={**index.inputs, "index": index} if reads_files else {},
            options=settings.pick("device") | (dict(index.options) if reads_files else {}),
            cost=costs.passes_cost(settings, 1, images, disk_mb=4 * images * size_of(settings.backbone).width / 1e6),
        )
        return {split: self.views(split), f"{split}_features": features, "index": index}

    def cost_on_features(self) -> Cost:
        """Of a job that reads the stored features of both splits, and runs no network."""
        images = self.data.count("train") + self.data.count("val")
        cost = costs.passes_cost(self.settings, 1, images, 1 + 1e-4 * images)
        return replace(cost, work=SECONDS_AN_IMAGE * images, in_network=False)
