"""Every command of docs/tutorials/, as it is written, with small settings added and tiny models."""

import re
import shlex
from pathlib import Path

import pytest
import timm
import torch
from miniatures import picture, save, write_photos, write_stl10
from studies import SMALL, command, examples_in, read_rows, run_here, spcl

from spcl.commands.check import command as checking
from spcl.commands.check.measuring import Outcome
from spcl.models.backbones import build_backbone
from spcl.runner.timing import Rate

pytestmark = pytest.mark.usefixtures("working_folder")
HUB_MODEL, LOCAL_MODEL = "timm:resnet18.tv_in1k", "timm:local-dir:tiny"
QUICK = ("image_size=32", "silhouettes=grabcut", "device=cpu", "threads=1")


def commands_in(tutorial):
    """The words after `spcl` of each command, with a local model in place of the one that is downloaded."""
    text = "".join(examples_in(f"tutorials/{tutorial}.md", "sh")).replace("\\\n", "").replace(HUB_MODEL, LOCAL_MODEL)
    assert all(line.startswith("spcl ") for line in text.splitlines())
    return [shlex.split(line)[1:] for line in text.splitlines()]


def write_inputs():
    write_photos(Path("photos"), train=10, val=0)
    write_photos(Path("sketches"), train=2, val=0, suffix=".jpg")
    Path("tiny").mkdir()
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), "tiny", safe_serialization=True)


def test_a_table_of_the_paper(monkeypatch):
    plan, check, run, status, on_slurm = commands_in("paper")
    assert spcl(*plan).startswith(examples_in("tutorials/paper.md", "text")[0])

    shrunk = [*SMALL, f"stl10={write_stl10(Path(), 20, 10, 4)}", "backbone=small", "silhouettes=grabcut"]
    shrunk += ["probe_epochs=1", "evaluations=linear"]
    Path("config.yaml").write_text("".join(f"{pair.replace('=', ': ')}\n" for pair in shrunk))
    # tests/commands/test_check.py runs a check's jobs, each of which starts a process.
    passed = Outcome(Rate(1, 1, 1, 0))
    monkeypatch.setattr(checking, "_run_all", lambda jobs, *_: [(job, passed) for job in jobs.values()])
    assert "pretrain shapeproto" in spcl(*check)

    # The jobs run far sooner in this process. Snakemake finds them in the store.
    run_here("preset=paper", "study=ahead", "datasets=stl10", "methods=spcl,shapeproto")
    command("spcl", *run)
    assert len(read_rows("results/paper/tables/table6.csv")) == 2 and Path("results/paper/tables/table6.md").exists()
    assert re.search(r"paper: .*\b2 done", spcl(*status))

    asked = re.findall(r"rule pretrain:(?s:.*?)resources: (.*)", command("spcl", *on_slurm, "--dry-run").stdout)
    assert len(asked) == 2 * 5  # two new seeds, each a shared warm-up and two segments of each method
    assert all("slurm_account=lab" in each and "slurm_partition=gpu" in each for each in asked)


def test_a_classifier_for_your_own_classes():
    finetune, predict = commands_in("classifier")
    write_inputs()
    printed = spcl(*finetune, *QUICK, "epochs=1")
    assert all(title in printed for title in ("Plain fine-tuning", "Fine-tuned", "Linear top-1", "Top-1 on sketches"))

    spcl(*predict, "device=cpu", "threads=1")
    scored = read_rows("classifier/models/3-fine-tuned/test.csv")
    answers = [{row["path"]: row["prediction"] for row in rows} for rows in (read_rows("answers.csv"), scored)]
    assert len(answers[0]) == 6 and answers[0] == answers[1]
    exec(examples_in("tutorials/classifier.md")[0], names := {})
    assert names["classes"] == ["cat", "dog", "owl"]


def test_whether_a_model_sees_shape():
    alone, compared = commands_in("measure")
    write_inputs()
    torch.save(build_backbone("small")[0].state_dict(), "model.pt")
    save(picture(0, (9, 9))[0], Path("art/one.png"))
    shrunk = (*QUICK, "styles=art", "gram_steps=2", "gram_features=untrained", "smoothgrad_samples=2")

    spcl(*alone, *shrunk)
    metrics = {row["metric"] for row in read_rows("answer/metrics.csv")}
    assert {"top1_shuffled", "top1_smoothed", "conflict_by_shape", "conflict_by_texture", "shape_bias"} <= metrics
    spcl(*compared, *shrunk)
    rows = [row for row in read_rows("compared/metrics.csv") if row["metric"].endswith("top1_sketches")]
    assert len({row["method"] for row in rows}) == 2 and any(row["metric"].startswith("minus_") for row in rows)
