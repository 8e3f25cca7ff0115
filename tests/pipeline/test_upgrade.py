"""What a released spcl stored opens whole, and what today's would do otherwise is kept and marked."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from miniatures import write_photos
from studies import SMALL, files_in, notes_of, read_rows, run_here, spcl

from spcl.files import read_json
from spcl.paths import ROOT

BASE = (*SMALL, "methods=moco", "epochs=2", "evaluations=knn")
STUDIES = {
    "plain": (*BASE, "images=photos", "masks=masks", "methods=spcl", "evaluations=linear,knn"),
    "squares": (*BASE, "shapes_per_class=4"),
}
STOPPED = (*STUDIES["squares"], "study=stopped", "seeds=5")
CELL = "results/plain/cells/photos/spcl/e2/seed0"
# It stored format 1 of everything, and could not fine-tune.
WITH_7A1F684 = f"""
from studies import run_here
from spcl.cli import app
from spcl.training import stretch

for name, pairs in {STUDIES!r}.items():
    run_here(*pairs, "study=" + name, report=name == "plain")
app(["evaluate", {CELL!r}, "evaluations=knn", "--out", "out"], standalone_mode=False)

def stop(trainer, end):
    raise SystemExit
stretch._log_epoch = stop
run_here(*{STOPPED!r}, "checkpoint_seconds=0")
"""
EVALUATE = ("evaluate", "model.pt", "images=photos", "evaluations=knn", "image_size=32", "device=cpu", "threads=1")
FINETUNE = ("finetune", *EVALUATE[1:], "epochs=1", "blend=1", "gram_features=untrained")
# It stored packs 3, checkpoints 2, studies/*.json 2, exports 2 and speeds.json 1.
WITH_88C9206 = f"""
import tiny, torch
from studies import run_here, spcl, start_run
from spcl.runner import timing
from spcl.training import segment

run_here(*{STUDIES["plain"]!r}, "study=plain", report=True)
spcl("export", {CELL!r}, "weights.safetensors")
torch.save(tiny.classifier().state_dict(), "model.pt")
spcl(*{EVALUATE!r}, "--out", "out")
spcl(*{FINETUNE!r}, "--out", "tuned")
plan = start_run(*{STOPPED!r}, real=False).plan
rates = {{timing.kind_of(job): timing.Measured(3600, 0, 7000, 0) for job in plan.jobs.values()}}
timing.save_measurements(plan.store, "cpu", rates)

def stop(trainer, end):
    raise SystemExit
segment._log_epoch = stop
run_here(*{STOPPED!r}, "checkpoint_seconds=0")
"""


def run_release(commit, program, code):
    """Unpack a release into the folder `code`, and run a program with it in the working folder."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy's history lacks the release {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")
    write_photos(Path("photos"), Path("masks"))
    environment = os.environ | {"PYTHONPATH": f"{code}:{code / 'tests'}"}
    subprocess.run([sys.executable, "-P", "-c", program], env=environment, check=True)


def results_of(study):
    return files_in(Path("results", study, "cells"))


# One test for each release, since tests that run side by side would each pay for the release's run.
def test_the_work_of_7a1f684_opens_whole(working_folder, tmp_path_factory, caplog):
    run_release("7a1f684", WITH_7A1F684, tmp_path_factory.mktemp("release"))
    assert read_json(Path(CELL, "knn.json"))["provenance"]["code"]["spcl"] == "0.2.0"
    before = {study: results_of(study) for study in STUDIES}
    assert "with 0.00 hours" in spcl("clean")
    spcl("report", "plain")
    rows = read_rows("results/plain/metrics.csv")
    assert len(rows) == 3 and all("scored by spcl 0.2.0" in row["flag"] for row in rows)

    for study, segments in (("plain", 2), ("squares", 0)):
        keys = (*STUDIES[study], f"study={study}")
        assert any("made by spcl 0.2.0" in note for note in notes_of(*keys))
        assert run_here(*keys)["pretrain"] == segments and not run_here(*keys)
        snapshot = max(Path("results", study, "previous").iterdir())
        assert snapshot.name.endswith("_spcl-0.2.0")
        assert results_of(study) | files_in(snapshot / "cells") == before[study]
    spcl("clean", "--delete")

    with caplog.at_level("INFO", "spcl"):
        run_here(*STOPPED)
    assert "resuming in epoch 1" in caplog.text
    earlier = files_in(Path("out"), leaving_out=(".spcl-evaluate.json",))
    (cell,) = Path("results/plain").glob("previous/*/cells/photos/spcl/e2/seed0")
    spcl("evaluate", cell, "evaluations=knn", "--out", "out")  # today's scores, with no training
    assert [files_in(snapshot) for snapshot in Path("out/previous").glob("*_spcl-0.2.0")] == [earlier]
    assert {row["flag"] for row in read_rows("out/metrics.csv")} == {""}
    spcl("export", cell, "weights.safetensors")


def top1_of(folder):
    rows = (row for row in read_rows(Path(folder, "metrics.csv")) if row["metric"] == "top1")
    return {(row["method"], row["evaluation"]): float(row["value"]) for row in rows}


def is_kept(folder, files):
    """Whether each file is still in the folder, or under previous/."""
    places = [files_in(place) for place in (folder, *folder.glob("previous/*"))]
    return all(any(place.get(name) == content for place in places) for name, content in files.items())


def test_the_work_of_88c9206_opens_whole(working_folder, tmp_path_factory, caplog):
    run_release("88c9206", WITH_88C9206, tmp_path_factory.mktemp("release"))
    for array in Path("store").glob("pack_*/*/pixels.npy"):  # as format 2 had it, which differs only in its number
        manifest = array.with_name("manifest.json")
        manifest.write_text(manifest.read_text().replace('"format": 3', '"format": 2'))
    assert {read_json(file)["format"] for file in Path("store").glob("pack_*/*/manifest.json")} == {2, 3}
    folders = [Path("results/plain"), Path("out"), Path("tuned")]
    made_again = (".jobs", ".spcl-evaluate", "logs", "tensorboard", "tables", "figures", "report.html", "metrics.csv")
    before = [files_in(folder, (*made_again, "study.json", "evaluation.json")) for folder in folders]
    scores = list(map(top1_of, folders))
    assert all(scores) and "model.safetensors" in before[2]

    listed = spcl("clean")
    assert all(f"keeping the work of {folder.resolve()}" in listed for folder in folders)
    assert "with 0.00 hours" in listed
    estimate = json.loads(spcl("plan", "--json", *STOPPED))
    assert estimate["estimated_for"].endswith("as `spcl check` measured") and estimate["longest_job_hours"] == 1
    assert spcl("status", "plain").endswith("plain: 1 done\n")
    spcl("report", "plain")
    assert top1_of("results/plain") == scores[0]

    # Each file gets the score that the release gave its network.
    files = ("weights.safetensors", "tuned/model.safetensors")
    spcl("evaluate", *files, "images=photos", "evaluations=knn", "--out", "files")
    assert list(top1_of("files").values()) == [scores[0]["spcl", "knn"], scores[2]["Fine-tuned", "knn"]]

    assert "pretrain" not in run_here(*STUDIES["plain"], "study=plain", report=True)
    spcl(*EVALUATE, "--out", "out")
    spcl(*FINETUNE, "views=retextured", "--out", "tuned")  # it trains again, since it now holds out whole groups
    assert list(map(top1_of, folders[:2])) == scores[:2] and all(map(is_kept, folders, before))
    with caplog.at_level("INFO", "spcl"):
        run_here(*STOPPED)
    assert "resuming in epoch 1" in caplog.text
