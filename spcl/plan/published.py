"""Whether a recipe is a paper's, so that its results may be compared with the published ones."""

from spcl.config.groups import LOOP_OPTIONS, PROTOTYPE_KEYS, SGD_PROBE_KEYS, SPCL_OPTIONS, TRAINING_KEYS, VIEW_KEYS
from spcl.config.methods import family, phases_of, traits_of
from spcl.config.presets import Request
from spcl.config.settings import Settings
from spcl.config.sweeps import base_of
from spcl.datasets.base import Source
from spcl.jobs.tree import continues_plain_run
from spcl.plan.cell_jobs import StudyDataset

PAPER_DATASETS = ("imagenette", "stl10", "imagenet100")
COMMON_KEYS = {
    *(*TRAINING_KEYS, *LOOP_OPTIONS, *SGD_PROBE_KEYS, *VIEW_KEYS),
    *("embedding_size", "temperature", "probe", "silhouettes", "stored_size", "init"),
} - {"precision"}
MOCO_KEYS = traits_of("moco").settings or ()
SPCL_KEYS = {*MOCO_KEYS, *PROTOTYPE_KEYS, *SPCL_OPTIONS, "warmup_epochs", "switch_epoch"}
SECOND_PAPER_KEYS = {"finetune_epochs", "shapeaug_views", "imagenet_split", "imagenet_classes", "tuning"}


def departures(source: Source, recipe: Settings) -> list[str]:
    """How a data set and its recipe differ from the S-PCL paper's. Empty if they do not."""
    if source.kind not in PAPER_DATASETS:
        return ["not one of the paper's data sets"]
    changed = _changed(recipe, Request({"preset": "paper"}).recipe(source.kind), SPCL_KEYS)
    return changed if source.official else ["not the whole data set in the paper's split", *changed]


def method_departures(dataset: StudyDataset, method: str) -> list[str]:
    """How one method's recipe differs from the shape-augmentation paper's."""
    source, recipe = dataset.source, dataset.recipe_for(method)
    if source.kind != "imagenet100" or not source.complete:
        return ["not the whole of ImageNet-100"]
    paper = Request({"preset": "shape-augmentation"})
    changed = _changed(recipe, paper.recipe(source.kind, base_of(method)), SECOND_PAPER_KEYS)
    if continues_plain_run(method, recipe):
        plain = _changed(dataset.recipe_for(family(method)), paper.recipe(source.kind, family(method)), set())
        changed += [key for key in plain if key not in changed]
    if any(phase.counterfactuals for phase in phases_of(method)) and not recipe.counterfactuals:
        changed.append("counterfactuals not by CGN")
    return changed


def _changed(recipe: Settings, paper: Settings, keys: set[str]) -> list[str]:
    return sorted(key for key in COMMON_KEYS | keys if getattr(recipe, key) != getattr(paper, key))
