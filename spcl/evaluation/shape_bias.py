"""Shape bias on cue-conflict images, withheld where guessing could explain it."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean

from scipy.special import betaincinv

from spcl.evaluation.scores import CHANCE, Scores

Conflict = tuple[str, str, str]  # the answer, the shape's class and the texture's
CONFIDENCE = 0.95


def shape_bias(trials: Iterable[Conflict]) -> float | None:
    """Of the answers that match a conflict image's shape or its texture, the percentage that match its shape."""
    matches = [answer == shape for answer, shape, texture in trials if shape != texture and answer in (shape, texture)]
    return 100 * sum(matches) / len(matches) if matches else None


def score_conflicts(
    trials: Iterable[Conflict], classes: int, advice: str = "", answers: Counter[str] | None = None
) -> Scores:
    """Drops images whose shape and texture agree. `advice` is appended to the reason for withholding a bias.

    `answers` counts all of the classifier's answers, for when `trials` is a subset.
    """
    conflicts = [trial for trial in trials if trial[1] != trial[2]]
    if not conflicts:
        return Scores({})
    metrics = {
        "conflict_by_shape": 100 * fmean(answer == shape for answer, shape, _ in conflicts),
        "conflict_by_texture": 100 * fmean(answer == texture for answer, _, texture in conflicts),
        CHANCE: 100 / classes,
    }
    if reason := _why_guessing(conflicts, classes, answers or Counter(answer for answer, _, _ in conflicts)):
        return Scores(metrics | {"shape_bias": None}, {reason + advice: ["shape_bias"]})
    return Scores(metrics | {"shape_bias": shape_bias(conflicts)})


def score_each_shape(trials: Iterable[Conflict], classes: int) -> Scores:
    """The conflict metrics for each shape class, as `<metric>_<class>`."""
    conflicts = [trial for trial in trials if trial[1] != trial[2]]
    scores = Scores({})
    answers = Counter(answer for answer, _, _ in conflicts)
    for shape in sorted({trial[1] for trial in conflicts}):
        own = score_conflicts([trial for trial in conflicts if trial[1] == shape], classes, answers=answers)
        scores.metrics |= {f"{name}_{shape}": value for name, value in own.metrics.items() if name != CHANCE}
        for reason in own.flags:
            scores.flag(reason, [f"shape_bias_{shape}"])
    return scores


def _why_guessing(conflicts: list[Conflict], classes: int, answers: Counter[str]) -> str | None:
    """Why the answers may be guesses, if so. Significance is not enough: with many images, mostly guesses pass."""
    if classes == 2:
        return "with two classes every answer follows the shape or the texture, even a guess"
    count = len(conflicts)
    # Where classes differ in size, always naming the largest beats an even guess.
    shuffled = fmean(answers[shape] + answers[texture] for _, shape, texture in conflicts) / answers.total()
    chance = max(2 / classes, shuffled)
    needed = min(2 * chance, chance + (1 - chance) / 4)
    matches = sum(answer in (shape, texture) for answer, shape, texture in conflicts)
    if matches and betaincinv(matches, count - matches + 1, 1 - CONFIDENCE) > needed:  # Clopper and Pearson's bound
        return None
    return (
        f"{matches / count:.0%} of {count:,} answers follow the shape or the texture, which is not clearly above "
        f"chance: guessing gives {chance:.0%}, and a bias needs safely over {needed:.0%}"
    )
