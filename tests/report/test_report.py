"""Tables from results with known values."""

from pathlib import Path

import pytest
from studies import read_rows

from spcl.config.keys import parse_pairs
from spcl.files import read_csv, write_csv, write_json
from spcl.report.formats import as_markdown
from spcl.report.latex import as_latex
from spcl.report.study import read_study
from spcl.report.table import Table
from spcl.report.write import write_report
from spcl.runner.study_state import describe_study
from spcl.runner.targets import choose_request, choose_work

pytestmark = pytest.mark.usefixtures("working_folder")
PAPER = "preset=paper datasets=stl10 methods=spcl,moco,spcl+moco,spcl-box epochs=200,400"
TRACER = {"stage": "extract_silhouettes", "version": 99, "settings": {"backend": "tracer"}}


def study_with(pairs, linear, style=None):
    """`linear` and `style` map (method, epochs) to each seed's top-1."""
    work = choose_work(choose_request(parse_pairs(pairs.split()), []), [], remember=False)
    write_json(work.plan.folder / "study.json", describe_study(work.plan, work.report_items.values()))
    for evaluation, scores in (("linear", linear), ("style", style or {})):
        for (method, epochs), values in scores.items():
            for seed, value in enumerate(values):
                result = {
                    "format": 1,
                    "key": "",
                    "metrics": {"top1": value, "top5": 99},
                    "details": {"collapsed": False},
                }
                path = f"cells/stl10/{method}/e{epochs}/seed{seed}/{evaluation}.json"
                write_json(work.plan.folder / path, result | {"provenance": {"stamp": "", "jobs": [TRACER]}})
    return read_study(work.plan.folder)


def table(study, name):
    write_report(study, f"tables/{name}")
    return {(row["Method"], row.get("Epochs")): row for row in read_rows(study.path / f"tables/{name}.csv")}


def test_the_claims_table_shows_a_missing_rival():
    study = study_with(f"{PAPER} epochs=100 seeds=0,1", {("moco", 100): [50, 60], ("spcl", 100): [55, 65]})
    write_report(study, "tables/claims")
    rows = read_rows(study.path / "tables/claims.csv")[:2]
    assert [(row["Verdict"], row["Difference"], row["Finding"]) for row in rows] == [
        ("undecided", "5.0", "supported"),
        ("undecided", "", "missing"),
    ]


def test_ours_stands_beside_the_papers_own_table_but_never_for_styles():
    study = study_with(PAPER, {("spcl+moco", 200): [90.0]}, {("spcl+moco", 200): [45.0]})
    styled, by_budget = (
        table(study, "table2")["S-PCL + MoCo v2", "200"],
        table(study, "table4")["S-PCL + MoCo v2", None],
    )
    assert (styled["Linear top-1 published"], styled["Linear top-1 difference"]) == ("90.6", "-0.6")
    assert (by_budget["200 epochs published"], by_budget["400 epochs"]) == ("90.7", "")
    assert styled["Style ÷ linear"] == "50.0" and "Style top-1 published" not in styled
    assert "90.0 (paper 90.7, −0.7)" in (study.path / "tables/table4.md").read_text()
    for suffix in ("csv", "md", "tex"):
        assert "at 96 px; silhouettes model-labelled by tracer" in (study.path / f"tables/table4.{suffix}").read_text()


@pytest.mark.parametrize("change", ["lr=0.1", "silhouettes=dinov2", "probe=logistic", "tuning=true", "switch_epoch=50"])
def test_another_recipe_is_not_set_beside_the_papers(change):
    row = table(study_with(f"{PAPER} {change}", {("spcl", 200): [90.0]}), "table4")["S-PCL", None]
    assert not [column for column in row if "published" in column]


def test_users_text_stays_text():
    odd = Table("a_b", [{"50% & $5": "{x} <b> | \\input ~ ^ #"}])
    assert (
        r"\{x\} \textless{}b\textgreater{} \textbar{} \textbackslash{}input \textasciitilde{} \textasciicircum{} \#"
        in as_latex(odd, "odd")
    )
    assert r"50\% \& \$5" in as_latex(odd, "odd") and r"\caption{a\_b}" in as_latex(odd, "odd")
    assert r"| {x} \<b\> \| \\input \~ ^ # |" in as_markdown(odd)
    assert "U+732B ü" in as_latex(Table("猫ü", odd.lines), "odd")  # which pdflatex would refuse
    write_csv(Path("t.csv"), [{"name": '=HYPERLINK("x")', "value": -1.5}, {"name": "a,b\nc"}])
    assert read_rows("t.csv") == [{"name": '\'=HYPERLINK("x")', "value": "-1.5"}, {"name": "a,b\nc", "value": ""}]
    assert read_csv(Path("t.csv"))[0] == {"name": '=HYPERLINK("x")', "value": "-1.5"}


def test_moco_shape_is_spcl_to_the_claims_and_to_the_papers_tables():
    scores = {("moco-shape", 100): [55, 65], ("moco", 100): [50, 60], ("moco-shape+moco", 200): [90, 90]}
    study = study_with(f"{PAPER} methods=moco-shape,moco,moco-shape+moco epochs=100,200,400 seeds=0,1", scores)
    write_report(study, "tables/claims")
    assert read_rows(study.path / "tables/claims.csv")[0]["Difference"] == "5.0"
    rows = table(study, "table4")
    assert rows["S-PCL", None]["100 epochs"] == "60.0"
    assert rows["S-PCL + MoCo v2", None]["200 epochs difference"] == "-0.7"
