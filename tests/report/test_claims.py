"""Verdicts on scores with known values, and on the paper's own."""

from pathlib import Path

import numpy as np
import pytest

from spcl.files import read_csv
from spcl.outputs.report_items import ReportItem
from spcl.paths import RESOURCES
from spcl.report.claims import judge_claims
from spcl.report.folder import Folder
from spcl.report.score_table import ScoreTable
from spcl.report.study import describe_row

EARLY, PLATEAU, HALF, BEST, STYLE, EQUAL, OUTLINE = range(7)


def claims(linear, style=None, collapsed=(), switch_epoch=100, jobs=()):
    """`linear` and `style` map (method, epochs) to each seed's top-1, which is None until it has finished."""
    saved, rows = {"datasets": {"data": {"recipe": {"switch_epoch": switch_epoch}}}}, {}
    for evaluation, scores in (("linear", linear), ("style", style or {})):
        for key, values in scores.items():
            row = rows.setdefault(("data", *key), describe_row(("data", *key), {}, saved))
            row.planned[evaluation] = dict.fromkeys(range(len(values)), "absent.json")
    item = ReportItem("tables/claims", "claims", "", sorted(rows))
    folder = Folder(Path("unused"), rows, {item.name: item}, saved["datasets"], {}, str, "", saved)
    for evaluation, scores in (("linear", linear), ("style", style or {})):
        for key, values in scores.items():
            rows["data", *key].results[evaluation] = {
                seed: {
                    "metrics": {"top1": value},
                    "details": {"collapsed": key in collapsed and seed == 0},
                    "provenance": {"jobs": list(jobs)},
                    "file": Path("absent.json"),
                }
                for seed, value in enumerate(values)
                if value is not None
            }
    return list(judge_claims(ScoreTable(folder)))


def verdicts(claim):
    return claim.verdict, [finding.verdict for finding in claim.findings]


def at(epochs, scores):
    """Three seeds that agree exactly, unless they are listed."""
    return {(method, epochs): each if isinstance(each, list) else [each] * 3 for method, each in scores.items()}


def test_scores_of_an_earlier_version_decide_nothing():
    scores, earlier = (
        at(50, {"spcl": 60, "moco": 50, "pcl": 50}),
        {"stage": "evaluate_linear", "version": 1, "settings": {"probe": "sgd"}},
    )
    assert claims(scores)[0].verdict == "supported"
    assert claims(scores, jobs=[earlier | {"code": {"spcl": "0.3.0"}}])[0].verdict == "undecided"


@pytest.mark.parametrize(("dataset", "style"), [("imagenet100", True), ("stl10", True), ("imagenette", False)])
def test_the_papers_own_tables_support_its_claims(dataset, style):
    scores = {"linear": {}, "style": {}}
    for number, line in enumerate(read_csv(RESOURCES / "published.csv")):
        tables = [f"S-PCL Table {each}" for each in ((3, 4, 5) if line["evaluation"] == "linear" else (1, 2))]
        if line["table"] in tables and (line["dataset"], line["metric"]) == (dataset, "top1"):
            seeds = [float(line["value"]) + noise for noise in np.random.default_rng(number).normal(0, 0.01, 3)]
            scores[line["evaluation"]][line["method"], int(line["epochs"])] = seeds
    # It has style scores at one budget, none for Imagenette, and no controls.
    of_style = ["supported", "undecided"] if style else ["not tested"] * 2
    assert [claim.verdict for claim in claims(*scores.values())] == [*["supported"] * 4, *of_style, "not tested"]


def test_verdicts_follow_the_paired_differences():
    # Seeds differ by 10 points, so only pairing can show the gain of about 1.
    linear = at(50, {"moco": [40, 50, 60], "pcl": [39, 49, 59], "spcl": [41, 51.1, 60.9]})
    linear |= at(100, {"moco": [50, 60, 70], "pcl": [49, 59, 69], "spcl": [51, 61.1, 70.9]})
    linear |= at(200, {"moco": [55, 65, 75], "pcl": [55, 65, 75], "spcl": [60, 70.2, 79.8]})
    linear |= at(100, {"spcl+moco": [54.5, 64.6, 74.4], "spcl+pcl": [55, 65, 75]})
    linear |= at(200, {"spcl+moco": [64, 68, 81], "spcl+pcl": [50, 60, 70]})
    style = at(200, {"moco": [27.5, 32.5, 37.5], "pcl": [27, 32, 37], "spcl": [29, 34, 39.1]})
    assert [claim.verdict for claim in claims(linear, style, switch_epoch=50)[: STYLE + 1]] == [
        "supported",
        "contradicted",  # it gains 9 to MoCo's 5
        "supported",  # half a point short is a match
        "undecided",  # one hybrid fails, and the other is above the baselines but not clearly above S-PCL
        "supported",
    ]


@pytest.mark.parametrize("own", [[90], [90, 90, None]])
def test_one_seed_or_an_unfinished_contrast_is_undecided(own):
    others = [10] * len(own)
    assert claims(at(100, {"moco": others, "pcl": others, "spcl": own}))[EARLY].verdict == "undecided"


def test_budgets_past_the_switch_do_not_test_the_start():
    """On ImageNet-100 the paper's own MoCo is ahead at 200 epochs."""
    late = at(400, {"moco": 77.0, "pcl": 74.0, "spcl": 71.8})
    assert [verdicts(claim) for claim in claims(late)[: HALF + 1]] == [("not tested", [])] * 3
    assert claims(late | at(200, {"moco": 72.2, "pcl": 69.9, "spcl": 71.7}))[EARLY].verdict == "not tested"


@pytest.mark.parametrize(
    ("hybrids", "expected"),
    [
        ({"spcl+moco": 90, "spcl+pcl": 80}, "supported"),
        ({"spcl+pcl": 90}, "supported"),
        ({"spcl+moco": 80, "spcl+pcl": 80}, "contradicted"),  # each beats MoCo and S-PCL, but not PCL
        ({"spcl+moco": 80}, "undecided"),  # the other might have been best
    ],
)
def test_one_hybrid_can_support_the_claim_but_it_takes_both_to_contradict_it(hybrids, expected):
    assert claims(at(400, {"moco": 70, "pcl": 85, "spcl": 70} | hybrids))[BEST].verdict == expected


def test_having_two_hybrids_to_choose_from_widens_their_intervals():
    # A lead of 3 with s = 1 clears t(0.975, 2) / √3 = 2.48, but not t(0.9875, 2) / √3 = 6.205 / √3.
    claim = claims(at(400, {"moco": 70, "pcl": 70, "spcl": 70, "spcl+moco": [72, 73, 74], "spcl+pcl": 60}))[BEST]
    assert claim.verdict == "undecided" and claim.findings[0].description.endswith("97.5% interval")
    assert claim.findings[0].score.estimate.margin == pytest.approx(3.583, abs=1e-3)


def test_a_hybrid_that_has_not_switched_decides_nothing():
    linear = at(100, {"spcl+moco": 70.2, "spcl+pcl": 70.2}) | at(200, {"moco": 72.2, "pcl": 69.9, "spcl": 71.7})
    assert verdicts(claims(linear)[HALF]) == ("undecided", ["undecided"] * 2)


@pytest.mark.parametrize(("own", "expected"), [(60, "undecided"), (40, "contradicted")])
def test_a_missing_or_collapsed_rival_bars_support_but_excuses_no_loss_to_another(own, expected):
    linear = at(100, {"moco": 50, "spcl": own})
    claim = claims(linear)[EARLY]
    assert (claim.verdict, claim.findings[1].verdict) == (expected, "missing")
    assert claim.findings[1].description.endswith("(add linear scores of pcl at 100 epochs)")
    claim = claims(linear | at(100, {"pcl": 10}), collapsed=[("pcl", 100)])[EARLY]
    assert (claim.verdict, claim.findings[1].verdict) == (expected, "undecided")
    assert claim.findings[1].description.endswith("(a run collapsed)")


def test_a_collapse_of_spcl_itself_contradicts_nothing():
    linear = at(100, {"moco": 50, "pcl": 50, "spcl": 10})
    assert verdicts(claims(linear, collapsed=[("spcl", 100)])[EARLY]) == ("undecided", ["undecided"] * 2)


def test_the_outline_needs_all_three_controls():
    linear = at(400, {"spcl": 60, "spcl-shuffled": 50, "spcl-box": 55})
    assert verdicts(claims(linear)[OUTLINE]) == ("undecided", ["supported", "supported", "missing"])
    assert claims(linear | at(400, {"spcl-ellipse": 58}))[OUTLINE].verdict == "supported"
    assert claims(linear | at(400, {"spcl-ellipse": 61}))[OUTLINE].verdict == "contradicted"


def with_curves(own, baseline, **options):
    """Each maps epochs to linear and style top-1."""
    scores = [{}, {}]
    for method, curve in (("spcl", own), ("moco", baseline), ("pcl", baseline)):
        for epochs, pair in curve.items():
            for found, value in zip(scores, pair, strict=True):
                found |= at(epochs, {method: value})
    return claims(*scores, **options)


BASELINE = {10: (53, 26), 20: (57, 34)}


@pytest.mark.parametrize(
    ("own", "level", "difference", "expected"),
    [
        ({10: (55, 33), 20: (62, 47)}, 57, 37 - 34, "supported"),
        ({10: (55, 29), 20: (62, 43)}, 57, 33 - 34, "contradicted"),  # though it keeps 69% under style, to their 60%
        ({20: (56, 35)}, 56, 35 - 32, "supported"),
        ({5: (50, 20), 10: (56, 36), 20: (54, 30)}, 56, 36 - 32, "supported"),  # its best is not its last
        ({10: (56, 36), 20: (56, 30)}, 56, 33 - 32, "supported"),
    ],
)
def test_style_is_compared_at_the_highest_accuracy_that_both_reach(own, level, difference, expected):
    claim = with_curves(own, BASELINE)[EQUAL]
    assert claim.verdict == expected and claim.findings[0].description.endswith(f"MoCo v2 at {level}.0%")
    assert claim.findings[0].score.estimate.mean == pytest.approx(difference)


@pytest.mark.parametrize(
    ("own", "advice"),
    [
        ({20: (57.1, 50)}, "3 of 3 seeds: add a longer budget of moco or a shorter one of spcl"),
        ({20: ([55, 56, 52], 50)}, "1 of 3 seeds: add a longer budget of spcl or a shorter one of moco"),
    ],
)
def test_equal_accuracy_is_never_extrapolated(own, advice):
    claim = with_curves(own, BASELINE)[EQUAL]
    assert verdicts(claim) == ("undecided", ["undecided"] * 2)
    assert claim.findings[0].score.estimate is None and advice in claim.findings[0].description


def test_a_longer_baseline_gives_equal_accuracy_and_leaves_the_end_where_it_was():
    found = with_curves({20: (62, 47)}, BASELINE | {40: (67, 44)})
    assert [found[claim].findings[0].score.estimate.mean for claim in (STYLE, EQUAL)] == pytest.approx(
        [47 - 34, 47 - 39]
    )


def test_a_collapsed_budget_is_no_point_to_interpolate_from():
    claim = with_curves({20: (56, 35)}, BASELINE, collapsed=[("moco", 10)])[EQUAL]
    assert verdicts(claim) == ("undecided", ["undecided", "supported"])
