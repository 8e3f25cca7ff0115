"""`spcl finetune`, studies with `init`, test sets, and the models of transformers and of `spcl.api`."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import timm
import tiny
import torch
from browser import check_in_a_browser, compile_tables, copied_command
from miniatures import write_ood, write_photos
from PIL import Image
from safetensors.torch import load_file
from studies import notes_of, read_rows, run_here, spcl, start_run
from torchvision import transforms

from spcl import api
from spcl.augment.views import MEAN, STD, normalise
from spcl.config.init import LoadOptions
from spcl.datasets.categories import unanswerable, wnids
from spcl.errors import UserError
from spcl.files import read_json
from spcl.models.reading import read_model
from spcl.packs.transform import Transform
from spcl.runner.study_state import saved_plan

QUICK = ("image_size=32", "epochs=2", "gram_features=untrained", "silhouettes=grabcut", "device=cpu", "threads=1")
OOD = ("edge/cat/cat1.png", "cue-conflict/cat/cat1-dog2.png", "cue-conflict/dog/dog1-oven2.png")
FINETUNE = ("finetune", "model.pt", "images=loose", "test=birds", "--ood", "ood", *QUICK)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("finetune")):
        torch.save({"state_dict": {f"module.{k}": v for k, v in tiny.classifier().state_dict().items()}}, "model.pt")
        write_photos(Path("loose"), classes=["any"], train=20, val=0)
        write_photos(Path("all-birds"), classes=["x", "goldfinch", "n01530575"], train=3, val=0)
        shutil.copytree("all-birds", "birds", ignore=shutil.ignore_patterns("x"))
        write_ood(Path("ood"), OOD)
        spcl(*FINETUNE, "blend=1", "--out", "whole")
    return folder


@pytest.fixture(autouse=True)
def within_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def metrics_of(out, method):
    rows = (row for row in read_rows(Path(out, "metrics.csv")) if row["method"] == method)
    return {(row["evaluation"], row["metric"]): row["value"] for row in rows}


def test_the_model_loads_strictly_and_scores_as_its_report_says(tmp_path):
    network, before = tiny.classifier(), tiny.classifier()
    network.load_state_dict(load_file("whole/model.safetensors"))
    assert not network.stem[0].weight.equal(before.stem[0].weight) and network.fc.weight.equal(before.fc.weight)
    view = [transforms.Resize(36), transforms.CenterCrop(32), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    for row in read_rows("whole/models/2-fine-tuned/test.csv"):
        logits = network(transforms.Compose(view)(Image.open(Path("birds", row["path"])))[None])
        assert row["prediction"] == wnids()[logits.argmax()]

    spcl("evaluate", "whole/model.safetensors", "test=birds", "--ood", "ood", "--out", tmp_path / "again")
    for name in ("test.csv", "ood.csv"):
        (again,) = tmp_path.glob(f"again/models/*/{name}")
        assert read_rows(again) == read_rows(f"whole/models/2-fine-tuned/{name}")
    dial = read_rows("whole/models/2-fine-tuned/dial.csv")
    at_one = [row["prediction"] for row in dial if row["blend"] == "1" and row["set"] == "birds"]
    assert at_one == [row["prediction"] for row in read_rows("whole/models/2-fine-tuned/test.csv")]
    assert "answered by its own head, among 1,000 classes" in Path("whole/report.html").read_text()
    check_in_a_browser(Path("whole/report.html"))


def test_the_command_of_a_blend_on_the_page_makes_that_model(tmp_path):
    page = Path("whole/report.html")
    spcl(*copied_command(page, "#tables-dial tr:has-text('blend 0.5') button"))
    start, whole = tiny.classifier().stem[0].weight.detach(), load_file("whole/model.safetensors")["stem.0.weight"]
    torch.testing.assert_close(load_file("whole-blend0.5/model.safetensors")["stem.0.weight"], (start + whole) / 2)
    (tuned,) = (row for row in read_rows("whole/tables/dial.csv") if row["Dial"] == "blend 1 (saved)")
    assert float(tuned["Top-1 change low"]) < float(tuned["Top-1 change"]) < float(tuned["Top-1 change high"])
    assert "when an image is drawn or retextured" in page.read_text() and "figures-training_views" in page.read_text()
    assert compile_tables(page, tmp_path) >= {"settings", "dial", "classes"}


def test_the_dial_trains_nothing_and_keeps_the_earlier_model(tmp_path):
    out = shutil.copytree("whole", tmp_path / "out")
    trainings = sorted(Path("store/pretrain").iterdir())
    spcl(*FINETUNE, "blend=0.25", "--out", out)
    assert sorted(Path("store/pretrain").iterdir()) == trainings
    start, whole = tiny.classifier().stem[0].weight.detach(), load_file("whole/model.safetensors")["stem.0.weight"]
    torch.testing.assert_close(load_file(out / "model.safetensors")["stem.0.weight"], 0.75 * start + 0.25 * whole)
    assert load_file(next(out.glob("previous/*/model.safetensors")))["stem.0.weight"].equal(whole)


def test_the_default_blend_is_the_same_with_and_without_test_sets_and_its_own_textures_are_marked(tmp_path):
    spcl(*FINETUNE, "--out", tmp_path / "tested")
    spcl("finetune", "model.pt", "images=loose", *QUICK, "--out", tmp_path / "plain")
    first, second = (load_file(tmp_path / name / "model.safetensors") for name in ("tested", "plain"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    flagged = {row["method"] for row in read_rows(tmp_path / "plain/metrics.csv") if "ignore textures" in row["flag"]}
    assert flagged == {"Fine-tuned"} and "nor DiST has judged" in (tmp_path / "plain/report.html").read_text()


def test_scores_on_edges_are_marked_after_drawn_views_and_retextured_ones_need_no_silhouettes(tmp_path):
    def marked(out):
        rows = (row for row in read_rows(Path(out, "metrics.csv")) if row["metric"].startswith("top1"))
        return {(row["method"], row["metric"]) for row in rows if "edges and silhouettes" in row["flag"]}

    assert marked("whole") == {("Fine-tuned", name) for name in ("top1_edge", "top1_partial", "top1_style_partial")}
    spcl(*FINETUNE, "epochs=1", "blend=1", "views=retextured", f"store={tmp_path}/store", "--out", tmp_path / "out")
    assert not marked(tmp_path / "out") and not (tmp_path / "store/extract_silhouettes").exists()


def test_max_loss_sets_the_blend(tmp_path):
    spcl(*FINETUNE, "max_loss=0.001", "--out", tmp_path / "out")
    chosen = read_json(tmp_path / "out/models/2-fine-tuned/training.json")["details"]
    assert chosen["expected_loss"] == 0.001 and chosen["blend"] < 0.5


def test_a_transformer_with_a_head_of_its_own_comes_back_whole(tmp_path):
    network = timm.create_model("test_vit", num_classes=7, img_size=32)
    torch.save(network.state_dict(), tmp_path / "vit.pt")
    spcl("finetune", tmp_path / "vit.pt", "backbone=timm:test_vit", "images=loose", *QUICK, "--out", tmp_path / "out")
    head = network.head.weight.clone()
    network.load_state_dict(load_file(tmp_path / "out/model.safetensors"))
    assert network.head.weight.equal(head) and "as it has no head" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model.pt", "Give images="),
        ("model.pt loose", "Name one model"),
        ("model.pt images=loose seeds=0,1", "makes one model"),
        ("model.pt images=loose blend=0,5", "as in 0.5"),
        ("model.pt images=loose methods=spcl", "no use for methods"),
        ("model.pt images=loose test=all-birds", "has the classes x,"),
        ("model.pt images=loose test=loose", "two or more class folders"),
        ("model.pt images=loose test=brids", "Did you mean 'birds'"),
    ],
)
def test_a_mistake_is_refused_before_any_work(words, message, tmp_path):
    with pytest.raises(UserError, match=message):
        spcl("finetune", *words.split(), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_users_model_file_is_not_replaced(tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(UserError, match="spcl did not write"):
        spcl(*FINETUNE, "--out", tmp_path)
    with pytest.raises(UserError, match="holds a fine-tuned model"):
        spcl("evaluate", "whole/model.safetensors", "test=birds", "--out", "whole")


def test_a_checkpoints_own_ten_classes_guide_its_fine_tuning(tmp_path):
    torch.save(tiny.classifier(10).state_dict(), tmp_path / "ten.pt")
    spcl(
        "finetune",
        tmp_path / "ten.pt",
        "images=loose",
        *QUICK,
        "epochs=1",
        "evaluations=dial",
        "--out",
        tmp_path / "out",
    )
    assert read_json(tmp_path / "out/models/2-fine-tuned/training.json")["details"]["has_head"]
    tiny.classifier(10).load_state_dict(load_file(tmp_path / "out/model.safetensors"))


def test_a_study_starts_every_method_from_init_and_shows_the_change(tmp_path):
    write_photos(tmp_path / "photos", tmp_path / "masks", ("x", "y", "z"))
    write_photos(tmp_path / "sketches", None, ("x", "y"), 2, 0)
    data = (f"images={tmp_path}/photos", f"masks={tmp_path}/masks", f"test={tmp_path}/sketches,birds", "ood=ood")
    keys = ("init=model.pt", "methods=distil,spcl,supervised,random", "evaluations=linear", "epochs=1", "study=tuned")
    assert any("test is skipped for supervised" in note for note in notes_of(*QUICK, *data, *keys))
    keys += ("methods=distil,spcl",)
    run_here(*QUICK, *data, *keys, report=True)
    study = Path("results/tuned")
    table = {row["Method"]: row for row in read_rows(study / "tables/accuracy.csv")}
    change = float(table["S-PCL"]["Linear top-1"]) - float(table["Initial"]["Linear top-1"])
    assert float(table["S-PCL"]["Linear top-1 change"]) == pytest.approx(change, abs=1e-3)
    assert metrics_of(study, "initial")["ood", "top1_edge"] == metrics_of("whole", "model.pt")["ood", "top1_edge"]
    tested = read_json(study / "cells/photos/distil/e1/seed0/test.json")
    heads = {name: about["head"] for name, about in tested["details"]["sets"].items()}
    assert heads == {"sketches": "the linear probe", "birds": "its own head"}
    assert any("trained on 4" in reason for reason in tested["details"]["flags"])  # the sketches are copies
    assert len(saved_plan("tuned").cells) == 3 and not run_here(*QUICK, *data, *keys)
    assert "pretrain" not in run_here(*QUICK, *data, *keys, "blend=0.5")
    spcl("clean", "--delete")
    spcl("export", next(study.glob("previous/*/cells/photos/distil/e1/seed0")), tmp_path / "earlier.safetensors")

    spcl("export", study / "cells/photos/spcl/e1/seed0", tmp_path / "spcl.safetensors")
    tiny.classifier().load_state_dict(load_file(tmp_path / "spcl.safetensors"))
    with pytest.raises(UserError, match="is in this study"):
        run_here(*QUICK, *data, *keys, f"init={study}/cells/photos/spcl/e1/seed0")
    again = (f"init={study}/cells/photos/distil/e1/seed0", "methods=supervised,random", "study=again")
    assert run_here(*QUICK, *data[:2], *keys, *again)["pretrain"] == 2
    run_here(*QUICK, *data[:2], *keys, "init=", "methods=random")
    assert [cell.method for cell in saved_plan("tuned").cells] == ["random"] and list(study.glob("previous/*/cells"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("methods=distil", "Give init=MODEL"),
        ("blend=0.5", "Give init=MODEL"),
        ("init=timm:x backbone=small", "decides"),
        ("init=model.pt methods=supervised blend=auto", "Give a number"),
        ("init=model.pt methods=supervised-shape-drawn mask_weight=1", "moves each object"),
    ],
)
def test_a_study_refuses_what_does_not_go_with_init(keys, message):
    with pytest.raises(UserError, match=message):
        run_here("images=loose", *keys.split())


@pytest.mark.parametrize(
    ("folders", "unknown"),
    [
        (["n01443537", "Great White Shark", "tiger_shark"], []),
        (["cat", "Dog", "oven"], []),
        (["cat", "goldfish", "tench"], ["cat"]),
        (["crane", "tench"], ["crane"]),  # a bird, and a machine
    ],
)
def test_which_folders_an_imagenet_head_can_answer(folders, unknown):
    assert unanswerable(folders, wnids()) == unknown


def test_a_head_answers_the_held_out_images_as_it_does_a_test_set(tmp_path):
    photos = write_photos(tmp_path / "photos", None, ("goldfinch", "n01530575"), train=4, val=3)
    keys = ("image_size=32", "evaluations=test,knn", "knn_neighbours=1", "threads=1")
    spcl(
        "evaluate",
        "model.pt",
        f"images={photos}",
        f"test={shutil.copytree(photos / 'val', tmp_path / 'val')}",
        *keys,
        "--out",
        tmp_path / "out",
    )
    ranks = {}
    for row in read_rows(tmp_path / "out/models/1-model-pt/test.csv"):
        ranks.setdefault(row["set"], {})[row["path"].removeprefix("val/")] = row["rank"]
    assert ranks["held-out"] == ranks["val"] and len(ranks["val"]) == 6


def test_a_module_scores_as_its_checkpoint_does_and_is_left_as_it_was(tmp_path):
    module = tiny.classifier().train()
    rows = api.evaluate(module, tmp_path, test=[Path("birds")], ood="ood", image_size=32, device="cpu", threads=1)
    assert module.training and module.fc.weight.requires_grad
    assert {row["evaluation"] for row in rows} == {"test", "ood"}
    assert read_rows(tmp_path / "models/1-sequential/test.csv") == read_rows("whole/models/1-model-pt/test.csv")

    class Flat(torch.nn.Conv2d):
        def forward(self, images):
            return super().forward(images).view(len(images), -1)

    rows = api.evaluate(
        Flat(3, 4, 16, 16),
        tmp_path / "flat",
        images="all-birds",
        evaluations="knn",
        image_size=32,
        threads=1,
        knn_neighbours=1,
    )
    assert {row["evaluation"] for row in rows} == {"knn"}
    with pytest.raises(UserError, match="classes= has 2 names, but Sequential tells 1,000"):
        api.evaluate(module, tmp_path, classes=["a", "b"], test="birds", image_size=32)


@pytest.mark.parametrize("kind", ["ViT", "ResNet"])
def test_a_model_of_transformers_answers_as_under_its_own_image_processor(kind, tmp_path):
    import transformers

    labels = {"id2label": {0: "n01530575", 1: "goldfinch", 2: "other"}}
    if kind == "ViT":
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
        network = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **sizes, **labels))
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], **labels)
        network = transformers.ResNetForImageClassification(config)
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    network.eval().save_pretrained(tmp_path / "saved")
    processor.save_pretrained(tmp_path / "saved")
    model, picture = read_model(f"hf:{tmp_path}/saved", LoadOptions())[0], Image.open("birds/goldfinch/0.png")
    view = torch.from_numpy(Transform.of(model.view)(np.asarray(picture))).permute(2, 0, 1)[None] / 255
    expected = network(**processor(picture, return_tensors="pt")).logits
    found = model.build().outputs(normalise(view))
    torch.testing.assert_close(found.logits, expected, atol=5e-3, rtol=0)
    assert found.features.shape == (1, 16)

    spcl("finetune", f"hf:{tmp_path}/saved", "images=loose", "test=birds", *QUICK[1:], "--out", tmp_path / "out")
    assert (
        load_file(tmp_path / "out/model.safetensors").keys() == load_file(tmp_path / "saved/model.safetensors").keys()
    )
    assert "its own head, among 3 classes" in (tmp_path / "out/report.html").read_text()


def test_the_settings_of_init_and_test_are_part_of_the_keys_that_they_bear_on():
    def keys(*pairs):
        plan = start_run(*QUICK, "images=loose", "init=model.pt", "test=birds", *pairs, real=False).plan
        return {Path(path).stem: job.key for path, job in plan.results.items() if "/distil/" in path}

    def changed(*pairs):
        return {name for name, key in keys(*pairs).items() if key != usual[name]}

    usual = keys()
    shutil.copytree("birds", "other/birds", ignore=shutil.ignore_patterns("0.png"), dirs_exist_ok=True)
    assert changed("blend=0.3") == {"training", "test"} and changed("test=other/birds") == {"test", "dial"}
    assert changed("training_size=24") == changed("mean=0.5", "std=0.25") == {"training", "test", "dial"}
    assert changed("views=drawn") == changed("views=retextured") == {"training", "test", "dial"}
    assert changed("max_loss=4") == {"training", "test"} and not changed("views=retextured,drawn")
