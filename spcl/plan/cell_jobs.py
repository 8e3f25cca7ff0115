"""The jobs of one data set's cells. Each job's key holds the settings that it reads, and no others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spcl.config.backbones import Architecture
from spcl.config.groups import (
    LOOP_OPTIONS,
    METHOD_DATA_KEYS,
    PRETRAINING_KEYS,
    PROTOTYPE_KEYS,
    SHAPE_TERM_OPTIONS,
    SPCL_OPTIONS,
    TRAINING_KEYS,
)
from spcl.config.init import ModelDescription
from spcl.config.learners import LEARNERS
from spcl.config.methods import INITIAL, UNTRAINED, Phase, family, is_trained, parts_of, traits_of
from spcl.config.settings import AUTO, Settings
from spcl.config.sweeps import base_of, values_of, with_values
from spcl.datasets.cgn import list_cgn
from spcl.digests import digest_module
from spcl.outputs.cells import Cell
from spcl.plan import costs
from spcl.plan.data_jobs import DataJobs, plan_texture_features
from spcl.plan.init import plan_import
from spcl.plan.network import Network, TrainedSegment
from spcl.plan.tree import Segment, continues_plain_run, path_to
from spcl.store.jobs import Job

# Options that the training loop reads. Each is off, unless the job's key holds it.
TRAINING_OPTIONS = (*LOOP_OPTIONS, *SPCL_OPTIONS, "finetune_epochs")
# A learner that a user adds may read any setting of pretraining, except those that rearrange a run or only score it.
ADDED_LEARNER_KEYS = tuple(
    key
    for key in PRETRAINING_KEYS
    if key == "optimiser" or key not in (*TRAINING_OPTIONS, "counterfactuals", "interpolation", "crop_mode")
)


@dataclass
class CellJobs(DataJobs):
    recipe_for: Callable[[str], Settings]  # of any method, whether or not the study has it
    init: ModelDescription | None = None
    _segments: dict[tuple[str, Segment, int], Job] = field(default_factory=dict, init=False)
    _networks: dict[Cell, Network] = field(default_factory=dict, init=False)
    _own_data: dict[tuple[Any, ...], DataJobs] = field(default_factory=dict, init=False)
    _checked_kinds: set[str] = field(default_factory=set, init=False)

    def path(self, cell: Cell) -> list[Segment]:
        return path_to(cell.method, cell.epochs, self.recipes[cell.method])

    def phases(self, cell: Cell) -> list[Phase]:
        return self.path(cell)[-1].phases

    def network(self, cell: Cell) -> Network:
        if cell not in self._networks:
            training = list(map(TrainedSegment, self.path(cell), self.training(cell)))
            recipe, data = self.recipes[cell.method], self.data_of(cell)
            network = Network(cell.label, self._weights(cell), recipe, data, self.folders, cell.seed, training)
            if self.init:
                network = replace(network, init=self._imported)
                if self._keeps_head(cell):
                    network = replace(network, keeps_head=True, outputs=self.init.outputs, classes=self.init.classes)
            self._networks[cell] = network
        return self._networks[cell]

    def _keeps_head(self, cell: Cell) -> bool:
        return base_of(cell.method) != UNTRAINED and not traits_of(cell.method).trains_head

    def data_of(self, cell: Cell) -> DataJobs:
        """A swept size or kind of silhouette needs packs of its own."""
        recipe, keys = self.recipes[cell.method], (*METHOD_DATA_KEYS, "image_size")
        own = {key: getattr(recipe, key) for key in keys if getattr(recipe, key) != getattr(self.settings, key)}
        if not own:
            return self
        if (values := tuple(own.items())) not in self._own_data:
            settings = replace(self.settings, **own)
            self._own_data[values] = DataJobs(self.source, settings, self.paintings, self.folders, self.recipes)
        return self._own_data[values]

    def _weights(self, cell: Cell) -> Job:
        """The network that is scored: the trained one, or its blend with `init`."""
        trained, settings = self.training(cell)[-1], self.recipes[cell.method]
        if not self.init or not is_trained(cell.method) or settings.blend == 1:
            return trained
        needs = {"trained": trained, "init": self._imported, "images": self.data_of(cell).images.train}
        chosen, cost = settings.pick("blend", "image_size"), costs.passes_cost(settings, 5, 500, trained.cost.disk_mb)
        after = {"index": self.images.index}
        return Job("blend_weights", cell.label, chosen, needs, after, settings.pick("device"), cost)

    @cached_property
    def _imported(self) -> Job:
        assert self.init
        return plan_import("init", self.init)

    def training(self, cell: Cell) -> list[Job]:
        """The cell's segments, root first."""
        jobs: list[Job] = []
        for segment in self.path(cell):
            if (key := (cell.method, segment, cell.seed)) not in self._segments:
                self._segments[key] = self._pretrain(cell, segment, jobs[-1] if jobs else None)
            jobs.append(self._segments[key])
        return jobs

    def _pretrain(self, cell: Cell, segment: Segment, parent: Job | None) -> Job:
        own, name, phases = self.recipes[cell.method], self.source.name, segment.phases
        plain_method = with_values(family(cell.method), values_of(cell.method))
        plain = self.recipe_for(plain_method) if continues_plain_run(cell.method, own) else own
        settings = own if [segment.phase] == parts_of(cell.method) else plain
        schedule = {"seed": cell.seed, "budget": segment.budget, "history": [list(run) for run in segment.history]}
        if base_of(cell.method) == INITIAL:
            return self._imported
        start = {"init": self._imported} if self.init else {}
        if base_of(cell.method) == UNTRAINED:
            network = Architecture.of(vars(settings))
            sizes = ("image_size", "patch_size") if not self.init and network.timm_options else ()
            label = f"{name}.{UNTRAINED}.seed{cell.seed}"
            return Job("pretrain", label, settings.pick("backbone", *sizes) | schedule, start)
        if self.init:
            settings = plain = replace(settings, image_size=settings.training_size or settings.image_size)
            schedule["set_aside"] = "whole groups"  # unlike what earlier versions stored
        keys, options = _keys_read_by(segment)
        if parent and (changed := [key for key in (*keys, *options) if getattr(plain, key) != getattr(settings, key)]):
            schedule["plain_values"] = plain.pick(*changed)  # a parent's key is not part of its child's
        if (learner := phases[0].learner) not in LEARNERS:  # so that an edit to it never meets an old result
            schedule |= {"learner": learner, "learner_code": digest_module(learner)}
        names = [name for name, _ in segment.history]
        method = "+".join(names[1:] if len(names) > 1 and segment.history[0][1] == settings.warmup_epochs else names)
        epochs, clustered_epochs = segment.end - segment.start, segment.end if "clusters" in keys else 0
        swept = {key: value for key, value in values_of(cell.method).items() if key in (*keys, *options)}
        inputs = self._training_inputs(self.data_of(cell), phases, settings)
        blending = {"chooses_blend": True} if self.init and own.blend == AUTO else {}
        cost = costs.training_cost(settings, phases[-1], self.source.pretraining_images, epochs, clustered_epochs)
        return Job(
            "pretrain",
            f"{Cell(name, with_values(method, swept), segment.budget, cell.seed).label}.{segment.start}to{segment.end}",
            settings.pick(*keys) | settings.pick_changed(*options) | schedule,
            needs=start | inputs,
            after={"index": self.images.index, **({"parent": parent} if parent else {})},
            options=settings.pick("device", "gpus", "compile", "checkpoint_seconds") | blending,
            cost=costs.with_packs(cost, inputs.values()),
            off=TRAINING_OPTIONS,
        )

    def _training_inputs(self, data: DataJobs, phases: Sequence[Phase], settings: Settings) -> dict[str, Job]:
        needs = {"images": data.images.train}
        if any(phase.needs_silhouettes for phase in phases):
            needs["masks"] = data.masks
        if phases[-1].traits.retextures:
            needs |= plan_texture_features(settings)
        if settings.doubtful_share and any(phase.shape_prototypes for phase in phases):
            needs["doubts"] = data.mask_ranking
        if kind := phases[-1].counterfactuals:
            self._check_cgn(kind)
            needs["counterfactuals"] = data.counterfactuals(kind)
        return needs

    def _check_cgn(self, kind: str) -> None:
        """Check it while planning, since other cells may train for days before the job that packs it starts."""
        if self.settings.counterfactuals and kind not in self._checked_kinds:
            list_cgn(self.settings.counterfactuals, kind, self.source.classes, self.source.pretraining_images)
            self._checked_kinds.add(kind)


def _keys_read_by(segment: Segment) -> tuple[list[str], list[str]]:
    """The settings that always join a segment's key, and the options that join it when they are on."""
    phases = segment.phases
    declared = phases[0].traits.settings
    keys = [*TRAINING_KEYS, *(ADDED_LEARNER_KEYS if declared is None else declared), *segment.schedule_keys]
    if any(phase.prototypes for phase in phases):
        keys += [*PROTOTYPE_KEYS, "embedding_size"]
    if any(phase.prototypes == "photographs" for phase in phases):
        keys.append("centre_crop")
    if any(phase.shape_focused and not phase.traits.trains_head for phase in phases):
        keys.append("shapeaug_views")
    has_shape_term = any(phase.shape_prototypes for phase in phases)
    return keys, [*LOOP_OPTIONS, *(SHAPE_TERM_OPTIONS if has_shape_term else ())]
