"""What a released spcl stored opens whole, and only work on misread data is done again."""

import io
import os
import subprocess
import sys
import tarfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from miniatures import rewrite, write_clips, write_photos
from studies import SMALL, files_in, run_here, spcl

from spcl.files import read_json
from spcl.study.paths import ROOT

RELEASE = "7a1f684"  # format 1 of everything
BASE = (*SMALL, "methods=moco", "epochs=2", "evaluations=knn")
STUDIES = {
    "plain": (*BASE, "images=photos", "masks=masks", "methods=spcl", "evaluations=linear,knn"),
    "own-split": (*BASE, "images=photos/train"),
    "deep": (*BASE, "images=deep"),
    "labels": (*BASE, "images=photos", "masks=labels", "methods=moco,spcl"),
    "video": (*BASE, "images=video"),
}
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
run_here(*{BASE!r}, "images=photos", "study=stopped", "seeds=5", "checkpoint_seconds=0")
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
        write_photos(Path("deep"), Path("labels"))
        rewrite(Path("deep"), lambda image: np.asarray(image.convert("L")).astype(np.uint16) * 16)
        rewrite(Path("labels"), lambda mask: np.asarray(mask) // 255 * 2)
        write_clips(Path("video"), frames=20)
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
    assert "plain: 1 done" in spcl("status") and "with 0.00 hours" in spcl("clean")

    for study in ("plain", "own-split"):
        assert not run_here(*STUDIES[study], f"study={study}", report=study == "plain")
        assert results_of(study) == before[study] and not Path("results", study, "previous").exists()
    Path(CELL, "knn.csv").unlink()
    assert not run_here(*STUDIES["plain"], "study=plain") and results_of("plain") == before["plain"]
    assert run_here(*STUDIES["plain"], "study=plain", "epochs=2", "methods=pcl", report=True)["pretrain"] == 1
    assert len(list(Path("results/plain").glob("previous/*/metrics.csv"))) == 1  # which a user may have edited

    for study, stretches in (("deep", 2), ("labels", 1), ("video", 2)):
        assert run_here(*STUDIES[study], f"study={study}")["pretrain"] == stretches
        (snapshot,) = Path("results", study, "previous").iterdir()
        assert results_of(study) | files_in(snapshot / "cells") == before[study]
    assert read_json(Path("results/video/data/video/images.json"))["details"]["duplicates"] == []
    spcl("clean", "results/video/previous", "--delete")
    spcl("clean", "--delete")
    assert not run_here(*STUDIES["video"], "study=video")

    with caplog.at_level("INFO", "spcl"):
        run_here(*BASE, "images=photos", "study=stopped", "seeds=5")
    assert "resuming in epoch 1" in caplog.text
    earlier = files_in(Path("out"), leaving_out=(".spcl-evaluate.json",))
    spcl("evaluate", CELL, "evaluations=knn", "--out", "out")
    assert [files_in(snapshot) for snapshot in Path("out/previous").iterdir()] == [earlier]
    spcl("export", CELL, "weights.safetensors")
