"""A preset with a user's keys laid over it: the study's grids, and a recipe for each data set."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import prod
from pathlib import Path
from typing import Any

import yaml

from spcl.config.backbones import SIZES, Architecture, can_run, is_transformer
from spcl.config.backends import EXACT
from spcl.config.datasets import OWN_IMAGES
from spcl.config.init import ModelDescription
from spcl.config.keys import Keys, own_keys, read_sweeps, to_settings
from spcl.config.methods import INITIAL, VARIANTS, canonical, family, needs_init, phases_of, traits_of
from spcl.config.settings import AUTO, NEW_HEAD, Settings
from spcl.config.sweeps import base_of, without_sweeps
from spcl.errors import UserError
from spcl.files import printable
from spcl.paths import FINETUNING, PRESETS, RECIPES, describe_missing

MOST_CELLS = 10_000
NO_EXACT_MASKS = "silhouettes=exact is for datasets=shapes. Choose tracer, dinov2 or grabcut, or give masks=."
LEAST_STEPS_PER_EPOCH, SMALLEST_BATCH_FOR_STEPS = 4, 32
STORED_OVER_SEEN = 1.5  # in fine-tuning, whose crops keep most of an image
OPTIONAL_SECTIONS: dict[str, Any] = {
    name: {} for name in ("recipes", "method_recipes", "from_nothing", "optimisers", "method_epochs", "steps_wanted")
}
MOST_QUEUE_NUMBERS = 2**29  # in the queue, or in a batch's similarities to it


@dataclass(frozen=True)
class Request:
    """What a user asked for."""

    keys: Keys
    remembered: Keys | None = None  # what the study saves, if some of `keys` hold for this run alone
    init: ModelDescription | None = None  # once `plan.init` has read it

    @property
    def remembered_keys(self) -> Keys:
        return self.keys if self.remembered is None else self.remembered

    @cached_property
    def preset(self) -> str:
        return to_settings({"preset": "quick" if "images" in self.keys else "demo"} | self._typed).preset

    @property
    def _typed(self) -> Keys:
        """With `init`, a backbone only says how to read a checkpoint."""
        keys = without_sweeps(self.keys)
        return {key: value for key, value in keys.items() if key != "backbone" or "init" not in keys}

    @cached_property
    def sweeps(self) -> dict[str, list[str]]:
        return read_sweeps(self.keys)

    def for_method(self, method: str) -> "Request":
        """With the settings in the method's name, as if they were typed."""
        own = own_keys(method)
        if "backbone" in own and "init" in self.keys:
            raise UserError("With init=, the network is that model's. Give each model a study of its own.")
        return replace(self, keys=self.keys | own) if own else self

    @property
    def _file(self) -> dict[str, Any]:
        return OPTIONAL_SECTIONS | _read(PRESETS / f"{self.preset}.yaml")

    @property
    def _finetuning(self) -> dict[str, Any]:
        return _read(FINETUNING)

    @cached_property
    def settings(self) -> Settings:
        return self._over({})

    @property
    def study(self) -> str:
        return self.settings.study or self.preset

    def grids(self) -> list[tuple[list[str], Settings]]:
        """The kinds of data set in each grid, and its methods, epochs, seeds and evaluations."""
        grids = []
        for grid in map(self._over, self._file.get("grids", [{}])):
            grid = replace(grid, methods=self._methods(grid))
            built_in = list(grid.datasets) if "datasets" in self.keys or not grid.images else []
            grids.append(([*built_in, *([OWN_IMAGES] if grid.images else [])], grid))
        most = max(prod(map(len, (kinds, grid.methods, grid.epochs, grid.seeds))) for kinds, grid in grids)
        most *= prod(map(len, self.sweeps.values()))
        if most > MOST_CELLS:
            raise UserError(f"This study has {most:,} cells, and the limit is {MOST_CELLS:,}. Split it into several.")
        return grids

    def _methods(self, grid: Settings) -> tuple[str, ...]:
        if grid.plain and grid.head != NEW_HEAD:
            raise UserError("plain=true needs head=new. It adds a baseline for a classifier of your own classes.")
        if not grid.init:
            return grid.methods
        usual = [self._finetuning["plain"]] * grid.plain + [self._finetuning["methods"][grid.head]]
        methods = grid.methods if "methods" in self.keys or "grids" in self._file else usual
        return tuple(dict.fromkeys([INITIAL, *methods]))

    def budgets(self, grid: Settings, method: str, images: int) -> tuple[int, ...]:
        own = self._file["method_epochs"].get(canonical(method))
        if grid.init:
            budgets = self._finetuning["budgets"]
            budget = _merge(budgets.get(name) for name in ("all", family(method), canonical(method)))
            own = min(max(1, round(budget["images_seen"] / max(1, images))), budget["most_epochs"])
        return (own,) if own and "epochs" not in self.keys else grid.epochs

    def recipe(self, kind: str, method: str = "") -> Settings:
        """The settings for a method on one kind of data set. stored_size follows a changed image_size."""
        if method != base_of(method):
            return self.for_method(method).recipe(kind, base_of(method))
        recipe = _merge(self._layers(kind, canonical(method)))
        settings = self._over(recipe)
        if self.init:
            answers_itself = settings.head == NEW_HEAD and method and traits_of(method).trains_head
            settings = replace(
                settings, backbone=self.init.backbone, probe="head" if answers_itself else settings.probe
            )
            stored_over_seen = STORED_OVER_SEEN
        else:
            if method and any(not phase.traits.has_prototypes for phase in phases_of(method)):
                settings = replace(settings, prototype_layers=())
            own = to_settings(self._file["settings"] | recipe)
            stored_over_seen = own.stored_size / own.image_size
        if "stored_size" in self.keys:
            return settings
        return replace(settings, stored_size=round(settings.image_size * stored_over_seen))

    def _layers(self, kind: str, method: str) -> list[Keys | None]:
        """What lies over the preset's settings and under the user's keys, lowest first."""
        preset, shared, finetuning = self._file, _read(RECIPES), self._finetuning
        variant = VARIANTS[method].settings if method in VARIANTS else {}
        learner = family(VARIANTS[method].method if method in VARIANTS else method)
        layers = [
            preset["recipes"].get(kind),
            shared["learners"].get(learner),
            preset["method_recipes"].get(family(method)),
            preset["method_recipes"].get(method),
        ]
        if self.init:
            of_method = map(finetuning["method_recipes"].get, (family(method), method))
            return [*layers, variant, finetuning["settings"], *of_method, self.init.view]
        layers.append(preset["from_nothing"].get(learner))
        if is_transformer(self._over(_merge([*layers, variant])).backbone):
            layers.append(shared["transformers"])
        optimiser = self._over(_merge([*layers, variant])).optimiser
        return [*layers, shared["optimisers"].get(optimiser), preset["optimisers"].get(optimiser), variant]

    def scaled_recipe(self, kind: str, images: int, method: str = "") -> Settings:
        return replace(self.recipe(kind, method), **self.scaled_values(kind, images, method))

    def scaled_values(self, kind: str, images: int, method: str = "") -> Keys:
        """Scale down the preset's values that are too large for this many images. A user's own values are kept."""
        if method != base_of(method):
            return self.for_method(method).scaled_values(kind, images, base_of(method))
        settings = self.recipe(kind, method)
        share, groups = min(1, images / self._file["sized_for"]), settings.batch_norm_groups
        clusters = {
            max(2, round(count * share), min(2 * rank, images // 2)) for rank, count in enumerate(settings.clusters, 1)
        }
        batch_size = min(settings.batch_size, max(2, images // LEAST_STEPS_PER_EPOCH))
        if not self.init and (steps := self._file["steps_wanted"].get(family(method))):
            batch_size = min(batch_size, max(SMALLEST_BATCH_FOR_STEPS, images // steps))
        if "batch_size" in self.keys:
            batch_size = settings.batch_size
        elif "batch_norm_groups" not in self.keys:
            groups = min(groups, max(1, batch_size // 4))
        fitted = {
            "clusters": tuple(sorted(clusters)),
            "batch_size": max(2, batch_size // groups) * groups,
            "batch_norm_groups": groups,
            "queue_size": min(settings.queue_size, max(2, images // 2)),
        }
        return {key: value for key, value in fitted.items() if key not in self.keys and value != getattr(settings, key)}

    def _over(self, layer: Keys) -> Settings:
        settings = to_settings(self._file["settings"] | layer | {"preset": self.preset} | self._typed)
        if settings.device != AUTO or "gpus" not in self.keys or settings.gpus == AUTO:
            return settings
        return replace(settings, device="cuda" if settings.gpus else "cpu")  # a number that is typed is meant


def _merge(layers: Iterable[Keys | None]) -> Keys:
    return {key: value for layer in layers if layer for key, value in layer.items()}


@cache
def _read(file: Path) -> dict[str, Any]:
    return yaml.safe_load(file.read_bytes())


def check_paths(settings: Settings) -> None:
    faults = []
    for key, path in [*vars(settings).items(), *(("test", folder) for folder in settings.test)]:
        if isinstance(path, Path) and key != "store" and not path.exists():
            faults.append(describe_missing(path, f"{key}={path}"))
    if printable(str(settings.store)) != str(settings.store):
        faults.append(
            f"Weights cannot be read from {settings.store}, whose path is not UTF-8. Give another store=FOLDER."
        )
    if settings.masks and not settings.images:
        faults.append("masks= holds the silhouettes of your own images. Give images= too.")
    if faults:
        raise UserError("\n".join(faults))


def check_recipe(settings: Settings, method: str, has_masks: bool = True, labelled: bool = True) -> None:
    """Check the settings against each other, and against the method and the data."""
    faults, phases, traits = [], phases_of(method), traits_of(method)
    batch_size, groups, gpus = settings.batch_size, settings.batch_norm_groups, settings.processes
    if batch_size % groups or batch_size < 2 * groups:
        faults.append(
            f"batch_size={batch_size} must be a multiple of batch_norm_groups={groups}, and twice it or more."
        )
    if (numbers := settings.queue_size * max(settings.embedding_size, batch_size)) > MOST_QUEUE_NUMBERS:
        faults.append(
            f"queue_size={settings.queue_size} would take {4 * numbers / 1e9:.0f} GB several times over, with this "
            "embedding_size and batch_size. Lower it: MoCo's largest is 65536."
        )
    if settings.device == "mps" and gpus > 1:
        faults.append("device=mps has one GPU. Leave out gpus.")
    if settings.init and batch_size % gpus:
        faults.append(f"gpus={gpus} must divide batch_size={batch_size}.")
    has_batch_norm = not settings.init or traits.has_batch_norm
    if has_batch_norm and groups % gpus:
        faults.append(
            f"gpus={gpus} must divide batch_norm_groups={groups}, so that each GPU takes whole groups of {method}'s "
            f"batch. Set batch_norm_groups={gpus}, which changes the recipe, or lower gpus."
        )
    if settings.silhouettes == EXACT and not has_masks:
        faults.append(NO_EXACT_MASKS)
    if not labelled and any(phase.needs_labels for phase in phases):
        wanting, way_out = ("head=new", "") if settings.head == NEW_HEAD else (method, " of methods")
        faults.append(
            f"{wanting} needs labels, and these images have no class folders, or only one. Sort them into two or "
            f"more, or leave it out{way_out}."
        )
    if settings.probe == "head" and not traits.trains_head:
        faults.append(f"probe=head is for supervised methods, and {method} has no head. Choose sgd or logistic.")
    if not settings.init and needs_init(method):
        faults.append(f"{method} starts from a trained model. Give init=MODEL, as in init=timm:resnet18.tv_in1k.")
    if settings.init and (
        options := settings.pick_changed("prototype_layers", "finetune_epochs", "patch_size", "lr_warmup_share")
    ):
        faults.append(f"{method} has {', '.join(options)} set, which is for training from nothing. Leave out init.")
    if settings.blend == AUTO and traits.trains_head:
        faults.append(f"blend=auto compares the answers of one head, and {method} trains a new one. Give a number.")
    if not settings.init and not can_run(Architecture.of(vars(settings))):
        patches = f" with patch_size={settings.patch_size}" if settings.patch_size else ""
        faults.append(f"{settings.backbone} cannot take image_size={settings.image_size}{patches}. Change one of them.")
    if settings.mask_weight and not settings.init and is_transformer(settings.backbone):
        faults.append(f"mask_weight needs the maps of a convolutional network, and {settings.backbone} has none.")
    moves_objects = settings.init and traits.from_init and any(each.drawn and each.shape_prototypes for each in phases)
    if settings.mask_weight and moves_objects:
        faults.append(f"{method} moves each object away from the mask that mask_weight predicts. Set mask_weight=0.")
    additions = settings.shape_embedding == "edges" or settings.mask_weight or settings.colour_weight
    if settings.prototype_layers and additions and any(phase.shape_prototypes for phase in phases):
        faults.append(
            f"{method} cannot have prototype_layers with shape_embedding=edges, mask_weight or colour_weight."
        )
    if settings.prototype_layers and settings.backbone not in SIZES:
        faults.append("prototype_layers needs backbone=small, or one of torchvision's ResNets.")
    if len(phases) == 2 and phases[0].prototypes and settings.switch_epoch <= settings.warmup_epochs:
        faults.append(
            f"switch_epoch={settings.switch_epoch} must be above warmup_epochs={settings.warmup_epochs}, "
            f"or {method} never trains its first method."
        )
    if faults:
        raise UserError("\n".join(faults))
