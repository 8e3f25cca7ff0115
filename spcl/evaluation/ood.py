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
from spcl.evaluation.scores import Scores
from spcl.evaluation.shape_bias import Conflict, score_conflicts, score_each_shape

Metrics = dict[str, float]


class Trial(NamedTuple):
    stimulus: Stimulus
    answer: str  # a category
    best_class: str  # among all that the classifier was trained on
    true_class: str  # empty unless the file's name gives a trained class
    seen: bool  # the stimulus was made from a training image

    @property
    def is_right(self) -> bool:
        return self.answer == self.stimulus.category


def category_shares(logits: Tensor, classes: Sequence[str]) -> Tensor:
    """(N, known categories): the mean softmax probability of each one's classes."""
    shares, known = logits.cpu().double().softmax(dim=1), known_categories(classes)
    members = [[label for label, name in enumerate(classes) if category_of(name) == each] for each in known]
    return torch.stack([shares[:, labels].mean(dim=1) for labels in members], dim=1)


def decide(logits: Tensor, classes: Sequence[str]) -> list[str]:
    """Each image's category: the one with the highest share."""
    known = known_categories(classes)
    return [known[best] for best in category_shares(logits, classes).argmax(dim=1)]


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
    """The overall shape bias and, unless that is withheld, the bias for each shape category."""
    trials = list(trials)
    scores = score_conflicts(trials, categories, advice)
    if scores.metrics.get("shape_bias") is not None:
        scores.add(score_each_shape(trials, categories))
    return scores


def score_classes(trials: Sequence[Trial], saw_imagenet: bool | None) -> Scores:
    """The shape-augmentation paper's metric: top-1 over the trained classes, on the images of those classes."""
    if not trials:
        return Scores({})

    def has_leaked(trial: Trial) -> bool:
        return trial.seen or (saw_imagenet is not False and is_imagenet_training_image(trial.stimulus.source))

    scores = _class_top1(trials)
    if leaked := list(filter(has_leaked, trials)):
        scores.metrics["class_top1_seen"] = _class_top1(leaked).metrics["class_top1"]
        were = "may have been" if saw_imagenet is None else "were"
        reason = f"the sources of {len(leaked):,} of these {len(trials):,} images {were} training images"
        scores.flag_leak(reason, [trial for trial in trials if not has_leaked(trial)], _class_top1)
    return scores


def score_ood(
    trials: Sequence[Trial], known: Sequence[str], answers: Answers, saw_imagenet: bool | None = False, advice: str = ""
) -> tuple[Scores, dict[str, Any]]:
    """The scores and their image counts. Category metrics use only the unseen images of `known` categories."""
    present = Counter(trial.stimulus.set for trial in trials)
    scored = [trial for trial in trials if trial.stimulus.category in known and not trial.seen]
    counted = _group((trial for trial in scored if trial.stimulus.counts), lambda each: each.stimulus.set)
    with_condition = (trial for trial in scored if trial.stimulus.condition)
    conditions = _group(with_condition, lambda each: (each.stimulus.set, each.stimulus.condition))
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
    said = [(each.answer, each.stimulus.category, each.stimulus.texture) for each in conflicts]
    scores = Scores(metrics)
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


def _class_top1(trials: Sequence[Trial]) -> Scores:
    return Scores({"class_top1": 100 * fmean(trial.best_class == trial.true_class for trial in trials)})


def _group(trials: Iterable[Trial], key: Callable[[Trial], Any]) -> dict[Any, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return dict(groups)


def _mean_over_sets(metric: str, values: Metrics, names: Collection[str], whole: Collection[str]) -> Metrics:
    """The unweighted mean over sets. Its name ends in _partial unless all of `names` have all their images."""
    found = [name for name in names if name in values]
    is_full = all(name in values and name in whole for name in names)
    return {metric if is_full else f"{metric}_partial": fmean(values[name] for name in found)} if found else {}


def _consistency(trials: Sequence[Trial], people: Mapping[str, Mapping[str, str]]) -> float | None:
    """Error consistency with people on one set: the mean over conditions, and then over people."""
    by_person = []
    for answers in people.values():
        shared = (trial for trial in trials if trial.stimulus.trial in answers)
        kappas = []
        for group in _group(shared, lambda each: each.stimulus.condition).values():
            person = [answers[trial.stimulus.trial] == trial.stimulus.category for trial in group]
            kappas.append(error_consistency([trial.is_right for trial in group], person))
        if kappas:
            by_person.append(fmean(kappas))
    return fmean(by_person) if by_person else None
