"""Intervals against values from textbooks, and how often they cover the truth."""

import numpy as np
import pytest
from scipy.stats import binomtest

from spcl.evaluations.measures import Measurement, accuracies, average
from spcl.report.estimates import Estimate, estimate

TRIALS = 1500


def share(hits, images=None):
    return Measurement.of_answers(np.arange(len(hits)) if images is None else images, hits)


def test_the_interval_over_seeds_is_students():
    found = estimate({seed: Measurement(seed + 1) for seed in range(3)})  # s = 1, and t(0.975, 2) = 4.303 in any table
    assert (found.mean, found.margin, found.interval) == pytest.approx((2, 4.303 / 3**0.5, None), abs=1e-3)
    assert found.text() == "2.0 ± 2.5" and Estimate(-0.04).text(signed=True) == "+0.0"


@pytest.mark.parametrize(("right", "count"), [(81, 263), (0, 20), (1, 29), (40, 40)])
def test_an_accuracys_interval_is_wilsons(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert share(np.arange(count) < right).interval == pytest.approx(
        (100 * expected.low, 100 * expected.high), abs=1e-4
    )


def test_an_image_counts_once_however_often_it_is_scored():
    hits = np.arange(50) < 20
    once, thrice = share(hits), share(np.tile(hits, 3), np.tile(np.arange(50), 3))
    assert thrice.interval == pytest.approx(once.interval) == average([once, once]).interval


def test_a_difference_is_paired():
    # Of 400 images, 20 are right for the first alone and none for the second: McNemar's variance, plus 2 / 400².
    first, second = share(np.arange(400) < 220), share(np.arange(400) < 200)
    margin = 196 * np.sqrt((20 - 20**2 / 400 + 2) / 400**2)
    assert (first - second).interval == pytest.approx((5 - margin, 5 + margin), abs=1e-3)
    assert first.interval[0] < second.interval[1]  # though their own intervals overlap


@pytest.mark.parametrize(
    ("found", "sign"),
    [(Estimate(3, None, (1, 5)), 1), (Estimate(3, 4, (1, 5)), 0), (Estimate(-3, 1, (-7, 1)), 0), (Estimate(3), None)],
)
def test_a_difference_is_clear_only_beyond_each_noise_that_was_measured(found, sign):
    assert found.sign == sign


@pytest.mark.parametrize(("count", "ease"), [(100, 1), (400, 3), (1000, 0.4)])
def test_intervals_cover_the_truth_about_95_times_in_100(count, ease):
    """Each image has its own difficulty, which all models and styles share."""
    rng, mean, images = np.random.default_rng(0), ease / (ease + 1), np.arange(count)
    covered = []
    for _ in range(TRIALS):
        chances = rng.beta(ease, 1, count)
        clean, weaker, *styled = (rng.random(count) < scale * chances for scale in (1, 0.9, 0.6, 0.6, 0.6))
        style, by_texture = share(np.concatenate(styled), np.tile(images, 3)), ~weaker & (rng.random(count) < 0.5)
        follows = weaker | by_texture
        other_set = share(rng.random(count // 4) < 0.5, count + images[: count // 4])
        cases = [
            (average([share(clean), other_set]), 50 * mean + 25),
            (share(clean), 100 * mean),
            (style, 60 * mean),
            (share(clean) - share(weaker), 10 * mean),
            (style.as_percentage_of(share(clean)), 60),
            (share(weaker[follows], images[follows]), 90 * mean / (0.9 * mean + (1 - 0.9 * mean) / 2)),
            (average([share(clean), share(weaker)]), 95 * mean),
        ]
        covered.append([found.interval[0] <= truth <= found.interval[1] for found, truth in cases])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


def test_a_metric_that_the_rows_do_not_reproduce_has_no_interval():
    lines = [{"path": str(number), "rank": str(1 + number % 2)} for number in range(10)]
    top1 = accuracies(lines)["top1"]
    assert top1.checked_against(50).interval and top1.checked_against(70) == Measurement(70)
