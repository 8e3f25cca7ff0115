"""The SLURM profile on a real one-node cluster. `make test-slurm` starts one, and without one these fail."""

import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from studies import BIN, read_rows, run_here

from spcl.paths import ROOT

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("working_folder")]
POLL_OFTEN = (
    "--slurm-init-seconds-before-status-checks=1",
    "--seconds-between-status-checks=1",
    "--slurm-status-attempts=1",
)
PATIENCE = 900
OUTPUT, LOGS = Path("output"), Path("results/demo/logs/pretrain")


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@contextmanager
def on_the_cluster(*pairs, flags=()):
    """Yields a function that waits for a line of S-PCL's training, holds that job still, and returns its id."""
    assert slurm("sinfo", "--noheader", "--format=%t").strip() == "idle"
    words = [BIN / "snakemake", "--profile", "workflow/profiles/slurm", *POLL_OFTEN, *flags, "--directory", Path.cwd()]
    with OUTPUT.open("w") as file:
        words += ["--config", "checkpoint_seconds=9999", *pairs]
        run = subprocess.Popen(words, cwd=ROOT, stdout=file, stderr=file)
    deadline = time.monotonic() + PATIENCE

    def hold_at(line):
        while not (logs := [log for log in LOGS.glob("shapes.spcl.*1to4*.log") if re.search(line, read(log))]):
            assert run.poll() is None and time.monotonic() < deadline, OUTPUT.read_text()[-6000:]
            time.sleep(0.02)
        ours = (each for each in psutil.process_iter(["cmdline"]) if "spcl.scripts" in (each.info["cmdline"] or ()))
        (training,) = (each for each in ours if str(logs[0]) in each.info["cmdline"])
        training.suspend()  # SLURM wakes a job before it signals it
        return training.environ()["SLURM_JOB_ID"]

    try:
        yield hold_at
        assert run.wait(PATIENCE) == 0, OUTPUT.read_text()[-6000:]
    finally:
        run.kill()


def read(log):
    try:
        return log.read_text()
    except FileNotFoundError:  # Snakemake removes it for each attempt
        return ""


def pre_empt(job):
    slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wait", "--wrap=true")
    assert "JobState=PREEMPTED" in slurm("scontrol", "show", "job", job)


def assert_equals_a_local_run(*pairs):
    run_here(*pairs, "study=local", "store=local-store", report=True)
    assert read_rows("results/demo/metrics.csv") == read_rows("results/local/metrics.csv")


def test_a_brief_study_survives_pre_emption_and_equals_a_local_run():
    study = ("methods=spcl", "epochs=6", "shapes_per_class=150", "evaluations=linear")
    with on_the_cluster(*study) as hold_at:
        job = hold_at("epoch 2/6")
        Path("config.yaml").write_text("lr: 0.9\n")  # jobs that have yet to start must not see this
        asked = slurm("scontrol", "show", "job", job)
        pre_empt(job)
    assert re.search(r"(?s)Requeue=0.*TimeLimit=00:1\d:00.*CPUs/Task=1 .*MinMemoryNode=1\d{3}M", asked), asked
    (retried,) = [log.read_text() for log in LOGS.glob("*1to4*.log")]
    assert "resuming in epoch" in retried and "epoch 2/6" not in retried
    assert re.search(r"Group job \S+ \(jobs in lexicogr. order\):(?s:.*?)evaluate_linear", OUTPUT.read_text())
    Path("config.yaml").unlink()
    assert_equals_a_local_run(*study)


def test_the_whole_demo_survives_pre_emption_and_a_time_limit_with_only_one_retry():
    """SLURM's least limit is a minute, so a training job is held still until it has outlasted that."""
    with on_the_cluster("max_minutes=1", flags=("--retries=1", "--jobs=2")) as hold_at:
        pre_empt(hold_at("epoch 2/6"))
        second = hold_at(r"(?s)resuming in epoch.*epoch 3/6")
        while "JobState=TIMEOUT" not in (asked := slurm("scontrol", "show", "job", second)):
            assert re.search("JobState=(RUNNING|COMPLETING)", asked), asked
            time.sleep(1)
    (last,) = [log.read_text() for log in LOGS.glob("shapes.spcl.*1to4*.log")]
    assert "resuming in epoch 4" in last
    limits = slurm("squeue", "--noheader", "--states=all", "--partition=test", "--format=%i %l").splitlines()
    assert {line.split()[1] for line in limits if int(line.split()[0]) >= int(second)} == {"1:00"}
    assert_equals_a_local_run()


def test_a_job_that_gets_nowhere_asks_for_more_memory_and_is_given_up():
    Path("photos/cat").mkdir(parents=True)
    Path("photos/cat/broken.png").write_text("no picture")
    words = [BIN / "spcl", "run", "images=photos", "methods=random", "--profile", "slurm", "--retries=1", *POLL_OFTEN]
    before = set(slurm("squeue", "--noheader", "--states=all", "--format=%i").split())
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode and "Unreadable images" in done.stderr
    jobs = [line.split() for line in slurm("squeue", "--noheader", "--states=all", "--format=%i %m").splitlines()]
    asked = [memory for job, memory in sorted(jobs, key=lambda each: int(each[0])) if job not in before]
    assert [each for each in asked if each != "2000M"] == ["3000M", "4500M"]  # the untrained network's is 2000M
