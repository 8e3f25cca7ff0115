"""`spcl evaluate`, `export` and `embed`, and the Python API, on a small study's cells."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from browser import check_in_a_browser
from miniatures import picture, rewrite, save, write_ood, write_photos
from PIL import Image
from safetensors.torch import load_file
from studies import SMALL, examples_in, read_rows, run_here, spcl

from spcl import api
from spcl.datasets.stimuli import read_trials
from spcl.errors import UserError
from spcl.files import read_json
from spcl.models.encoder import Encoder

CELL = "results/quick/cells/photos/spcl/e2/seed0"
COMPOSED = "results/quick/cells/photos/simclr-background/e2/seed0"
DATA = ("images=photos", "masks=masks", "gram_steps=2", "gram_features=untrained", "paintings=generated")
OOD = ("edge/cat/cat1.png", "edge/dog/dog1.png", "edge/oven/oven1.png", "cue-conflict/cat/cat1-dog2.png")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("study")):
        write_photos(Path("photos"), Path("masks"))
        write_ood(Path("ood"), OOD)
        methods = ("methods=spcl,simclr-background", "epochs=2", "evaluations=linear,knn,cues,ood", "ood=ood")
        run_here(*SMALL, *DATA, *methods, "image_size=32", "knn_neighbours=1")
    return folder


@pytest.fixture(autouse=True)
def within_the_study(study, monkeypatch):
    monkeypatch.chdir(study)


def metrics_in(folder, method):
    rows = [
        row for row in read_rows(folder / "metrics.csv") if row["method"] == method and "minus_" not in row["metric"]
    ]
    return {(row["evaluation"], row["metric"]): float(row["value"]) if row["value"] else None for row in rows}


def test_several_models_give_one_report_with_the_studys_own_numbers(tmp_path):
    checkpoint, out = Path("epoch=1-<b>&.safetensors"), tmp_path / "out"
    spcl("export", CELL, checkpoint)
    printed = spcl(
        "evaluate", CELL, COMPOSED, checkpoint, *DATA, "knn_neighbours=1", "threads=1", "--ood", "ood", "--out", out
    )
    assert "tensors of an exported small. It sees 32 px" in printed and "Shape bias" in printed
    cell, exported = metrics_in(out, "quick/photos/spcl/e2/seed0"), metrics_in(out, str(checkpoint))
    assert cell == exported and {name for name, _ in cell} == {"linear", "knn", "style", "cues", "ood"}
    for name in ("linear", "knn", "cues", "ood"):
        own = read_json(Path(CELL, f"{name}.json"))["metrics"]
        assert {metric: cell[name, metric] for metric in own} == pytest.approx(own)
    table = read_rows(out / "tables/cues.csv")
    assert {row["Model"]: row["Flattered"] for row in table if row["Flattered"]} == {
        "quick/photos/simclr-background/e2/seed0": "Background swapped"
    }
    assert [row["By shape"] for row in table] == sorted((row["By shape"] for row in table), key=float, reverse=True)
    withheld = [row for row in read_rows(out / "metrics.csv") if row["metric"] == "shape_bias"]
    assert len(withheld) == 6 and all(not row["value"] and row["flag"] for row in withheld)
    page = (out / "report.html").read_text()
    assert "trained on composites" in page and "lacks 15 of the 17 sets" in page and "<b>&" not in page
    assert check_in_a_browser(out / "report.html") == 8

    shutil.copy(checkpoint, out / "models/mine.safetensors")
    spcl("evaluate", CELL, "--ood", "ood", "--out", out)  # by its own probe, in place of the last report
    assert metrics_in(out, "quick/photos/spcl/e2/seed0") == {
        key: cell[key] for key in cell if key[0] == "ood" and key[1] != "clean_top1"
    }
    assert cell["ood", "clean_top1"] == cell["linear", "top1"]
    assert not (out / "tables/cues.csv").exists() and len(list((out / "models").iterdir())) == 2
    assert (out / "models/mine.safetensors").read_bytes() == checkpoint.read_bytes()


@pytest.mark.parametrize("name", ["evaluation.json", "tables/accuracy.csv"])
def test_a_users_file_is_never_replaced(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match=f"has {name}, which spcl did not write"):
        spcl("evaluate", CELL, "evaluations=knn", "--out", tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["{}"]


def test_a_cell_alone_is_scored_on_its_own_images(tmp_path):
    spcl("evaluate", CELL, "evaluations=knn,fusion", "--out", tmp_path)
    found = metrics_in(tmp_path, "quick/photos/spcl/e2/seed0")
    assert found["knn", "top1"] == pytest.approx(read_json(Path(CELL, "knn.json"))["metrics"]["top1"])
    assert found["fusion", "top1_photograph"] == pytest.approx(read_json(Path(CELL, "linear.json"))["metrics"]["top1"])


def test_held_out_images_that_a_model_has_met_are_marked(tmp_path):
    for split, number in (("train", 1), ("val", 2)):
        for wnid, name in (("n01440764", "cat"), ("n02102040", "dog")):
            (tmp_path / "own" / split / wnid).mkdir(parents=True)
            shutil.copy(f"photos/{split}/{name}/0.png", tmp_path / "own" / split / wnid / f"{wnid}_{number}.png")
    spcl("export", COMPOSED, tmp_path / "a.safetensors")
    printed = spcl("evaluate", tmp_path / "a.safetensors", *DATA, "evaluations=cues", "--out", tmp_path / "a")
    assert "it was trained on composites" in printed
    torch.save(load_file(tmp_path / "a.safetensors"), tmp_path / "a.pt")  # which says nothing of its training
    for name, is_marked in (("a.safetensors", False), ("a.pt", True)):
        keys = (f"images={tmp_path}/own", "evaluations=knn", "image_size=32")
        printed = spcl("evaluate", tmp_path / name, *keys, "--out", tmp_path / "a")
        assert ("may have been trained on ImageNet, and 2 held-out images" in printed) == is_marked


def test_a_cells_training_images_are_known_under_any_name_and_its_names_on_others_are_not(tmp_path):
    for label, name in enumerate(("cat", "dog")):
        save(picture(label, (4, 0))[0], tmp_path / f"other/train/{name}/9.png")
        save(picture(label, (4, 1))[0], tmp_path / f"other/val/{name}/0.png")
    shutil.copy("photos/train/cat/0.png", tmp_path / "other/val/cat/renamed.png")
    save(Image.open("photos/train/dog/1.png").resize((96, 72)), tmp_path / "other/val/dog/larger.jpg", quality=85)
    for _ in ("fresh", "cached"):
        printed = spcl("evaluate", CELL, f"images={tmp_path}/other", "evaluations=knn", "--out", tmp_path / "out")
        assert "it was trained on 2 of the held-out images" in printed
    rows = read_rows(next(tmp_path.glob("out/models/*/knn.csv")))
    assert {row["path"] for row in rows if row["leaked"] == "True"} == {"val/cat/renamed.png", "val/dog/larger.jpg"}
    top1, unleaked, *_ = read_rows(tmp_path / "out/metrics.csv")
    assert "2 of the 4 scored images have no known leak" in top1["flag"] and not unleaked["flag"]
    right = [row["label"] == row["prediction"] for row in rows if row["leaked"] == "False"]
    assert (unleaked["metric"], float(unleaked["value"])) == ("unleaked_top1", 50 * sum(right))
    spcl("export", CELL, exported := tmp_path / "a.safetensors")
    printed = spcl("evaluate", exported, f"images={tmp_path}/other", "evaluations=knn", "--out", tmp_path / "out")
    assert "it was trained on 2 of the held-out images" in printed


def test_scoring_never_uses_tf32(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    spcl("evaluate", CELL, "--ood", "ood", f"store={tmp_path}/store", "--out", tmp_path / "out")
    assert not torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{CELL} images=photos lr=1", "trains nothing, and has no use for lr"),
        (f"{CELL} imagse=photos", "Did you mean 'images'"),
        (f"{CELL} {CELL}/ images=photos", "named twice"),
        (f"{CELL} images=photos evaluations=ami", "is of a training run"),
        (f"{CELL} images=photos/val/cat", "no class folders"),
        (f"{CELL} datasets=shapes --ood ood", "its classes reach none of the benchmark's categories"),
        (f"{CELL[:-1]}1 images=photos", "Did you mean 'seed0'"),
        ("photos images=photos", "not a cell's folder"),
        ("images=photos", "Name a model"),
        ("timm:resnet18.a1_in1 images=photos", "Did you mean 'resnet18.a1_in1k'"),
    ],
)
def test_a_mistake_stops_before_anything_is_written(words, message, tmp_path):
    with pytest.raises(UserError, match=message):
        spcl("evaluate", "--out", tmp_path / "out", *words.split())
    assert not (tmp_path / "out").exists()


def test_a_timm_transformer_answers_the_benchmark_by_its_own_head(tmp_path):
    import timm
    from timm.models._hub import save_for_hf

    model = timm.create_model("test_vit")
    model.head.bias.data[404] = 50  # ImageNet's airliner
    save_for_hf(model, tmp_path / "vit", safe_serialization=True)
    words = ("evaluations=linear,smoothgrad", "smoothgrad_samples=1", "gram_crop=32", "threads=1", "--ood", "ood")
    printed = spcl("evaluate", f"timm:local-dir:{tmp_path}/vit", *DATA, *words, "--out", tmp_path / "out")
    assert "read in ImageNet's class order. It sees 160 px" in printed and "by its own head" in printed
    assert [row["answer"] for row in read_rows(next(tmp_path.glob("out/models/*/ood.csv")))] == ["airplane"] * 4
    assert len(read_rows(next(tmp_path.glob("out/models/*/linear.csv")))) == 9


def test_resnet50_gives_its_recorded_answers(shared, tmp_path):
    """One image of each category and set. All 432 take half a minute."""
    for name, category in (
        (n, c) for n in ("edge", "silhouette", "cue-conflict") for c in (shared / "data/ood" / n).iterdir()
    ):
        (tmp_path / "ood" / name / category.name).mkdir(parents=True)
        shutil.copy(min(category.iterdir()), tmp_path / "ood" / name / category.name)
    try:
        spcl("evaluate", "timm:resnet50.tv_in1k", "threads=1", "--ood", tmp_path / "ood", "--out", tmp_path / "out")
    except UserError as error:
        if "Cannot get the weights" in str(error):
            pytest.skip(str(error))
        raise
    rows = read_rows(next((tmp_path / "out").glob("models/*/ood.csv")))
    for row in rows:
        recorded = read_trials(
            row["set"], shared / f"data/ood/answers/{row['set']}/{row['set']}_resnet50_session-1.csv"
        )
        assert row["answer"] == recorded[Path(row["path"]).name]
    assert len(rows) == 48


def test_an_exported_resnet18_loads_into_torchvisions_and_gives_embeds_features(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    few = write_photos(Path("few"), classes=("a", "b"), train=2, val=1)
    keys = ("backbone=resnet18", "image_size=224", "batch_size=4", "epochs=1", "methods=simclr", "evaluations=ami")
    run_here(*SMALL, "images=few", *keys)
    cell = "results/quick/cells/few/simclr/e1/seed0"
    spcl("export", cell, "spcl.safetensors")
    spcl("embed", cell, few, "features.npz", "threads=1")
    exec(examples_in("python.md")[0], names := {})
    assert names["missing"] == ["fc.weight", "fc.bias"] and names["_"] == []
    with np.load("features.npz") as saved, torch.no_grad():
        views = torch.stack([names["transform"](Image.open(few / path)) for path in saved["paths"]])
        np.testing.assert_allclose(saved["features"], names["network"](views), atol=1e-5)
        np.testing.assert_allclose(saved["features"], api.load_encoder(cell)(views), atol=1e-5)
        assert saved["features"].shape == (6, 512) and saved["paths"][0] == "train/a/0.png"
    with pytest.raises(UserError, match=r"exists\. Choose another name, or add --force"):
        spcl("embed", cell, few, "features.npz")
    shutil.rmtree("store")
    with pytest.raises(UserError, match="spcl run --retrain"):
        spcl("export", cell, "again.safetensors")


def test_embed_reads_deep_images_in_the_range_that_the_cell_was_trained_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rewrite(write_photos(Path("deep")), lambda image: np.asarray(image.convert("L")).astype(np.uint16) * 257)
    run_here(*SMALL, "images=deep", "methods=random", "evaluations=ami")
    dim = picture(0, (1,))[0][..., 0] // 4
    save(dim, Path("eight.png"))
    save(dim.astype(np.uint16) * 257, Path("sixteen.png"))
    encoder = api.load_encoder("results/quick/cells/deep/random/e3/seed0")
    np.testing.assert_array_equal(encoder.embed(["sixteen.png"]), encoder.embed(["eight.png"]))


def test_the_shape_term_trains_an_encoder_in_the_documented_loop():
    exec(examples_in("python.md")[3].replace("(25, 50, 100)", "(3, 5)"), names := {})
    torch.manual_seed(0)
    data, encoder = tiny.packs(), Encoder("small", 8)
    images, masks = (torch.from_numpy(data[name].pixels) for name in ("images", "masks"))
    loader, indices = [(images / 255, torch.arange(50))] * 10, torch.arange(50)
    optimiser = torch.optim.Adam(encoder.parameters(), 0.003)
    term = names["train"](encoder, optimiser, loader, masks, lambda _: 0, epochs=2, size=32)
    assert term(encoder(images / 255), indices) < 0.8 * term(encoder(images / 255), indices.roll(1))


def test_the_shape_term_is_equation_3():
    term = api.ShapeProtoNCE(clusters=[2], temperature=0.5)
    term.update(torch.tensor([[2.0, 0], [3, 0], [0, 1], [0, 5]]))
    assert term(torch.tensor([[7.0, 0]]), torch.tensor([1])).item() == pytest.approx(np.log(1 + np.exp(-2)))
    masks = torch.rand(2, 8, 8) > 0.5
    for form in (masks.float(), masks.byte(), 255 * masks.byte()[:, None]):
        torch.testing.assert_close(api.silhouette_views(form, 8), api.silhouette_views(masks, 8))
