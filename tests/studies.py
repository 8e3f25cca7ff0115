"""Running small studies: by the real Snakefile, or job by job in this process, which is many times quicker."""

import csv
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from typer.testing import CliRunner

from spcl.cli import app
from spcl.config.keys import parse_pairs
from spcl.paths import ROOT
from spcl.runner.in_process import run_jobs_left, write_reports
from spcl.runner.run import Run
from spcl.runner.scope import Scope
from spcl.runner.targets import choose_request

BIN = Path(sys.executable).parent
SMALL = (
    *("image_size=16", "batch_size=8", "batch_norm_groups=2", "queue_size=16", "clusters=2,3"),
    *("warmup_epochs=1", "switch_epoch=2", "epochs=3", "device=cpu", "threads=1"),
    *("gram_steps=2", "gram_features=untrained", "paintings=generated", "smoothgrad_samples=2"),
)


def start_run(*pairs, targets=(), retrain=(), forced=(), real=True):
    return Run(choose_request(parse_pairs(pairs), targets), targets, retrain, Scope(forced), real)


def run_here(*pairs, targets=(), retrain=(), report=False, forced=()):
    """As `api.run_study`, but a whole study's report, which is slow, is left out unless asked for.

    Returns how many jobs of each stage ran.
    """
    with closing(start_run(*pairs, targets=targets, retrain=retrain, forced=forced)) as run:
        run_jobs_left(run, cores=1)
        items = run.report_items if report or targets else []
        if report or targets:
            write_reports(run, has_failed=False)
    return Counter([job.stage for job in run.jobs.values()] + ["write_report"] * len(items))


def notes_of(*pairs):
    """What a run would say before it starts."""
    return start_run(*pairs, real=False).notes


def command(*words, folder=".", check=True, **options):
    """Run one of the installed programs, with nothing of its environment on PATH."""
    environment = os.environ | {"PATH": os.defpath, "HF_HUB_OFFLINE": "1"}
    words = [BIN / words[0], *words[1:]]
    done = subprocess.run(
        words, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert not check or done.returncode == 0, done.stdout[-6000:]
    return done


def spcl(*words):
    """What the command prints, run in this process."""
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def files_in(folder, leaving_out=()):
    """Each file's bytes, by its path within `folder`."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name.as_posix(): (folder / name).read_bytes() for name in names if not set(leaving_out) & set(name.parts)}


def snakemake(folder, *words, **options):
    return command("snakemake", "--cores", "2", "--directory", folder, *words, folder=ROOT, **options)


def rules_run(done):
    return Counter(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", done.stdout))


def examples_in(page, language="python"):
    """The code blocks of a page of the docs."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
