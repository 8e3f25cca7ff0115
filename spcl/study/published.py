"""Whether a recipe is a paper's, so that its results may be compared with the published ones."""

from spcl.study.evaluations import SGD_PROBE_KEYS
from spcl.study.methods import MOCO, phases_of
from spcl.study.plan import Dataset
from spcl.study.planner import CONTRASTIVE_KEYS, LEARNER_KEYS, PROTOTYPE_KEYS, SPCL_EXTRAS, TRAINING_KEYS
from spcl.study.presets import Request
from spcl.study.settings import Settings
from spcl.study.sources import Source
from spcl.study.tree import plain_recipe

PAPER_DATASETS = ("imagenette", "stl10", "imagenet100")
COMMON_KEYS = {
    *(*TRAINING_KEYS, *CONTRASTIVE_KEYS, *SGD_PROBE_KEYS),
    *("optimiser", "probe", "centre_crop", "interpolation", "crop_mode", "silhouettes", "stored_size"),
} - {"precision"}
SPCL_KEYS = {*LEARNER_KEYS[MOCO], *PROTOTYPE_KEYS, *SPCL_EXTRAS, "warmup_epochs", "switch_epoch"}
SECOND_PAPER_KEYS = {"finetune_epochs", "shapeaug_views", "imagenet_split", "imagenet_classes", "tuning"}


def departures(source: Source, recipe: Settings) -> list[str]:
    """How a data set and its recipe differ from the S-PCL paper's. Empty if they do not."""
    if source.kind not in PAPER_DATASETS:
        return ["not one of the paper's data sets"]
    changed = _changed(recipe, Request({"preset": "paper"}).recipe(source.kind), SPCL_KEYS)
    return changed if source.official else ["not the whole data set in the paper's split", *changed]


def method_departures(dataset: Dataset, method: str) -> list[str]:
    """The same for one method, against the shape-augmentation paper."""
    source, recipe = dataset.source, dataset.recipe_for(method)
    if source.kind != "imagenet100" or not source.complete:
        return ["not the whole of ImageNet-100"]
    paper = Request({"preset": "shape-augmentation"}).recipe(source.kind, method)
    changed = _changed(recipe, paper, SECOND_PAPER_KEYS)
    changed += [key for key in _changed(plain_recipe(recipe), plain_recipe(paper), set()) if key not in changed]
    composed = any(phase.counterfactuals for phase in phases_of(method)) and not recipe.counterfactuals
    return changed + ["counterfactuals not by CGN"] * composed


def _changed(recipe: Settings, paper: Settings, keys: set[str]) -> list[str]:
    return sorted(key for key in COMMON_KEYS | keys if getattr(recipe, key) != getattr(paper, key))
