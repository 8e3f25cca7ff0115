"""The evaluations. Each is one entry here, and a script of the same name: spcl/scripts/evaluate_<name>.py.

Planning, job keys, costs, the report and `spcl evaluate` all follow from the entry.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from spcl.config.settings import Settings

# What an evaluation can ask for besides the network. `plan.evaluation_jobs` turns each into input jobs.
Need = Literal[
    "train features",  # of the labelled training images
    "val features",  # of the held-out images
    "train images",  # as packed for training: the input "train", or "train_images" beside "train features"
    "val images",
    "masks",  # of both splits
    "linear",  # the fitted linear probe
    "styles",  # the styled copies of the held-out images
    "cues",
    "ood",
    "clusters",  # each epoch's cluster assignments
    "shape clusters",  # the same, for a run that clustered silhouettes
]
SAMPLE_KEYS = ("smoothgrad_count", "smoothgrad_images")
SGD_PROBE_KEYS = ("probe_epochs", "probe_lr", "probe_batch_size")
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


@dataclass(frozen=True)
class Evaluation:
    about: str
    needs: tuple[Need, ...]
    settings: tuple[str, ...] = ()  # all that its script may read, besides the settings of the scoring view
    shown: tuple[Shown, ...] = ()  # default: one table, with a column for each metric
    passes: Callable[["Settings"], float] = lambda settings: 1  # of the network over its images, for the cost
    by_default: bool = False  # whether `spcl evaluate` runs it when `evaluations=` is not given
    version: int | None = None  # raise it when the numbers change. Without one, any edit to the script reruns it

    def under(self, settings: "Settings") -> "Evaluation":
        """Override this if what it needs or reads depends on a setting."""
        return self

    @property
    def is_of_training(self) -> bool:
        """Whether it describes a training run, and not a frozen network."""
        return "clusters" in self.needs or "shape clusters" in self.needs


class LinearProbe(Evaluation):
    def under(self, settings: "Settings") -> Evaluation:
        training: Need = "train features" if settings.probe == "logistic" else "train images"
        schedule = SGD_PROBE_KEYS if settings.probe == "sgd" else ()
        return replace(self, needs=(*self.needs, training), settings=("probe", "seed", *schedule))


ACCURACY = Shown("tables/accuracy", "accuracy", "Accuracy on held-out images, in percent")
EVALUATIONS = {
    "linear": LinearProbe(
        "Fit a linear classifier on the frozen network.",
        needs=("val features",),
        shown=(ACCURACY,),
        passes=lambda settings: settings.probe_epochs if settings.probe == "sgd" else 2,
        by_default=True,
        version=2,
    ),
    "knn": Evaluation(
        "Classify each held-out image by its nearest training images.",
        needs=("train features", "val features"),
        settings=("knn_neighbours",),
        shown=(ACCURACY,),
        by_default=True,
        version=2,
    ),
    "style": Evaluation(
        "Score the linear classifier on repainted images.",
        needs=("linear", "styles"),
        shown=(ACCURACY, Shown("tables/styles", "by_style", "Top-1 accuracy in each style")),
        by_default=True,
        version=2,
    ),
    "smoothgrad": Evaluation(
        "Draw sensitivity maps of a few held-out images.",
        needs=("linear", "val images", "styles"),
        settings=(*SAMPLE_KEYS, "smoothgrad_samples", "smoothgrad_noise"),
        shown=(Shown("figures/smoothgrad", "maps", "SmoothGrad maps", longest_only=True),),
        by_default=True,
        version=2,
    ),
    "ami": Evaluation(
        "Compare each epoch's clusters with the classes.",
        needs=("clusters",),
        shown=(Shown("figures/ami", "ami", "Agreement of clusters with classes", longest_only=True),),
        version=1,
    ),
    "cues": Evaluation(
        "Score the linear classifier on cue conflicts, and with one cue kept or removed.",
        needs=("linear", "cues"),
        shown=(
            Shown("tables/cues", "cues", "Shape bias, and top-1 accuracy on each cue, in percent"),
            Shown("figures/cues", "cue_profiles", "Cue profiles", longest_only=True),
        ),
        by_default=True,
        version=2,
    ),
    "ood": Evaluation(
        "Score the classifier on the model-vs-human benchmark.",
        needs=("linear", "ood"),
        shown=(
            Shown("tables/ood", "ood", "The model-vs-human benchmark", beside=("linear", "test")),
            Shown("tables/ood_sets", "ood_sets", "Top-1 accuracy on each set"),
            Shown("tables/ood_conditions", "ood_conditions", "Each set and condition"),
            Shown("figures/shape_bias", "shape_bias", "Shape bias beside people's", True, beside=("linear", "test")),
        ),
        version=2,
    ),
    "prototypes": Evaluation(
        "Describe the last epoch's shape prototypes.",
        needs=("shape clusters",),
        shown=(
            Shown("tables/prototypes", "prototypes", "Shape prototypes"),
            Shown("figures/stability", "stability", "Stability of the clusters", longest_only=True),
        ),
        version=1,
    ),
    "fusion": Evaluation(
        "Fit probes on the features of the photograph, of its silhouette, and of both.",
        needs=("train features", "val features", "masks"),
        shown=(Shown("tables/fusion", "fusion", "Top-1 accuracy with the silhouette at hand"),),
        passes=lambda settings: 4,
        version=2,
    ),
    # What these two read depends on which head answers: see `plan.head_jobs`.
    "test": Evaluation(
        "Score the model on more labelled sets, by its own head wherever that knows their classes.",
        needs=(),
        shown=(Shown("tables/test", "by_test_set", "Top-1 accuracy on each test set, in percent"),),
        version=2,
    ),
    "dial": Evaluation(
        "Trade accuracy for shape: by blending a fine-tuned model with the initial one, and by blurring the images.",
        needs=(),
        shown=(
            Shown("tables/dial", "dial", "Shape against accuracy, in percent", beside=("training",)),
            Shown("figures/dial", "dial_curves", "Shape against accuracy"),
        ),
        version=2,
    ),
}


def shown_by(name: str) -> tuple[Shown, ...]:
    """An evaluation's tables and figures, the main one first."""
    evaluation = EVALUATIONS[name]
    return evaluation.shown or (Shown(f"tables/{name}", "metrics", evaluation.about.rstrip(".")),)
