"""Kills, full disks and rival runs damage nothing."""

import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from browser import check_in_a_browser
from miniatures import save, write_photos
from studies import BIN, SMALL, command, read_rows, run_here, start_run

from spcl.devices import claim_slots
from spcl.files import read_json
from spcl.runner.graph import spec_file
from spcl.store.entries import Entry

BASE = (*SMALL, "images=photos", "masks=masks", "methods=spcl", "evaluations=linear")
LONG = (*BASE, "epochs=60", "warmup_epochs=0", "switch_epoch=100")
STUDY = Path("results/quick")


@pytest.fixture(autouse=True)
def folders(working_folder):
    write_photos(Path("photos"), Path("masks"))


def plan_run(*pairs):
    return start_run(*pairs)


def training_job(*pairs):
    """With its data packed: the command that carries out a one-segment study's training, and its entry."""
    run_here(*pairs, "methods=shapeproto", "epochs=1", "study=data")
    run = plan_run(*pairs)
    run.close()
    (job,) = [job for job in run.jobs.values() if job.stage == "pretrain"]
    name, entry = run.graph.name(job), Entry(run.plan.store, job.stage, job.key)
    return [sys.executable, "-m", "spcl.scripts", spec_file(run.folder, "pretrain", name)], entry


def stop_after_an_epoch(words):
    job = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
    assert any("epoch 2/" in line for line in job.stderr)
    job.terminate()
    return job.communicate()[1], job.returncode


def losses(study, epochs=60):
    return [row["loss"] for row in read_rows(f"results/{study}/cells/photos/spcl/e{epochs}/seed0/training.csv")]


def test_sigterm_saves_and_a_rerun_continues_to_the_same_result(caplog):
    words, entry = training_job(*LONG)
    message, status = stop_after_an_epoch(words)
    assert status and "Run again to continue" in message and not entry.folder.exists()
    with caplog.at_level("INFO", "spcl"):
        run_here(*LONG)
    assert "resuming in epoch" in caplog.text and "epoch 1/60" not in caplog.text
    run_here(*LONG, "study=straight", "store=other")
    assert losses("quick") == losses("straight")


@pytest.mark.slow
def test_two_processes_under_torchrun_save_on_sigterm_and_resume():
    pairs = (*LONG, "epochs=25", "gpus=2", "lr=0.0001")
    words, entry = training_job(*pairs, "gpus=1")
    plan_run(*pairs).close()
    message, status = stop_after_an_epoch(words)
    assert status and "Run again to continue" in message
    assert "resuming in epoch" in subprocess.run(words, stderr=subprocess.PIPE, text=True, check=True).stderr
    assert entry.record()["summary"]["processes"] == 2
    assert [int(row["epoch"]) for row in read_rows(entry.folder / "result.csv")] == list(range(1, 26))


@pytest.mark.slow
def test_sigkill_at_five_random_moments_changes_no_metric():
    pairs = (*LONG, "epochs=80", "checkpoint_seconds=0.2")
    moments, kills = random.Random(0), 0
    while kills < 5:
        run = subprocess.Popen(
            [BIN / "spcl", "run", "--verbose", *pairs], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        )
        # Counting lines, not seconds, spreads the kills over the whole run on a machine of any speed.
        lines = (line for line in run.stderr if "/80:" in line or "Finished jobid" in line or "Building DAG" in line)
        for _ in zip(range(moments.randint(1, 2 + 6 * kills)), lines, strict=False):
            pass
        time.sleep(moments.random() / 5)
        assert run.poll() is None, "the run should not have ended yet"
        family = psutil.Process(run.pid)
        family.suspend()
        for process in [*family.children(recursive=True), family]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        run.communicate()
        kills += 1
    command("spcl", "run", *pairs)
    run_here(*pairs, "study=undisturbed", "store=other", report=True)
    assert (STUDY / "metrics.csv").read_bytes() == Path("results/undisturbed/metrics.csv").read_bytes()
    assert losses("quick", 80) == losses("undisturbed", 80)


def test_a_full_disk_is_a_clear_message_and_the_last_checkpoint_survives():
    words, entry = training_job(*LONG)
    stop_after_an_epoch(words)
    saved = (entry.partial / "state.safetensors").read_bytes()
    limited = subprocess.run(["prlimit", "--fsize=100000", *words], stderr=subprocess.PIPE, text=True)
    assert limited.returncode and "The disk is full" in limited.stderr and "Traceback" not in limited.stderr
    assert (entry.partial / "state.safetensors").read_bytes() == saved and not entry.folder.exists()
    assert run_here(*LONG)["pretrain"] == 1


def test_a_second_run_of_a_study_is_refused_and_touches_nothing():
    run_here(*BASE)
    first = plan_run(*BASE)
    before = {path: path.read_bytes() for path in STUDY.rglob("*.json")}
    refused = command("spcl", "run", *BASE, "lr=0.5", check=False)
    first.close()
    assert refused.returncode and "Another run is working on results/quick" in refused.stdout
    assert {path: path.read_bytes() for path in STUDY.rglob("*.json")} == before


def test_a_job_waits_for_a_rival_that_makes_the_same_entry_and_takes_its_work():
    words, entry = training_job(*LONG, "epochs=2")
    with entry.lock():
        job = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        assert "another run on this store" in job.stderr.readline()
        job.send_signal(signal.SIGSTOP)
    run_here(*LONG, "epochs=2", "study=rival")
    job.send_signal(signal.SIGCONT)
    assert "already in the store" in job.communicate()[1] and job.returncode == 0


def test_editing_the_config_while_a_job_waits_does_not_alter_it():
    Path("config.yaml").write_text("lr: 0.01\n")
    words, entry = training_job(*LONG, "epochs=1")
    Path("config.yaml").write_text("lr: 0.9\n")
    subprocess.run(words, check=True)
    assert read_rows(entry.folder / "result.csv")[0]["lr"] == "0.01"


def test_a_loss_that_is_not_finite_gives_no_result_and_the_rest_is_reported():
    run_here(*BASE, "methods=random")
    failed = command("spcl", "run", *BASE, "methods=random,moco", "lr=1e30", check=False)
    assert failed.returncode and failed.stdout.count("stopped being finite") == 1
    assert failed.stdout.endswith("or set precision=fp32.\n") and "Error in rule" not in failed.stdout
    assert "Untrained" in failed.stdout and "Error in rule" in (STUDY / "logs/snakemake.log").read_text()
    assert {row["method"] for row in read_rows(STUDY / "metrics.csv")} == {"random"}
    assert "This study is unfinished" in (STUDY / "report.html").read_text()


def test_a_collapsed_run_is_marked_in_the_log_the_cell_and_the_report(caplog):
    for path in Path("photos/train").rglob("*.png"):
        save(np.zeros((36, 48, 3), np.uint8), path)  # nothing can tell these apart
    run_here(*BASE, "epochs=5", "key_momentum=0.5", report=True)
    assert "COLLAPSED" in caplog.text
    assert read_json(STUDY / "cells/photos/spcl/e5/seed0/linear.json")["details"]["collapsed"]
    assert "Training collapsed in S-PCL" in (STUDY / "report.html").read_text()
    check_in_a_browser(STUDY / "report.html")
    assert "†" in (STUDY / "tables/accuracy.md").read_text()


def test_parallel_jobs_take_a_gpu_each_and_one_that_dies_frees_its_own(tmp_path):
    code = "import sys, pathlib; from spcl.devices import claim_slots as claim; "
    code += "print(claim(['a', 'b', 'c'], 2, pathlib.Path(sys.argv[1])), flush=True); input()"
    other = subprocess.Popen(
        [sys.executable, "-c", code, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    assert other.stdout.readline() == "[0, 1]\n"
    assert claim_slots(["a", "b", "c"], 1, tmp_path) == [2]
    other.kill()
    assert claim_slots(["a", "b", "c"], 2, tmp_path) == [0, 1]
    other.communicate()
