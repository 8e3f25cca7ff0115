"""Reports of studies that are unfinished, wholly leaked, or scored by unlike classifiers."""

import pytest
from test_findings import study_with

from spcl.evaluations.fusion import Fusion
from spcl.report.findings import answer
from spcl.report.write import score_table, write_report

pytestmark = pytest.mark.usefixtures("working_folder")


def fine_tuning(before, after):
    study = study_with({"random": before, "moco": after})
    initial, tuned = study.planned_rows
    tuned.initial = initial
    return study


def scored_by(study, *probes):
    for row, probe in zip(study.planned_rows, probes, strict=True):
        for result in row.finished("linear"):
            result["provenance"]["jobs"] = [{"stage": "evaluate_linear", "version": 99, "settings": {"probe": probe}}]
    return study


def said(study):
    return answer(score_table(study), {}).text


def test_fusion_is_measured_when_every_image_has_leaked():
    ranks = {"photograph": "12", "silhouette": "22", "both": "11"}
    rows = [{"given": each, "path": n, "rank": ranks[each][n], "leaked": "True"} for each in ranks for n in (0, 1)]
    found = {metric: each.value for metric, each in Fusion().measure_with_and_without_leaks(rows, {}).items()}
    assert found == {"top1": 100, "top1_photograph": 50, "top1_silhouette": 0, "gain": 50}


def test_a_change_of_classifier_is_not_put_down_to_fine_tuning():
    text = said(scored_by(fine_tuning([200], [240]), "logistic", "logistic"))
    assert "Fine-tuning raises the linear top-1 from 50.0% to 60.0%" in text
    text = said(scored_by(fine_tuning([200], [240]), "logistic", "head"))
    assert "Fine-tuning" not in text and "10.0 points more" in text


def test_before_and_after_are_of_the_same_seeds():
    text = said(fine_tuning([200, 320], [220, None]))
    assert "from 65.0% to 55.0%" not in text
    assert "so far" in text and "On the seeds that both have, it is 5.0 points below MoCo v2" in text


def test_a_difference_names_both_of_its_classifiers():
    study = scored_by(study_with({"random": [200], "moco": [240]}), "logistic", "head")
    write_report(study, "tables/differences")
    text = (study.path / "tables/differences.md").read_text()
    assert "two kinds of classifier: the trained head minus the logistic probe." in text
