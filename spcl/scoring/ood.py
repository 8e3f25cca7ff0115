"""The model-vs-human benchmark's decision rule and metrics (Geirhos et al. 2021)."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spcl.datasets.categories import category_of, known_categories, wnid_of
from spcl.datasets.ood import SETS
from spcl.datasets.stimuli import Answers, Stimulus
from spcl.evaluations.measures import BY_SHAPE, CHANCE, Measurement, group
from spcl.evaluations.ood import Ood, mean_over_sets, whole_sets
from spcl.scoring.scores import Scores
from spcl.scoring.shape_bias import withhold_guesses


class Trial(NamedTuple):
    stimulus: Stimulus
    answer: str  # a category
    best_class: str  # among all that the classifier was trained on
    true_class: str  # empty unless the file's name gives a trained class
    seen: bool  # the stimulus was made from a training image

    @property
    def is_right(self) -> bool:
        return self.answer == self.stimulus.category

    def as_row(self, known: Collection[str]) -> dict[str, Any]:
        """`scored` says whether it counts towards its set's accuracy."""
        row = self.stimulus._asdict() | self._asdict()
        del row["stimulus"]
        return row | {"scored": self.stimulus.counts and self.stimulus.category in known and not self.seen}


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


def score_ood(
    trials: Sequence[Trial], known: Sequence[str], answers: Answers, saw_imagenet: bool | None = False, advice: str = ""
) -> tuple[Scores, dict[str, Any]]:
    """The scores, and the details that say which images they rest on."""
    rows = [trial.as_row(known) for trial in trials]
    details = {"categories": list(known), "chance": 100 / len(known), "saw_imagenet": saw_imagenet}
    measured = Ood().measure(rows, details)
    counted = group((trial.stimulus.set, trial) for trial, row in zip(trials, rows, strict=True) if row["scored"])
    for name, own in counted.items():
        if (kappa := _consistency(own, answers.get(name, {}))) is not None:
            measured[f"error_consistency_{name}"] = Measurement(kappa)
    scores = Scores.of(measured | mean_over_sets(measured, "error_consistency", SETS, whole_sets(rows)))
    conflicts = [
        (row["answer"], row["category"], row["texture"]) for row in rows if row["scored"] and row["texture"] in known
    ]
    if BY_SHAPE in measured:
        scores.metrics[CHANCE] = details["chance"]
        withhold_guesses(scores, conflicts, len(known), advice)
    classed = sum(bool(trial.true_class) and trial.stimulus.counts for trial in trials)
    if leaked := measured.get("class_top1_seen"):
        were = "may have been" if saw_imagenet is None else "were"
        reason = f"the sources of {leaked.count:,} of these {classed:,} images {were} training images"
        scores.flag(reason, ["class_top1", "class_top1_seen"])
    unseen = (row for row in rows if row["condition"] and row["category"] in known and not row["seen"])
    conditions = Counter((row["set"], row["condition"]) for row in unseen)
    return scores, details | {
        "present": dict(Counter(row["set"] for row in rows)),
        "scored": {name: len(own) for name, own in counted.items()},
        "conditions": [[*part, count] for part, count in sorted(conditions.items())],
        "conflicts": sum(shape != texture for _, shape, texture in conflicts),
        "seen": sum(trial.seen for trial in trials),
        "class_images": classed,
    }


def _consistency(trials: Sequence[Trial], people: Mapping[str, Mapping[str, str]]) -> float | None:
    """Error consistency with people on one set: the mean over conditions, and then over people."""
    by_person = []
    for answers in people.values():
        shared = (trial for trial in trials if trial.stimulus.trial in answers)
        kappas = []
        for own in group((trial.stimulus.condition, trial) for trial in shared).values():
            person = [answers[trial.stimulus.trial] == trial.stimulus.category for trial in own]
            kappas.append(error_consistency([trial.is_right for trial in own], person))
        if kappas:
            by_person.append(fmean(kappas))
    return fmean(by_person) if by_person else None
