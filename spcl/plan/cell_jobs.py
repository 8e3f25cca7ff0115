"""A data set within a study, and the jobs of its cells. A job's key holds the settings that it reads, and no others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, Self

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
from spcl.config.keys import Keys
from spcl.config.learners import LEARNERS
from spcl.config.methods import (
    DRAWN,
    INITIAL,
    RETEXTURED,
    UNTRAINED,
    Phase,
    family,
    is_trained,
    parts_of,
    phases_of,
    traits_of,
)
from spcl.config.presets import Request
from spcl.config.settings import AUTO, KEYS, Settings
from spcl.config.sweeps import base_of, values_of, with_values
from spcl.datasets.cgn import list_cgn
from spcl.digests import digest_module
from spcl.jobs import costs
from spcl.jobs.data_jobs import DataJobs, plan_texture_features
from spcl.jobs.network import Network, TrainedSegment
from spcl.jobs.tree import Segment, continues_plain_run, path_to
from spcl.outputs.cells import Cell
from spcl.plan.init import plan_import
from spcl.store.jobs import Job

# Options that the training loop reads. Each is off, unless the job's key holds it.
TRAINING_OPTIONS = (*LOOP_OPTIONS, *SPCL_OPTIONS, "finetune_epochs")
# A learner that a user adds may read any setting of pretraining, except those that rearrange a run or only score it.
ADDED_LEARNER_KEYS = tuple(
    key
    for key in PRETRAINING_KEYS
    if key == "optimiser" or key not in (*TRAINING_OPTIONS, "counterfactuals", "interpolation", "crop_mode")
)


@dataclass(kw_only=True)
class StudyDataset(DataJobs):
    """Its `settings` are the recipe of every method that does not override them."""

    request: Request
    location: Keys  # as the user typed it
    recipes: Mapping[str, Settings] = field(default_factory=dict)  # of the methods that train here
    _networks: dict[Cell, Network] = field(default_factory=dict, init=False)
    _own_data: dict[tuple[Any, ...], DataJobs] = field(default_factory=dict, init=False)
    _checked_kinds: set[str] = field(default_factory=set, init=False)

    def recipe_for(self, method: str) -> Settings:
        """Of any method, whether or not it trains here."""
        return self.request.scaled_recipe(self.source.kind, self.source.pretraining_images, method)

    def scaled_for(self, method: str) -> Keys:
        """The preset's values that were scaled down for this data set."""
        return self.request.scaled_values(self.source.kind, self.source.pretraining_images, method)

    def own_values(self, method: str) -> Keys:
        recipe = self.recipe_for(method)
        return recipe.pick(*(key for key in KEYS if getattr(recipe, key) != getattr(self.settings, key)))

    def with_method(self, method: str, recipe: Settings | None = None) -> Self:
        """The data set with this method among those that train here, so that the index checks what it needs."""
        if method in self.recipes:
            return self
        recipe, checks_masks, least_images = recipe or self.recipe_for(method), self.checks_masks, {**self.least_images}
        for phase in phases_of(method):
            composes = phase.counterfactuals is not None and not self.settings.counterfactuals
            checks_masks = checks_masks or phase.needs_silhouettes(recipe) or composes
            least_images[f"batch_size={recipe.batch_size}"] = recipe.batch_size
            most = max(recipe.clusters)
            if phase.shape_prototypes and (share := recipe.doubtful_share):
                least_images[f"clusters={most} doubtful_share={share}"] = ceil(most / (1 - share))
            elif phase.prototypes:
                least_images[f"clusters={most}"] = most
        recipes = {**self.recipes, method: recipe}
        return replace(self, recipes=recipes, checks_masks=checks_masks, least_images=least_images)

    def network(self, cell: Cell) -> Network:
        if cell not in self._networks:
            self._networks[cell] = self._plan_network(cell)
        return self._networks[cell]

    def _plan_network(self, cell: Cell) -> Network:
        recipe, model = self.recipes[cell.method], self.request.init
        data, init = self._data_for(recipe), plan_import("init", model) if model else None
        training: list[TrainedSegment] = []
        for segment in path_to(cell.method, cell.epochs, recipe):
            job = self._pretrain(cell, segment, training[-1].job if training else None, init)
            training.append(TrainedSegment(segment, job))
        weights = training[-1].job
        if init and is_trained(cell.method) and recipe.blend != 1:
            needs = {"trained": weights, "init": init, "images": data.train}
            chosen = recipe.pick("blend", "image_size", *(["max_loss"] if recipe.blend == AUTO else []))
            cost = costs.passes_cost(recipe, 5, 500, weights.cost.disk_mb)
            weights = Job(
                "blend_weights", cell.label, chosen, needs, {"index": self.index}, recipe.pick("device"), cost
            )
        network = Network(cell.label, weights, recipe, data, self.folders, cell.seed, training, init)
        if model and base_of(cell.method) != UNTRAINED and not traits_of(cell.method).trains_head:
            return replace(network, keeps_head=True, outputs=model.outputs, classes=model.classes)
        return network

    def _data_for(self, recipe: Settings) -> DataJobs:
        """A swept size or kind of silhouette needs packs of its own."""
        keys = (*METHOD_DATA_KEYS, "image_size")
        own = {key: getattr(recipe, key) for key in keys if getattr(recipe, key) != getattr(self.settings, key)}
        if not own:
            return self
        return self._own_data.setdefault(tuple(own.items()), replace(self, settings=replace(self.settings, **own)))

    def _pretrain(self, cell: Cell, segment: Segment, parent: Job | None, init: Job | None) -> Job:
        own, name, phases = self.recipes[cell.method], self.source.name, segment.phases
        plain_method = with_values(family(cell.method), values_of(cell.method))
        plain = self.recipe_for(plain_method) if continues_plain_run(cell.method, own) else own
        settings = own if [segment.phase] == parts_of(cell.method) else plain
        schedule = {"seed": cell.seed, "budget": segment.budget, "history": [list(run) for run in segment.history]}
        start = {"init": init} if init else {}
        if base_of(cell.method) == INITIAL:
            return start["init"]
        if base_of(cell.method) == UNTRAINED:
            network = Architecture.of(vars(settings))
            sizes = ("image_size", "patch_size") if not init and network.timm_options else ()
            label = f"{name}.{UNTRAINED}.seed{cell.seed}"
            return Job("pretrain", label, settings.pick("backbone", *sizes) | schedule, start)
        if init:
            settings = plain = replace(settings, image_size=settings.training_size or settings.image_size)
            schedule["set_aside"] = "whole groups"  # unlike what earlier versions stored
            if phases[0].traits.from_init:
                schedule |= {"learner": phases[0].traits.from_init, "favours_rare_classes": True}
        keys, options = _keys_read_by(segment)
        if phases[0].traits.own_views and DRAWN in settings.views:  # without them, the key of earlier versions
            keys.append("views")
            schedule["cuts_out"] = RETEXTURED in settings.views
        if parent and (changed := [key for key in (*keys, *options) if getattr(plain, key) != getattr(settings, key)]):
            schedule["plain_values"] = plain.pick(*changed)  # a parent's key is not part of its child's
        if (learner := phases[0].learner) not in LEARNERS:  # so that an edit to it never meets an old result
            schedule |= {"learner": learner, "learner_code": digest_module(learner)}
        names = [name for name, _ in segment.history]
        method = "+".join(names[1:] if len(names) > 1 and segment.history[0][1] == settings.warmup_epochs else names)
        epochs, clustered_epochs = segment.end - segment.start, segment.end if "clusters" in keys else 0
        swept = {key: value for key, value in values_of(cell.method).items() if key in (*keys, *options)}
        inputs = self._training_inputs(self._data_for(own), phases, settings)
        blending = {"chooses_blend": True} if init and own.blend == AUTO else {}
        cost = costs.training_cost(settings, phases[-1], self.source.pretraining_images, epochs, clustered_epochs)
        return Job(
            "pretrain",
            f"{Cell(name, with_values(method, swept), segment.budget, cell.seed).label}.{segment.start}to{segment.end}",
            settings.pick(*keys) | settings.pick_changed(*options) | schedule,
            needs=start | inputs,
            after={"index": self.index, **({"parent": parent} if parent else {})},
            options=settings.pick("device", "gpus", "compile", "checkpoint_seconds", "views") | blending,
            cost=costs.with_packs(cost, inputs.values()),
            off=TRAINING_OPTIONS,
        )

    def _training_inputs(self, data: DataJobs, phases: Sequence[Phase], settings: Settings) -> dict[str, Job]:
        needs = {"images": data.train}
        if any(phase.needs_silhouettes(settings) for phase in phases):
            needs["masks"] = data.masks
        if RETEXTURED in phases[-1].views(settings):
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
