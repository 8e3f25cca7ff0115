"""A shape bias is withheld where guessing could explain it."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean

from scipy.special import betaincinv

from spcl.evaluations.measures import BIAS, BY_SHAPE, BY_TEXTURE, group
from spcl.scoring.scores import Scores

Conflict = tuple[str, str, str]  # the answer, the shape's class and the texture's
CONFIDENCE = 0.95


def withhold_guesses(scores: Scores, trials: Iterable[Conflict], classes: int, advice: str = "") -> None:
    """Withhold the bias of `trials` if guessing could explain it, and likewise that of each shape that has its own.

    `advice` is appended to the reason. Without the overall bias, no shape has metrics of its own.
    """
    conflicts = [trial for trial in trials if trial[1] != trial[2]]
    answers = Counter(answer for answer, _, _ in conflicts)
    if overall := conflicts and _why_guessing(conflicts, classes, answers):
        scores.add(Scores({BIAS: None}, {overall + advice: [BIAS]}))
    for shape, own in group((trial[1], trial) for trial in conflicts).items():
        if overall:
            for metric in (BY_SHAPE, BY_TEXTURE, BIAS):
                scores.metrics.pop(f"{metric}_{shape}", None)
        elif f"{BY_SHAPE}_{shape}" in scores.metrics and (reason := _why_guessing(own, classes, answers)):
            scores.add(Scores({BIAS: None}, {reason: [BIAS]}), suffix=f"_{shape}")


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
    bound = betaincinv(matches, count - matches + 1, 1 - CONFIDENCE) if matches else 0  # Clopper and Pearson's
    if bound > needed:
        return None
    return (
        f"{matches / count:.0%} of {count:,} answers follow the shape or the texture, where guessing gives "
        f"{chance:.0%}. The true share could be as low as {bound:.0%}, and must be over {needed:.0%}"
    )
