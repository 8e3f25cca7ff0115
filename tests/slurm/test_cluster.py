"""The SLURM profile on a real one-node cluster. `make test-slurm` starts one, and without one these fail."""

import re
import subprocess
import time

import pytest
from studies import BIN, read_rows, run_here

from spcl.paths import ROOT

pytestmark = pytest.mark.slurm
DEMO = ("methods=spcl", "epochs=6", "gram_steps=5", "evaluations=linear,knn,style", "checkpoint_seconds=9999")
POLL_OFTEN = (
    "--slurm-init-seconds-before-status-checks=1",
    "--seconds-between-status-checks=1",
    "--slurm-status-attempts=1",
)
PATIENCE = 600


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def test_the_demo_survives_scancel_and_equals_a_local_run(working_folder):
    assert slurm("sinfo", "--noheader", "--format=%t").strip() == "idle"
    words = [BIN / "snakemake", "--profile", "workflow/profiles/slurm", *POLL_OFTEN, "--directory", working_folder]
    output, logs = working_folder / "output", working_folder / "results/demo/logs/pretrain"
    with output.open("w") as file:
        run = subprocess.Popen([*words, "--config", *DEMO], cwd=ROOT, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + PATIENCE
        while not any("epoch 2/6" in log.read_text() for log in logs.glob("*1to4*.log")):
            assert run.poll() is None and time.monotonic() < deadline, output.read_text()[-6000:]
            time.sleep(0.1)
        (working_folder / "config.yaml").write_text("lr: 0.9\n")  # jobs that have yet to start must not see this
        running = slurm("squeue", "--noheader", "--format=%i %k")
        (job,) = [line.split()[0] for line in running.splitlines() if "pretrain" in line]
        asked = slurm("scontrol", "show", "job", job)
        slurm("scancel", job)
        assert run.wait(PATIENCE) == 0, output.read_text()[-6000:]
    finally:
        run.kill()
    assert re.search(r"(?s)TimeLimit=00:1\d:00.*CPUs/Task=1 .*MinMemoryNode=1\d{3}M", asked), asked
    (retried,) = [log.read_text() for log in logs.glob("*1to4*.log")]
    assert "resuming in epoch" in retried and "epoch 2/6" not in retried
    assert re.search(r"Group job \S+ \(jobs in lexicogr. order\):(?s:.*?)evaluate_linear", output.read_text())

    (working_folder / "config.yaml").unlink()
    run_here(*DEMO, "study=local", "store=local-store", report=True)
    assert read_rows("results/demo/metrics.csv") == read_rows("results/local/metrics.csv")
