import re
from types import SimpleNamespace

import pytest

from spcl.evaluations.measures import conflicts, for_each
from spcl.report.estimates import Estimate
from spcl.report.table import ranked_by_shape
from spcl.scoring.scores import Scores
from spcl.scoring.shape_bias import withhold_guesses
from spcl.scripts.evaluate_cues import score_cues


def as_rows(trials):
    return [
        {"cue": "conflict", "prediction": said, "label": shape, "texture": texture} for said, shape, texture in trials
    ]


def score_conflicts(trials, classes):
    return score_cues(as_rows(trials), classes)


def answers(by_shape, by_texture, neither, classes=10):
    """Every class is as often the shape, the texture and the wrong answer."""
    steps = [0] * by_shape + [1] * by_texture + [2] * neither
    return [(str((n + step) % classes), str(n % classes), str((n + 1) % classes)) for n, step in enumerate(steps)]


def test_shape_bias_counts_only_answers_that_follow_one_cue_of_two():
    trials = [("a", "a", "b")] * 3 + [("b", "a", "b"), ("c", "a", "b"), ("a", "a", "a")]
    assert conflicts(as_rows(trials))["shape_bias"].value == 75 and "shape_bias" not in conflicts(as_rows(trials[4:]))


def test_the_shares_and_chance_stand_beside_the_bias():
    scores = score_conflicts([*answers(20, 60, 20), ("0", "0", "0")], 10)
    expected = {"conflict_by_shape": 20, "conflict_by_texture": 60, "conflict_chance": 10, "shape_bias": 25}
    assert scores.metrics == pytest.approx(expected) and not scores.flags


@pytest.mark.parametrize(
    ("trials", "classes", "reason"),
    [
        (answers(150, 170, 680), 10, "32% of 1,000 answers .* guessing gives 20%.* must be over 40%"),
        (answers(3, 3, 4), 10, "60% of 10 answers .* as low as 30%"),
        (answers(0, 0, 50), 10, "0% of 50 answers"),
        (answers(90, 10, 0, classes=2), 2, "two classes"),
        ([("0", "0", str(1 + n % 9)) for n in range(900)] + [("0", "1", "0")] * 100, 10, "guessing gives 100%"),
    ],
)
def test_a_bias_that_guessing_could_give_is_withheld_with_its_reason(trials, classes, reason):
    scores = score_conflicts(trials, classes)
    ((said, metrics),) = scores.flags.items()
    assert scores.metrics["shape_bias"] is None and metrics == ["shape_bias"] and "conflict_by_shape" in scores.metrics
    assert re.search(reason, said)


def test_among_many_classes_a_small_share_is_far_above_chance():
    assert score_conflicts(answers(50, 150, 800, classes=100), 100).metrics["shape_bias"] == 25


def test_each_shape_has_its_own_shares_and_is_withheld_by_itself():
    trials = [*answers(100, 300, 0), ("x", "x", "0"), ("y", "x", "0")]
    scores = Scores.of(for_each("label", as_rows(trials), conflicts))
    withhold_guesses(scores, trials, 16)
    assert [scores.metrics[f"{name}_3"] for name in ("conflict_by_shape", "conflict_by_texture")] == [25, 75]
    assert (scores.metrics["shape_bias_3"], scores.metrics["shape_bias_x"]) == (25, None)


def test_a_high_share_among_few_classes_does_not_outrank_one_among_many():
    shares = {"few": (66, 50), "low": (15, 6.25), "high": (20, 6.25)}
    rows = [SimpleNamespace(dataset="", method=name) for name in shares]

    def get(row, evaluation, metric):
        return SimpleNamespace(estimate=Estimate(shares[row.method][metric == "conflict_chance"]))

    assert [row.method for row in ranked_by_shape(SimpleNamespace(get=get), rows, "ood")] == ["high", "low", "few"]
