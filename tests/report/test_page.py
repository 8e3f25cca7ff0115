"""Whole reports: in a browser, in LaTeX, and at the end of `spcl run`."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
from browser import check_in_a_browser, compile_tables, copied_command, opened
from miniatures import write_ood, write_photos
from studies import SMALL, command, read_rows, run_here, spcl

from spcl.files import read_json
from spcl.store.entries import Entry

KEYS = (*SMALL, "images=photos", "masks=masks", "ood=ood", "methods=random,spcl", "epochs=2")
EVERY = "evaluations=linear,knn,style,cues,ood,prototypes,fusion"
OOD = (
    "edge/cat/cat1.png",
    "cue-conflict/cat/cat1-dog2.png",
    "colour/dnn/session-1/0001_cl_dnn_bw_dog_10_n02102040_9.png",
)
STUDY = Path("results/quick")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("page")):
        write_photos(Path("photos"), Path("masks"), ("cat", "dog", "50% & $_#ü"), val=4)
        write_ood(Path("ood"), OOD)
        run_here(*KEYS, EVERY, "seeds=0,1", report=True)
    return folder


@pytest.fixture(autouse=True)
def within_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_several_seeds_with_cues_and_prototypes():
    check_in_a_browser(STUDY / "report.html")
    page, rows = (STUDY / "report.html").read_text(), read_rows(STUDY / "metrics.csv")
    assert 'id="figures-cues"' in page and 'id="figures-prototypes_' in page and "top-5" not in page
    for row in rows:
        if re.match(r"(share_of_linear_|minus_\w+_e2_|clean_)?(top\d|conflict_by)|gain", row["metric"]):
            assert float(row["low"]) <= float(row["value"]) <= float(row["high"]) and row["seed_margin"], row
    assert "none scores above 0.5" in page and read_rows(STUDY / "tables/ood.csv")[-1]["Shape bias"] == "95.9"
    assert not {"OOD-noise", "All sets"} & set(read_rows(STUDY / "tables/ood.csv")[0])  # they would be empty


def test_one_seed_first_unfinished_and_then_whole():
    study, keys = Path("results/one"), (*KEYS, "evaluations=knn", "knn_neighbours=3", "study=one")
    run_here(*keys, targets=[f"{study}/cells/photos/random/e2/seed0/knn.json"])
    spcl("report", "one")
    assert "This study is unfinished" in (study / "report.html").read_text()
    check_in_a_browser(study / "report.html")

    first, again = (command("spcl", "run", *keys).stdout for _ in range(2))
    check_in_a_browser(study / "report.html")
    page, ending = (study / "report.html").read_text(), first[first.index("Scores, in percent") :]
    assert not [word for word in ("unfinished", "Linear is", "over seeds", "Style is") if word in page]
    assert (study / "logs/snakemake.log").read_text().count("Building DAG") == 1
    assert "will take about" in first and "rule " not in first and len(first.splitlines()) < 25
    assert "nothing is left" in again and again.endswith(ending) and ending.endswith(f"{study}/report.html\n")


def test_a_cells_command_makes_it_again_and_the_page_has_a_dark_theme():
    with opened(STUDY / "report.html", color_scheme="dark", permissions=["clipboard-read", "clipboard-write"]) as page:
        assert max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor")))) < 50
        page.locator("#tables-accuracy tbody tr").last.locator("button").nth(1).click()
        page.get_by_role("button", name="Copy").click()
        page.get_by_role("button", name="Copied").wait_for()
        typed = page.evaluate("navigator.clipboard.readText()")
        page.get_by_role("button", name="Close").click()
        with page.expect_download() as download:
            page.locator("#tables-accuracy").get_by_text("LaTeX").click()
        assert Path(download.value.path()).read_text() == (STUDY / "tables/accuracy.tex").read_text()
    result = read_json(STUDY / "cells/photos/spcl/e2/seed1/knn.json")
    entry, before = Entry(Path("store"), *result["provenance"]["entry"].split("/")), read_rows(STUDY / "metrics.csv")
    made_as = entry.record()["id"]
    assert f"seed1/knn.json: top1 {result['metrics']['top1']:.1f}" in command(*shlex.split(typed)).stdout
    assert entry.record()["id"] != made_as and read_rows(STUDY / "metrics.csv") == before


def test_every_table_compiles_in_latex(tmp_path):
    assert compile_tables(STUDY / "report.html", tmp_path) >= {"settings", "classes", "cues", "ood"}


def test_a_comparison_on_a_sample_prints_quick_scores_first_and_gives_its_commands():
    cells = [f"{STUDY}/cells/photos/{method}/e2/seed0" for method in ("random", "spcl")]
    keys = ("images=photos", "masks=masks", "evaluations=cues,linear", "cue_images=10", "threads=1", "--ood", "ood")
    printed = spcl("evaluate", *cells, *keys, "sample=10", "--out", "my comparison")
    assert re.findall(r": (Linear top-1|By shape) \d", printed) == [*["Linear top-1"] * 2, *["By shape"] * 2]
    assert "photos is scored on a fixed sample (10 held-out images" in printed
    check_in_a_browser(Path("my comparison/report.html"))
    (sampled,), whole = Path("my comparison").glob("models/2-*/linear.csv"), read_rows(f"{cells[1]}/linear.csv")
    assert read_rows(sampled) == whole[:10]  # its training images were read straight from their files

    with opened(Path("my comparison/report.html")) as page:
        assert page.locator("figcaption b").first.inner_text() == "Shape against accuracy."
    spcl(*copied_command(Path("my comparison/report.html"), "#tables-accuracy button"))
    assert read_rows(next(Path("my comparison-again").glob("models/1-*/linear.csv"))) == whole[:10]
