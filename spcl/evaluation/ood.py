"""The model-vs-human benchmark's decision rule and metrics (Geirhos et al. 2021)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spcl.datasets.categories import category_of, known_categories, wnid_of
from spcl.datasets.ood import GROUPS, SETS
from spcl.datasets.stimuli import CUE_CONFLICT, Answers, Stimulus, is_imagenet_training_image
from spcl.evaluation.scores import UNLEAKED, Scores
from spcl.evaluation.shape_bias import Conflict, score_conflicts, score_each_shape

Metrics = dict[str, float]


class Trial(NamedTuple):
    stimulus: Stimulus
    answer: str  # a category
    best_class: str  # among all that the classifier was trained on
    true_class: str  # empty unless the file's name gives one of those
    seen: bool  # its source was a training image

    @property
    def is_right(self) -> bool:
        return self.answer == self.stimulus.category


def decide(logits: Tensor, classes: Sequence[str]) -> list[str]:
    """A softmax over all classes, its mean within each category that they reach, and the highest of those."""
    known, shares = known_categories(classes), logits.double().softmax(dim=1).cpu()
    members = [[label for label, name in enumerate(classes) if category_of(name) == each] for each in known]
    return [known[best] for best in torch.stack([shares[:, labels].mean(dim=1) for labels in members]).argmax(dim=0)]


def make_trials(
    stimuli: Sequence[Stimulus], logits: Tensor, classes: Sequence[str], trained_on: Collection[str]
) -> list[Trial]:
    """`trained_on` has the training images' file names, without suffixes."""
    by_wnid = {wnid_of(name): name for name in classes}
    return [
        Trial(each, answer, classes[best], by_wnid.get(each.source.partition("_")[0], ""), each.source in trained_on)
        for each, answer, best in zip(stimuli, decide(logits, classes), logits.argmax(dim=1).tolist(), strict=True)
    ]


def error_consistency(first: Sequence[bool], second: Sequence[bool]) -> float:
    """Cohen's κ between two observers' records of right and wrong on the same images."""
    observed, p, q = fmean(a == b for a, b in zip(first, second, strict=True)), fmean(first), fmean(second)
    expected = p * q + (1 - p) * (1 - q)
    return 1.0 if observed == 1 else (observed - expected) / (1 - expected)


def shape_biases(trials: Iterable[Conflict], categories: int, advice: str = "") -> Scores:
    """Over all of them and, unless that is withheld, for each shape's category."""
    trials = list(trials)
    scores = score_conflicts(trials, categories, advice)
    if scores.metrics.get("shape_bias") is not None:
        scores.add(score_each_shape(trials, categories))
    return scores


def score_classes(trials: Sequence[Trial], saw_imagenet: bool | None) -> Scores:
    """The shape-augmentation paper's reading: top-1 over the trained classes, on the images that are of those."""
    if not trials:
        return Scores({})
    leaked = _group(
        trials,
        lambda each: each.seen or (saw_imagenet is not False and is_imagenet_training_image(each.stimulus.source)),
    )
    scores = Scores({"class_top1": _class_accuracy(trials)})
    if True in leaked:
        were = "may have been" if saw_imagenet is None else "were"
        scores.metrics["class_top1_seen"] = _class_accuracy(leaked[True])
        reason = f"the sources of {len(leaked[True]):,} of these {len(trials):,} images {were} training images"
        scores.flag(reason, scores.metrics)
        scores.metrics |= {f"{UNLEAKED}class_top1": _class_accuracy(leaked[False])} if False in leaked else {}
    return scores


def score_ood(
    trials: Sequence[Trial], known: Sequence[str], answers: Answers, saw_imagenet: bool | None = False, advice: str = ""
) -> tuple[Scores, dict[str, Any]]:
    """The scores, and the counts that they rest on. Categories are scored on the unseen images of `known` ones."""
    present = Counter(trial.stimulus.set for trial in trials)
    scored = [trial for trial in trials if trial.stimulus.category in known and not trial.seen]
    counted = _group((trial for trial in scored if trial.stimulus.counts), lambda each: each.stimulus.set)
    conditions = _group(
        (trial for trial in scored if trial.stimulus.condition),
        lambda each: (each.stimulus.set, each.stimulus.condition),
    )
    whole = {name for name in counted if present[name] == SETS[name].images}
    accuracies = {name: _accuracy(each) for name, each in counted.items()}
    kappas = {name: k for name, each in counted.items() if (k := _consistency(each, answers.get(name, {}))) is not None}

    metrics = _mean_over_sets("top1", accuracies, SETS, whole)
    for group in GROUPS:
        metrics |= _mean_over_sets(f"top1_{group}", accuracies, [n for n in SETS if SETS[n].group == group], whole)
    metrics |= _mean_over_sets("error_consistency", kappas, SETS, whole)
    metrics |= {f"top1_{name}": value for name, value in accuracies.items()}
    metrics |= {f"top1_{name}_{condition}": _accuracy(each) for (name, condition), each in conditions.items()}
    metrics |= {f"error_consistency_{name}": value for name, value in kappas.items()}
    conflicts = [each for each in counted.get(CUE_CONFLICT, ()) if each.stimulus.texture in known]
    classed = [trial for trial in trials if trial.true_class and trial.stimulus.counts]
    scores, said = Scores(metrics), ((each.answer, each.stimulus.category, each.stimulus.texture) for each in conflicts)
    scores.add(shape_biases(said, len(known), advice))
    scores.add(score_classes(classed, saw_imagenet))
    return scores, {
        "categories": list(known),
        "chance": 100 / len(known),
        "present": dict(present),
        "scored": {name: len(each) for name, each in counted.items()},
        "conditions": [[name, condition, len(each)] for (name, condition), each in sorted(conditions.items())],
        "conflicts": sum(each.stimulus.category != each.stimulus.texture for each in conflicts),
        "seen": sum(trial.seen for trial in trials),
        "class_images": len(classed),
    }


def _accuracy(trials: Iterable[Trial]) -> float:
    return 100 * fmean(trial.is_right for trial in trials)


def _class_accuracy(trials: Iterable[Trial]) -> float:
    return 100 * fmean(trial.best_class == trial.true_class for trial in trials)


def _group(trials: Iterable[Trial], key: Callable[[Trial], Any]) -> dict[Any, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return dict(groups)


def _mean_over_sets(metric: str, values: Metrics, names: Collection[str], whole: Collection[str]) -> Metrics:
    """Each set weighs the same. The plain name is only for a mean over all of `names`, with all their images."""
    found = [name for name in names if name in values]
    is_full = all(name in values and name in whole for name in names)
    return {metric if is_full else f"{metric}_partial": fmean(values[name] for name in found)} if found else {}


def _consistency(trials: Sequence[Trial], people: Mapping[str, Mapping[str, str]]) -> float | None:
    """The mean over a set's conditions, and then over people."""
    by_person = []
    for answers in people.values():
        met = _group(
            (trial for trial in trials if trial.stimulus.trial in answers), lambda each: each.stimulus.condition
        )
        kappas = [
            error_consistency(
                [trial.is_right for trial in each],
                [answers[trial.stimulus.trial] == trial.stimulus.category for trial in each],
            )
            for each in met.values()
        ]
        by_person += [fmean(kappas)] if kappas else []
    return fmean(by_person) if by_person else None
