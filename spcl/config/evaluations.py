"""The tables and figures of each evaluation."""

from typing import NamedTuple

from spcl.config.stages import EVALUATIONS as EVALUATIONS

CONFLICT = "conflict"
# The versions of an image that `cues` scores, with the report's name for each.
CUES = {
    "original": "Original",
    "grey": "Greyscale",
    "smoothed": "Texture smoothed",
    "edges": "Edges alone",
    "silhouette": "Silhouette alone",
    "shuffled": "Patches shuffled",
    "swapped": "Background swapped",
    "removed": "Object removed",
    CONFLICT: "Cue conflict",
}
FUSION_METRICS = {"both": "top1", "photograph": "top1_photograph", "silhouette": "top1_silhouette"}  # by probe


class Shown(NamedTuple):
    """A table or a figure. Evaluations that name the same one share it."""

    name: str  # its path in the study's folder, without the suffix
    form: str  # the function that makes it: see `report.write`
    title: str
    longest_only: bool = False  # whether it shows only each method's longest budget
    beside: tuple[str, ...] = ()  # other evaluations that it reads, where a cell has them


ACCURACY = Shown("tables/accuracy", "accuracy", "Accuracy on held-out images, in percent")
SHOWN = {
    "linear": (ACCURACY,),
    "knn": (ACCURACY,),
    "style": (ACCURACY, Shown("tables/styles", "by_style", "Top-1 accuracy in each style")),
    "smoothgrad": (Shown("figures/smoothgrad", "maps", "SmoothGrad maps", longest_only=True),),
    "ami": (Shown("figures/ami", "ami", "Agreement of clusters with classes", longest_only=True),),
    "cues": (
        Shown("tables/cues", "cues", "Shape bias, and top-1 accuracy on each cue, in percent"),
        Shown("figures/cues", "cue_profiles", "Cue profiles", longest_only=True),
    ),
    "ood": (
        Shown("tables/ood", "ood", "The model-vs-human benchmark", beside=("linear", "test")),
        Shown("tables/ood_sets", "ood_sets", "Top-1 accuracy on each set"),
        Shown("tables/ood_conditions", "ood_conditions", "Each set and condition"),
        Shown("figures/shape_bias", "shape_bias", "Shape bias beside people's", True, beside=("linear", "test")),
    ),
    "prototypes": (
        Shown("tables/prototypes", "prototypes", "Shape prototypes"),
        Shown("figures/stability", "stability", "Stability of the clusters", longest_only=True),
    ),
    "fusion": (Shown("tables/fusion", "fusion", "Top-1 accuracy with the silhouette at hand"),),
    "test": (Shown("tables/test", "by_test_set", "Top-1 accuracy on each test set, in percent"),),
    "dial": (
        Shown("tables/dial", "dial", "Shape against accuracy, in percent", beside=("training",)),
        Shown("figures/dial", "dial_curves", "Shape against accuracy"),
    ),
}


def shown_by(name: str) -> tuple[Shown, ...]:
    """An evaluation's tables and figures, the main one first."""
    return SHOWN.get(name) or (Shown(f"tables/{name}", "metrics", f"The scores of {name}"),)
