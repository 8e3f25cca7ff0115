"""The table of scores: what it holds, and that a report shows nothing else."""

import pytest
from studies import read_rows
from test_findings import study_with

from spcl.files import read_json, write_json
from spcl.outputs.report_items import ReportItem
from spcl.report.findings import answer
from spcl.report.score import Flag
from spcl.report.study import read_study
from spcl.report.write import score_table, write_report

pytestmark = pytest.mark.usefixtures("working_folder")
NEW = {"flags": {"why": ["top1"]}, "unleaked": {"why": {"top1": [1200, 1400]}}}
OLD = {"flags": {"why; 1,200 of the 1,400 scored images have no known leak": ["top1"]}}


def test_it_has_a_line_for_each_seed_of_a_difference():
    frame = score_table(study_with({"moco": [200, 220], "spcl": [240, 220]})).frame
    lines = frame.query("method == 'spcl' and metric == 'minus_moco_e20_top1'")
    assert list(lines["seed"]) == [0, 1] and list(lines["value"]) == [10, 0] and list(lines["mean"]) == [5, 5]
    assert list(lines["seed_margin"]) == pytest.approx([12.706 * 5] * 2, abs=0.01)  # t(0.975, 1) × s / √2


def test_every_number_of_a_table_is_in_metrics_csv():
    study = study_with({"random": [100], "moco": [203], "spcl": [241], "spcl-box": [222]}, leaked=7)
    shown = []
    for name in ("accuracy", "differences", "variants", "claims"):
        write_report(study, f"tables/{name}")
        for line in read_rows(study.path / f"tables/{name}.csv"):
            columns = ("Linear top-1", "Linear top-1 unleaked", "Difference")
            shown += [float(line[column]) for column in columns if line.get(column)]
    listed = {round(line["value"], 4) for line in score_table(study).records()}
    assert len(set(shown)) > 12 and set(shown) <= listed


@pytest.mark.parametrize("stored", [NEW, OLD])
def test_a_flag_has_its_count_of_unleaked_images_apart(stored):
    study = study_with({"moco": [200]})
    (file,) = study.path.glob("cells/*/*/*/*/linear.json")
    write_json(file, read_json(file) | {"details": {"collapsed": False, **stored}})
    scores = score_table(read_study(study.path))
    assert [score.flags for score in scores] == [(Flag("inflated", "why", "MoCo v2", 0, (1200, 1400)),)]
    assert list(scores.frame["flag"]) == list(OLD["flags"])
    assert "Scores marked ‡ may be inflated. MoCo v2: why." in answer(scores, {}).warnings


def test_the_results_of_an_evaluation_that_this_spcl_lacks_keep_their_table():
    study = study_with({"moco": [200]})
    saved, (file,) = read_json(study.path / "study.json"), study.path.glob("cells/*/*/*/*/linear.json")
    for suffix in (".json", ".csv"):
        file.with_suffix(suffix).rename(file.with_name(f"theirs{suffix}"))
    saved["cells"][0]["results"].append("theirs")
    saved["exhibits"].append(vars(ReportItem("tables/theirs", "metrics", "Theirs", [("imagenette", "moco", 20)])))
    write_json(study.path / "study.json", saved)
    write_report(read_study(study.path), "tables/theirs")
    (line,) = read_rows(study.path / "tables/theirs.csv")
    assert float(line["top1"]) == 50 and float(line["top1 low"]) == pytest.approx(45.12, abs=0.01)
