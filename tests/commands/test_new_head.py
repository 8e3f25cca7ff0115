"""`spcl finetune head=new`."""

from contextlib import chdir
from pathlib import Path
from statistics import fmean

import pytest
import timm
import tiny
import torch
from miniatures import write_photos
from PIL import Image
from studies import read_rows, spcl

from spcl.commands.evaluate.description import read_comparison
from spcl.commands.evaluate.output import _content
from spcl.errors import UserError
from spcl.report import curves
from spcl.report.score_table import ScoreTable

QUICK = ("image_size=32", "epochs=1", "device=cpu", "threads=1")
FINETUNE = ("finetune", "model.pt", "images=photos", "masks=masks", "head=new", "test=drawn", *QUICK)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("new_head")):
        torch.save(tiny.classifier(backbone="resnet18").state_dict(), "model.pt")
        write_photos(Path("photos"), Path("masks"), classes=["owl", "quoll"])
        write_photos(Path("drawn"), classes=["owl", "quoll"], train=4, val=0, suffix=".jpg")
        write_photos(Path("others"), classes=["owl", "yak"], train=2, val=0)
        write_photos(Path("loose"), classes=["any"], train=20, val=0)
        spcl(*FINETUNE, "plain=true", "--out", "out")
    return folder


@pytest.fixture(autouse=True)
def within_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_report_scores_the_head_that_timm_loads_beside_the_probe_and_plain_fine_tuning():
    rows = [row for row in read_rows("out/metrics.csv") if row["metric"] == "top1_drawn"]
    assert {row["method"]: row["answered_by"] for row in rows} == {
        "model.pt": "logistic probe",
        "Plain fine-tuning": "trained head",
        "Fine-tuned": "trained head",
    }
    model = timm.create_model("local-dir:out", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for name, images in (("test", "drawn"), ("linear", "photos")):
        for row in read_rows(f"out/models/3-fine-tuned/{name}.csv"):
            logits = model(transform(Image.open(Path(images, row["path"])))[None])
            assert row["prediction"] == model.pretrained_cfg["label_names"][logits.argmax()]


def test_a_single_epoch_has_a_curve_of_its_steps():
    (epoch,) = read_rows("out/models/3-fine-tuned/training.csv")
    losses = list(map(float, epoch["step_losses"].split()))
    assert len(losses) > 1 and fmean(losses) == pytest.approx(float(epoch["loss"]), rel=1e-3)
    folder = read_comparison(Path("out"))
    figure = curves.training(ScoreTable(folder), None, folder.rows_of("figures/training"))
    steps = [step / len(losses) for step in range(1, len(losses) + 1)]
    assert figure.axes[0].lines[-1].get_xydata().T.tolist() == [steps, losses]


def test_the_baseline_changes_nothing_in_the_model(tmp_path):
    assert "pretrain" not in spcl(*FINETUNE, "--out", tmp_path)
    assert _content(tmp_path / "model.safetensors") == _content(Path("out/model.safetensors"))


def test_classes_that_the_model_does_not_know_get_a_hint(tmp_path):
    words = ("images=photos", "masks=masks", "views=drawn", "blend=1", "evaluations=knn", *QUICK)
    assert "add head=new" in spcl("finetune", "model.pt", *words, "--out", tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("images=loose head=new", "head=new needs labels"),
        ("images=photos plain=true", "needs head=new"),
        ("images=photos head=new blend=0.5 views=drawn", "no use for views, blend"),
        ("images=photos head=new test=others", "lacks the test sets' classes yak"),
    ],
)
def test_a_mistake_is_refused_before_any_work(words, message, tmp_path):
    with pytest.raises(UserError, match=message):
        spcl("finetune", "model.pt", *words.split(), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
