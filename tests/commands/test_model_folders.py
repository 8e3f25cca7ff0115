"""What `spcl finetune` and `spcl export` write is loaded by its own library, which gives spcl's answers."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import tiny
import torch
import transformers
from miniatures import write_photos
from PIL import Image
from safetensors.torch import load_file
from studies import run_here, spcl
from timm.models._hub import save_for_hf

from spcl.augment.views import normalise
from spcl.errors import UserError
from spcl.models.model_folder import write_model_folder
from spcl.models.reading import load_model
from spcl.packs.transform import Transform

pytestmark = pytest.mark.usefixtures("working_folder")
QUICK = ("image_size=32", "epochs=1", "gram_features=untrained", "silhouettes=grabcut", "device=cpu", "threads=1")
NAMES = ["ant", "moth", "wolf"]
PHOTO = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8))
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16, "image_size": 32}


def by_spcl(model):
    view = torch.tensor(Transform.of(model.view)(np.asarray(PHOTO))).permute(2, 0, 1)[None]
    return model.build().outputs(normalise(view / 255))


def by_timm(folder):
    network = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    images = timm.data.create_transform(**timm.data.resolve_model_data_config(network))(PHOTO)[None]
    return network(images), network.pretrained_cfg.get("label_names"), images


def with_new_head(argument, **keys):
    model = load_model(argument, keys)
    head = torch.nn.Linear(by_spcl(model).features.shape[1], 3).state_dict()
    return replace(model, classifier=head, history=replace(model.history, classes=NAMES), own_keys={}, rest={})


def test_the_folder_of_a_fine_tuning_is_a_model_with_its_scores_and_its_history():
    torch.save(tiny.classifier(3, "resnet18").state_dict() | {"classes": NAMES}, "model.pt")
    write_photos(Path("photos"), None, NAMES, train=4, val=1)
    keys = (
        "images=photos",
        "evaluations=test",
        "blend=1",
        "views=retextured",
        "mean=0.5",
        "std=0.4",
    )
    printed = spcl("finetune", "model.pt", *keys, *QUICK, "--out", "out")
    logits, names, _ = by_timm("out")
    assert names == NAMES
    for argument in ("out", "timm:local-dir:out"):
        model = load_model(argument, {})
        torch.testing.assert_close(by_spcl(model).logits, logits, rtol=1e-4, atol=1e-4)
        assert len(model.history.checksums) == 12 and model.history.saw_retextured
    (scores,) = {line for line in printed.splitlines() if line.strip().startswith("Fine-tuned ")}
    assert scores in Path("out/README.md").read_text() and "2 wolf" in Path("out/README.md").read_text()
    spcl("export", "out", "copy")
    assert scores in Path("copy/README.md").read_text()
    spcl("export", "out", "copy", "centre_crop=0.5", "--force")  # the scores are not of this crop
    assert scores not in Path("copy/README.md").read_text()


@pytest.mark.parametrize("name", ["README.md", "config.json"])
def test_force_replaces_no_file_of_a_folder_that_spcl_did_not_write(name):
    torch.save(tiny.build_backbone("small")[0].state_dict(), "model.pt")
    Path(name).write_text("mine")
    with pytest.raises(UserError, match=f"holds {name}"):
        spcl("export", "model.pt", ".", "--force")
    assert Path(name).read_text() == "mine"


def test_a_cell_is_exported_with_its_probe_and_onnxruntime_agrees_with_timm():
    onnxruntime = pytest.importorskip("onnxruntime")
    write_photos(Path("photos"), None, NAMES, train=4, val=1)
    run_here("images=photos", "backbone=timm:test_resnet", "methods=random", "evaluations=linear", *QUICK)
    (cell,) = Path("results/quick/cells/photos/random").glob("*/seed0")
    assert "which timm loads" in spcl("export", cell, "folder")
    logits, names, images = by_timm("folder")
    torch.testing.assert_close(logits, by_spcl(load_model(str(cell), {})).logits, rtol=1e-4, atol=1e-4)
    assert names == NAMES and "linear top1: " in Path("folder/README.md").read_text()
    spcl("export", "folder", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    np.testing.assert_allclose(session.run(None, {"images": images.numpy()})[0], logits.detach(), atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == NAMES
    with pytest.raises(UserError, match="--force"):
        spcl("export", cell, "folder")


@pytest.mark.parametrize("name", ["test_vit", "test_efficientnet", "test_convnext"])
def test_a_new_head_replaces_the_one_of_a_model_of_timm(name):
    save_for_hf(timm.create_model(name), "first", safe_serialization=True)
    model = with_new_head("timm:local-dir:first", image_size="64", centre_crop="0.8", crop_mode="squash")
    assert write_model_folder(Path("out"), model, "") == "timm"
    logits, names, _ = by_timm("out")
    torch.testing.assert_close(logits, by_spcl(model).logits, rtol=1e-4, atol=1e-4)
    assert names == NAMES


@pytest.mark.parametrize("kind", ["ViTForImageClassification", "ViTModel", "Dinov2Model"])
def test_a_model_of_transformers_with_a_new_head_is_a_classifier(kind):
    kind = getattr(transformers, kind)
    kind(kind.config_class(**VIT, patch_size=8)).save_pretrained("first")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("first")
    model = with_new_head("hf:first")
    assert write_model_folder(Path("out"), model, "") == "transformers"
    network = transformers.AutoModelForImageClassification.from_pretrained("out")
    logits = network(**transformers.AutoImageProcessor.from_pretrained("out")(PHOTO, return_tensors="pt")).logits
    torch.testing.assert_close(logits, by_spcl(model).logits, rtol=0, atol=2e-3)
    assert list(network.config.id2label.values()) == NAMES


def test_timm_passes_over_a_projection_and_a_head_that_does_not_fit_stays_apart():
    network = tiny.classifier(backbone="resnet18")
    network.fc = torch.nn.Sequential(torch.nn.Linear(512, 8), torch.nn.ReLU(), torch.nn.Linear(8, 4))
    torch.save(network.state_dict(), "moco.pt")
    model = load_model("moco.pt", {"image_size": "32"})
    write_model_folder(Path("out"), model, "")
    network.load_state_dict(load_file("out/model.safetensors"))
    torch.testing.assert_close(by_timm("out")[0], by_spcl(model).features, rtol=1e-4, atol=1e-4)

    levit = timm.create_model("levit_128s", depth=(1, 1, 1))
    levit.head.bn.running_mean += 1
    save_for_hf(levit, "levit", safe_serialization=True)
    model = with_new_head("timm:local-dir:levit")
    assert write_model_folder(Path("apart"), model, "") == "spcl" and not Path("apart/config.json").exists()
    torch.testing.assert_close(by_spcl(load_model("apart", {})).logits, by_spcl(model).logits)
