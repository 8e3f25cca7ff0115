"""What a report says of answers that are known."""

import numpy as np
import pytest
from studies import read_rows

from spcl.config.keys import parse_pairs
from spcl.files import read_json, write_csv, write_json
from spcl.report.findings import answer
from spcl.report.study import read_study
from spcl.report.write import score_table, write_report
from spcl.runner.study_state import describe_study
from spcl.runner.targets import choose_request, choose_work

pytestmark = pytest.mark.usefixtures("working_folder")
IMAGES = 400


def study_with(right, collapsed=(), leaked=0):
    """`right` maps a method to how many of the first images each seed gets right, or None if it has not finished."""
    seeds = ",".join(map(str, range(len(next(iter(right.values()))))))
    keys = parse_pairs(["preset=quick", "evaluations=linear", f"methods={','.join(right)}", f"seeds={seeds}"])
    work = choose_work(choose_request(keys, []), [], remember=False)
    write_json(work.plan.folder / "study.json", describe_study(work.plan, work.report_items.values()))
    for cell in (cell for cell in work.plan.cells if right[cell.method][cell.seed] is not None):
        hits, path = np.arange(IMAGES) < right[cell.method][cell.seed], work.plan.folder / cell.result("linear")
        metrics = {"top1": 100 * hits.mean()} | ({"unleaked_top1": 100 * hits[leaked:].mean()} if leaked else {})
        details = {"collapsed": cell.method in collapsed, "flags": {"it has seen some": ["top1"]} if leaked else {}}
        provenance = {"stamp": "", "jobs": [], "input_stamps": {}}
        write_json(
            path, {"format": 1, "key": cell.label, "metrics": metrics, "details": details, "provenance": provenance}
        )
        rows = ({"path": row, "rank": 1 if hit else 9, "leaked": row < leaked} for row, hit in enumerate(hits))
        write_csv(path.with_suffix(".csv"), rows)
    return read_study(work.plan.folder)


def said(*answers, **options):
    return answer(score_table(study_with(*answers, **options)), {}).text


def test_a_clear_winner():
    text = said({"random": [100], "moco": [200], "spcl": [220]})
    assert "S-PCL has the highest linear top-1, 55.0% [50.1, 59.8]." in text
    assert "The answer is yes, by the linear top-1. S-PCL is 5.0 points above its baseline, MoCo v2, which" in text
    assert "5.0 points above MoCo v2, which is beyond noise (+2.8 to +7.2 over test images)" in text
    assert "Every method clearly beats the untrained network, which has 25.0%." in text and "not clearly" not in text


def test_it_says_when_nothing_beats_the_untrained_network():
    text = said({"random": [200], "moco": [201], "spcl": [149]})
    assert "within noise" in text and "No method clearly beats the untrained network" in text
    assert "S-PCL is clearly below it." in text
    assert "The answer is no, by the linear top-1. S-PCL is 13.0 points below its baseline, MoCo v2" in text


def test_a_study_without_a_baseline_does_not_answer_its_title():
    text = said({"random": [100], "spcl": [200]})
    assert "The study has no baseline" in text and "The answer" not in text


def test_seeds_that_disagree_outweigh_the_test_images():
    text = said({"moco": [200, 200, 200], "spcl": [260, 190, 240]})
    assert "within the noise of seeds" in text and "With one seed" not in text


def test_a_collapsed_run_cannot_win_and_a_missing_one_is_told():
    text = said({"random": [100], "moco": [200], "pcl": [None], "spcl": [300]}, collapsed=["spcl"])
    assert "MoCo v2 has the highest linear top-1 so far" in text and "Every method that can be judged" in text
    assert "Warning: Training collapsed in S-PCL" in text and "Warning: This study is unfinished" in text


def test_a_lead_that_rests_on_leaked_images_is_not_a_win():
    text = said({"random": [100], "moco": [200]}, leaked=200)
    assert "Without leaked images it is +0.0" in text and "No method clearly beats" in text


def test_a_table_keeps_the_two_intervals_apart():
    study = study_with({"moco": [200, 200, 200], "spcl": [260, 190, 240]})
    write_report(study, "tables/accuracy")
    moco, spcl = read_rows(study.path / "tables/accuracy.csv")
    assert [float(moco[f"Linear top-1 {each}"]) for each in ("ci95", "low", "high")] == pytest.approx(
        [0, 45.12, 54.88], abs=0.01
    )
    assert float(spcl["Linear top-1 ci95"]) > 20 and "Linear top-5" not in spcl


def test_a_lead_is_given_with_its_true_sign_where_seeds_differ():
    text = said({"moco": [248, 200], "spcl": [240, None]})
    assert "S-PCL has the highest" in text and "On the seeds that both have, it is 2.0 points below MoCo v2" in text


def test_a_longer_budget_without_a_score_does_not_hide_its_method():
    study = study_with({"moco": [200], "spcl": [240]})
    saved = read_json(study.path / "study.json")
    saved["cells"].append({"dataset": "imagenette", "method": "spcl", "epochs": 40, "seed": 0, "results": ["training"]})
    write_json(study.path / "study.json", saved)
    assert "S-PCL at 20 epochs has the highest" in answer(score_table(read_study(study.path)), {}).text
