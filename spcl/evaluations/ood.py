"""Score the model's own head, or else the linear classifier, on the model-vs-human benchmark."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.categories import why_not_ood
from spcl.datasets.ood import GROUPS, SETS, SIDE, find_answers, fingerprint_answers, fingerprint_sets
from spcl.datasets.stimuli import Stimulus, is_imagenet_training_image
from spcl.evaluations.base import Inputs
from spcl.evaluations.measures import (
    BIAS,
    BY_SHAPE,
    BY_TEXTURE,
    UNLEAKED,
    Measured,
    Prediction,
    average,
    conflicts,
    for_each,
    is_true,
    share,
)
from spcl.evaluations.shown import ACCURACY, SHAPE, Details, Headline, Shown
from spcl.evaluations.stimuli import Stimuli
from spcl.jobs.network import Network
from spcl.outputs.results import Result
from spcl.store.downloads import plan_download
from spcl.store.jobs import Cost, Job

IMAGES = sum(each.images for each in SETS.values())

BENCHMARK = "ood"  # its name, and the role of its pack among a job's inputs
REPORT = "spcl.report.benchmark"
BENCHMARK_BIAS = Headline(
    "Benchmark: shape bias",
    "shape bias on the benchmark",
    BIAS,
    is_outside=True,
    references=f"{REPORT}:draw_published_biases",
)
HEADLINES = (
    Headline(
        "Benchmark: by shape",
        "share of the benchmark's conflicts answered by shape",
        BY_SHAPE,
        SHAPE,
        bias=BENCHMARK_BIAS,
    ),
    Headline("Benchmark: top-1", "top-1 on the benchmark", "top1", ACCURACY, rank=4),
    Headline(
        "Benchmark: top-1, partial", "top-1 on the benchmark's sets that it has", "top1_partial", ACCURACY, rank=5
    ),
    Headline("Benchmark: sketches", "top-1 on the benchmark's sketches", "top1_sketch", ACCURACY, rank=6),
    Headline("Benchmark: edges", "top-1 on the benchmark's edges", "top1_edge", ACCURACY, rank=7),
    Headline("Benchmark: silhouettes", "top-1 on the benchmark's silhouettes", "top1_silhouette", ACCURACY, rank=8),
)
PEOPLE = {BY_SHAPE: "77.0", BY_TEXTURE: "3.3", BIAS: "95.9", "top1_edge": "87.1", "top1_silhouette": "75.3"}
CLEAN = ("linear", "test")  # the evaluations that give the accuracy beside a shape bias


class Ood(Stimuli):
    is_optional = False
    order = 4
    headlines = tuple(replace(each, is_outside=True) for each in HEADLINES)
    shown = (
        Shown("tables/ood", "The model-vs-human benchmark", form=f"{REPORT}:main_table", beside=CLEAN),
        Shown(
            "tables/ood_sets",
            "Top-1 accuracy on each set",
            lambda details: {name: f"top1_{name}" for name in SETS if name in details.get("present", ())},
        ),
        Shown("tables/ood_conditions", "Each set and condition", form=f"{REPORT}:by_condition"),
        Shown(
            "figures/shape_bias",
            "Shape bias beside people's",
            form=f"{REPORT}:shape_bias",
            longest_only=True,
            beside=CLEAN,
        ),
    )
    derived = (f"{REPORT}:clean_accuracy",)
    people = PEOPLE
    fractions = ("error_consistency",)

    def fingerprint(self, settings: Settings, remember: bool) -> dict[str, Any]:
        found = {"ood": fingerprint_sets(settings.ood, settings.store / "digests", remember)} if settings.ood else {}
        if answers := find_answers(settings.ood, settings.ood_answers):
            found["ood_answers"] = fingerprint_answers(answers)
        return found

    def is_asked_for(self, network: Network) -> bool:
        """In a study from nothing, `ood=` only says where the benchmark is."""
        return bool(network.settings.ood and network.init)

    def needs_probe(self, network: Network) -> bool:
        return why_not_ood(network.classes) is not None

    def why_not(self, network: Network) -> str | None:
        if not self.needs_probe(network):
            return None
        if classes := network.probe_classes or network.classes:
            return why_not_ood(classes)
        return "it has no classifier for the benchmark's classes. Give images=FOLDER with classes, to fit one on"

    def packs(self, network: Network) -> Inputs:
        """The benchmark's images and people's answers, from a folder or downloaded."""
        settings, folders = network.settings, network.folders
        answers = find_answers(settings.ood, settings.ood_answers) if "ood_answers" in folders else None
        pack = Job(
            "pack_ood",
            "benchmark",
            {key: folders.get(key) for key in ("ood", "ood_answers")},
            {} if settings.ood else {"source": plan_download("ood")},
            options={"folder": settings.ood and str(settings.ood), "answers": answers and str(answers)},
            cost=Cost(threads=4, minutes=30, disk_mb=IMAGES * 3 * SIDE**2 / 1e6),
        )
        return {BENCHMARK: pack}

    def passes(self, network: Network) -> float:
        return IMAGES

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        """The categories' metrics use only the unseen images of the categories that the classifier knows."""
        known, counted = details["categories"], [row for row in rows if is_true(row["scored"])]
        found = for_each("set", counted, _top1)
        whole = whole_sets(rows)
        for name in GROUPS:
            found |= mean_over_sets(
                found, "top1", [each for each in SETS if SETS[each].group == name], whole, f"_{name}"
            )
        found |= mean_over_sets(found, "top1", SETS, whole)
        unseen = (row for row in rows if row["condition"] and row["category"] in known and not is_true(row["seen"]))
        found |= for_each("part", ({**row, "part": f"{row['set']}_{row['condition']}"} for row in unseen), _top1)
        in_conflict = [row for row in counted if row["texture"] in known]
        found |= _conflicts(in_conflict) | for_each("category", in_conflict, _conflicts)
        return found | _class_top1(rows, details.get("saw_imagenet", False))

    def counts(self, details: Details) -> dict[str, int]:
        counts = {"images": sum(details["scored"].values()), "conflicts": details["conflicts"]}
        counts |= {f"images_{name}": count for name, count in details["scored"].items()}
        counts |= {f"images_{name}_{condition}": count for name, condition, count in details["conditions"]}
        return counts | {"categories": len(details["categories"])}

    def choices(self, details: Details, metric: str) -> str:
        return f"{len(details['categories'])} categories"

    def basis(self, details: Details, metric: str) -> Any:
        return *details["categories"], *details["scored"].items()

    def footnotes(self, result: Result) -> Iterator[str]:
        details = result["details"]
        present = details["present"]
        if missing := [name for name in SETS if name not in present]:
            yield f"The folder lacks {len(missing)} of the 17 sets: {', '.join(missing)}."
        if short := [
            f"{n:,} of {name}'s {SETS[name].images:,}" for name, n in present.items() if n < SETS[name].images
        ]:
            yield f"It has only {' and '.join(short)} images."
        if len(details["categories"]) < 16:
            yield (
                f"Only {', '.join(details['categories'])} are known, so only their images are scored, at a chance "
                f"level of {details['chance']:.1f}%, and shape bias rests on {details['conflicts']} conflicts among "
                "them. People chose among all 16."
            )
        if unscored := [name for name in present if name not in details["scored"]]:
            count = len(details["scored"])
            yield f"No image of {', '.join(unscored)} can be scored, so the means are of {count} sets in all."
        if details["seen"]:
            yield f"The benchmark's rule leaves out {details['seen']:,} images whose sources were training images."
        if details["class_images"]:
            yield f"Top-1 by class is on the {details['class_images']:,} OOD-noise images whose names give one."
        if details["image_size"] != SIDE:
            yield f"The benchmark's {SIDE} px images are resized to {details['image_size']} px."


def whole_sets(rows: Sequence[Prediction]) -> set[str]:
    return {name for name, count in Counter(row["set"] for row in rows).items() if count == SETS[name].images}


def mean_over_sets(found: Measured, metric: str, sets: Collection[str], whole: set[str], suffix: str = "") -> Measured:
    """The unweighted mean of `<metric>_<set>`. Its name ends in _partial unless all `sets` have all their images."""
    terms = [found[f"{metric}_{name}"] for name in sets if f"{metric}_{name}" in found]
    is_full = len(terms) == len(sets) and whole.issuperset(sets)
    return {metric + suffix + ("" if is_full else "_partial"): average(terms)} if terms else {}


def _top1(rows: Sequence[Prediction]) -> Measured:
    return share("top1", rows, lambda row: row["answer"] == row["category"])


def _conflicts(rows: Sequence[Prediction]) -> Measured:
    return conflicts(rows, "answer", "category")


def _class_top1(rows: Sequence[Prediction], saw_imagenet: bool | None) -> Measured:
    """The shape-augmentation paper's metric: top-1 over the trained classes, on the images of those classes."""

    def has_leaked(row: Prediction) -> bool:
        return is_true(row["seen"]) or (saw_imagenet is not False and is_imagenet_training_image(row["source"]))

    def is_right(row: Prediction) -> bool:
        return row["best_class"] == row["true_class"]

    classed = [row for row in rows if row["true_class"] and Stimulus(*(row[name] for name in Stimulus._fields)).counts]
    found = share("class_top1", classed, is_right)
    if leaked := list(filter(has_leaked, classed)):
        found |= share("class_top1_seen", leaked, is_right)
        found |= share(f"{UNLEAKED}class_top1", [row for row in classed if not has_leaked(row)], is_right)
    return found
