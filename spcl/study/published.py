"""Whether a recipe is the paper's, so that its results may stand beside the published ones."""

from spcl.study import planner
from spcl.study.presets import Request
from spcl.study.settings import Settings
from spcl.study.sources import Source

PAPER_DATASETS = ("imagenette", "stl10", "imagenet100")
RECIPE_KEYS = {
    *(*planner.NETWORK_KEYS, *planner.VIEW_KEYS, *planner.TRAINING_KEYS, *planner.PROTOTYPE_KEYS),
    *(*planner.SGD_PROBE_KEYS, "probe", "warmup_epochs", "switch_epoch", "silhouettes", "stored_size"),
} - {"precision"}


def departures(source: Source, recipe: Settings) -> list[str]:
    """How a data set and its recipe differ from the paper's. Empty if they do not."""
    if source.kind not in PAPER_DATASETS:
        return ["not one of the paper's data sets"]
    paper = Request({"preset": "paper"}).recipe(source.kind)
    changed = sorted(key for key in RECIPE_KEYS if getattr(recipe, key) != getattr(paper, key))
    return changed if source.official else ["not the whole data set in the paper's split", *changed]
