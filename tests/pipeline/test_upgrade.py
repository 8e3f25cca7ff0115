"""What a released spcl stored opens whole, and what today's would do otherwise is kept and marked."""

import io
import os
import subprocess
import sys
import tarfile
from contextlib import chdir
from pathlib import Path

import pytest
from miniatures import write_photos
from studies import SMALL, files_in, notes_of, read_rows, run_here, spcl

from spcl.files import read_json
from spcl.paths import ROOT

RELEASE = "7a1f684"  # format 1 of everything
BASE = (*SMALL, "methods=moco", "epochs=2", "evaluations=knn")
STUDIES = {
    "plain": (*BASE, "images=photos", "masks=masks", "methods=spcl", "evaluations=linear,knn"),
    "squares": (*BASE, "shapes_per_class=4"),
}
STOPPED = (*STUDIES["squares"], "study=stopped", "seeds=5")
CELL = "results/plain/cells/photos/spcl/e2/seed0"
AS_RELEASED = f"""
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


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A working folder in which the release has run."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy's history lacks the release {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code := tmp_path_factory.mktemp("release"), filter="data")
    with chdir(folder := tmp_path_factory.mktemp("upgrade")):
        write_photos(Path("photos"), Path("masks"))
        environment = os.environ | {"PYTHONPATH": f"{code}:{code / 'tests'}"}
        subprocess.run([sys.executable, "-P", "-c", AS_RELEASED], env=environment, check=True)
    return folder


def results_of(study):
    return files_in(Path("results", study, "cells"))


# One test, since tests that run side by side would each pay for the release's run.
def test_the_work_of_a_release_opens_whole(released, monkeypatch, caplog):
    monkeypatch.chdir(released)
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
    assert [row["flag"] for row in read_rows("out/metrics.csv")] == [""]
    spcl("export", cell, "weights.safetensors")
