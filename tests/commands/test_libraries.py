"""spcl answers, image by image, as a model's own library does, and reads the files that those libraries' users save."""

import collections
import enum
import re
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import timm
import tiny
import torch
import torchvision
import transformers
from miniatures import write_photos
from PIL import Image
from studies import read_rows, run_here, spcl
from timm.models._hub import save_for_hf

from spcl import api
from spcl.commands.embed import on_device
from spcl.errors import UserError
from spcl.models.checkpoints import load_checkpoint, save_checkpoint
from spcl.models.reading import load_model
from spcl.packs.transform import Transform
from spcl.plan.init import describe_model
from spcl.report.page import _settings

pytestmark = pytest.mark.usefixtures("working_folder")
SIZES = [(64, 48), (50, 77), (45, 33), (90, 41)]
NAMES = ["ant", "moth", "wolf"]
LABELS = {"id2label": dict(enumerate(NAMES))}
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT |= {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
TEXT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 9}
SQUARE = {"height": 32, "width": 32}
CROP = {"size": {"shortest_edge": 37}, "crop_size": SQUARE}


@pytest.fixture
def pictures():
    torch.manual_seed(0)
    Path("pictures/ant").mkdir(parents=True)
    Path("pictures/moth").mkdir()
    noise = np.random.default_rng(0).integers(256, size=(len(SIZES), 9, 12, 3), dtype=np.uint8)
    pictures = [Image.fromarray(each).resize(size) for each, size in zip(noise, SIZES, strict=True)]
    for number, picture in enumerate(pictures):
        picture.save(f"pictures/{NAMES[number // 2]}/{number}.png")
    return pictures


def assert_same_answers(argument, logits, **keys):
    """To within a hundredth of how much the logits vary from image to image."""
    model = load_model(argument, keys)
    found = on_device(model, {"device": "cpu", "threads": 1}, with_head=True).embed(sorted(Path().glob("pictures/*/*")))
    assert model.history.classes == NAMES
    np.testing.assert_allclose(found, logits.detach(), rtol=0, atol=0.01 * logits.std(dim=0).max().item())


def awakened(network):
    """Untrained networks answer every image alike, until their norms have met images and their zeros are gone."""
    for weight in network.parameters():
        if not weight.any() or weight.abs().max() < 1e-4:
            torch.nn.init.normal_(weight, std=0.1)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    return network


def saved_for_transformers(network, processor):
    network.eval().save_pretrained("model")
    processor.save_pretrained("model")
    return transformers.AutoImageProcessor.from_pretrained("model")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test_resnet", {"interpolation": "nearest"}),
        ("test_vit", {"crop_mode": "squash"}),
        ("test_convnext", {"interpolation": "lanczos", "crop_pct": 0.8}),
    ],
)
def test_timm(name, options, pictures):
    network = timm.create_model(name, num_classes=3, pretrained_cfg_overlay=options).eval()
    torch.nn.init.normal_(network.get_classifier().weight)
    save_for_hf(network, "model", model_config={"label_names": NAMES}, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    logits = network(torch.stack(list(map(transform, pictures))))
    assert_same_answers("timm:local-dir:model", logits)
    if name == "test_resnet":
        spcl("export", "timm:local-dir:model", "out")
        wrapped = transformers.AutoModelForImageClassification.from_pretrained("out")
        wrapped.save_pretrained("wrapped")
        assert_same_answers("hf:wrapped", logits)


@pytest.mark.parametrize(
    ("family", "sizes", "processor", "options"),
    [
        ("ViT", VIT, "ViT", {"size": SQUARE}),
        ("ViT", VIT, "MobileViT", CROP),  # BGR
        ("DeiT", VIT, "EfficientNet", {"size": SQUARE, "resample": 0, "include_top": True}),  # it divides twice
        ("Dinov2", VIT, "Bit", CROP),
        ("Swin", {"embed_dim": 8, "depths": [1], "num_heads": [1], "initializer_range": 0.3}, "Levit", CROP),
        ("ResNet", {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]}, "ConvNext", {"size": CROP["size"]}),
    ],
)
def test_classifiers_of_transformers(family, sizes, processor, options, pictures):
    kind = getattr(transformers, f"{family}ForImageClassification")
    network = kind(kind.config_class(**sizes, **LABELS))
    processor = saved_for_transformers(network, getattr(transformers, f"{processor}ImageProcessor")(**options))
    logits = network(**processor(pictures, return_tensors="pt")).logits
    assert_same_answers("hf:model", logits)
    spcl("export", "hf:model", "out")
    inputs = transformers.AutoImageProcessor.from_pretrained("out")(pictures, return_tensors="pt")
    torch.testing.assert_close(kind.from_pretrained("out")(**inputs).logits, logits)
    if "MobileViT" in str(processor):
        spcl("evaluate", "hf:model", "test=pictures", "threads=1", "--out", "scored")
        answers = {row["path"]: row["prediction"] for row in read_rows(next(Path("scored").glob("models/*/test.csv")))}
        assert [answers[path] for path in sorted(answers)] == [NAMES[index] for index in logits.argmax(dim=1)]
        assert len(list(api.predict("hf:model", "pictures", image_size=48))) == len(pictures)


@pytest.mark.parametrize("family", ["CLIP", "Siglip", "ViTMAE", "IJepa"])
def test_backbones_of_transformers(family, pictures):
    kind = getattr(transformers, f"{family}Model")
    has_text = family in ("CLIP", "Siglip")
    network = kind(kind.config_class(**{"vision_config": VIT, "text_config": TEXT} if has_text else VIT))
    inputs = saved_for_transformers(network, transformers.CLIPImageProcessor(**CROP))(pictures, return_tensors="pt")
    if has_text:
        expected = network.vision_model(**inputs).pooler_output
    elif family == "ViTMAE":
        expected = kind.from_pretrained("model", mask_ratio=0.0)(**inputs).last_hidden_state[:, 0]
    else:
        expected = network(**inputs).last_hidden_state.mean(dim=1)
    encoder = api.load_encoder("hf:model")
    np.testing.assert_allclose(encoder.embed(sorted(Path().glob("pictures/*/*"))), expected.detach(), atol=1e-4)
    first, second = (encoder.backbone.outputs(inputs["pixel_values"]).maps for _ in range(2))
    assert first.equal(second)
    spcl("export", "hf:model", "out")
    torch.testing.assert_close(load_model("hf:out", {}).weights, load_model("hf:model", {}).weights)


def test_every_width_is_cropped_as_its_processor_does_and_the_page_names_that_processor():
    network = transformers.ViTModel(transformers.ViTConfig(**VIT))
    processor = saved_for_transformers(network, transformers.ConvNextImageProcessor(size={"shortest_edge": 32}))
    view = load_model("hf:model", {}).view
    for width in range(36, 44):
        pixels = np.random.default_rng(width).integers(256, size=(36, width, 3), dtype=np.uint8)
        expected = processor(Image.fromarray(pixels), do_rescale=False, do_normalize=False, return_tensors="pt")
        np.testing.assert_array_equal(Transform.of(view)(pixels), expected["pixel_values"][0].permute(1, 2, 0))
    shown = str(_settings(SimpleNamespace(page={}, datasets={"photos": {"recipe": view}})))
    assert "'center, by its ConvNextImageProcessor'" in shown


def test_a_model_of_several_labels_has_the_probabilities_of_its_pipeline(pictures):
    config = transformers.ViTConfig(**VIT, **LABELS, problem_type="multi_label_classification")
    saved_for_transformers(transformers.ViTForImageClassification(config), transformers.ViTImageProcessor(size=SQUARE))
    best = transformers.pipeline("image-classification", "model", device="cpu")(pictures[0])[0]
    (row,) = api.predict("hf:model", "pictures/ant/0.png")
    assert (row["prediction"], row["probability"]) == (best["label"], pytest.approx(best["score"], abs=0.01))
    assert load_model("hf:model", {}).build().config_with_head(["a", "b"])["config"]["problem_type"] is None


def test_a_processor_that_transformers_cannot_run_gets_a_message():
    network = transformers.ViTModel(transformers.ViTConfig(**VIT))
    saved_for_transformers(network, transformers.ConvNextImageProcessor(size=SQUARE))
    with pytest.raises(UserError, match=r"ConvNextImageProcessor.*preprocessor_config\.json"):
        load_model("hf:model", {})


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "squeezenet1_1", "regnet_y_400mf", "mnasnet0_5"])
def test_torchvision(name, pictures):
    transform = torchvision.models.get_model_weights(name).IMAGENET1K_V1.transforms()
    images = torch.stack(list(map(transform, pictures)))
    network = awakened(torchvision.models.get_model(name, num_classes=3))
    with torch.no_grad():
        network(images)
        logits = network.eval()(images)
    torch.save({"model": network.state_dict(), "classes": NAMES}, "model.pt")
    backbone = "timm:mobilenetv3_small_100" if "mobile" in name else name  # timm's has other keys
    assert_same_answers("model.pt", logits, backbone=backbone, mean=transform.mean, std=transform.std)


def test_any_classifier_of_torchvision_trains_and_loads_back():
    write_photos(Path("photos"), None, NAMES, train=4, val=1)
    keys = ("backbone=shufflenet_v2_x0_5", "methods=supervised", "evaluations=knn", "image_size=32", "epochs=1")
    run_here("images=photos", *keys, "device=cpu", "threads=1")
    spcl("export", "results/quick/cells/photos/supervised/e1/seed0", "out.safetensors")
    torchvision.models.shufflenet_v2_x0_5(num_classes=3).load_state_dict(load_model("out.safetensors", {}).weights)


def test_a_convnext_under_its_authors_keys_and_a_vit_that_pools_its_patches(pictures):
    def renamed(key):
        key = re.sub(r"stages\.(\d)\.downsample", r"downsample_layers.\1", key.replace("stem.", "downsample_layers.0."))
        for ours, theirs in ((".blocks.", "."), ("conv_dw", "dwconv"), ("mlp.fc", "pwconv"), ("head.norm", "norm")):
            key = key.replace(ours, theirs)
        return key.replace("head.fc", "head")

    for name, options, rename in (("test_convnext", {}, renamed), ("test_vit", {"global_pool": "avg"}, str)):
        network = timm.create_model(name, num_classes=3, **options).eval()
        torch.nn.init.normal_(network.get_classifier().weight)
        weights = {f"module.{rename(key)}": each for key, each in network.state_dict().items()}
        torch.save({"model": weights, "classes": NAMES}, "model.pt")
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        assert_same_answers("model.pt", network(torch.stack(list(map(transform, pictures)))), backbone=f"timm:{name}")
    with pytest.raises(UserError, match="holds no whole timm:test_resnet") as refusal:
        load_model("model.pt", {"backbone": "timm:test_resnet"})
    assert "backbone=" not in str(refusal.value)


class Options(dict):
    def __setitem__(self, key, value):
        Path("ran").touch()


class Steps(list):
    pass


class Mode(enum.Enum):
    TRAIN = 1


class Command:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize("is_zip", [True, False])
def test_settings_beside_the_weights_are_passed_over_and_none_of_their_code_runs(is_zip):
    weights = tiny.build_backbone("small")[0].state_dict()
    extras = {"best": np.float64(69.8), "curve": np.arange(3), "steps": Steps([1, 2]), "modes": {Mode.TRAIN: 1}}
    extras |= {"losses": collections.deque([1.0]), "counts": collections.defaultdict(int, a=1), "then": Command()}
    torch.save(Options(model=weights, config=Options(lr=0.1), **extras), "a.pt", _use_new_zipfile_serialization=is_zip)
    torch.testing.assert_close(load_model("a.pt", {}).weights, dict(weights))
    assert not Path("ran").exists()


def test_a_network_with_several_branches_gives_one_tensor_of_maps():
    network = timm.create_model("crossvit_tiny_240", depth=[[1, 1, 0]])
    save_for_hf(network, "model", safe_serialization=True)
    images = torch.randn(1, 3, 240, 240)
    maps = load_model("timm:local-dir:model", {}).build().outputs(images).maps
    assert maps.shape == (1, sum(each.numel() for each in network.forward_features(images)))


def test_a_layer_that_a_network_uses_twice_is_saved():
    layer = torch.nn.Linear(2, 2)
    weights = torch.nn.Sequential(layer, layer).state_dict()
    save_checkpoint(Path("a.safetensors"), weights, {})
    torch.testing.assert_close(load_checkpoint(Path("a.safetensors"))[0], dict(weights))


def test_a_new_upload_under_the_same_name_is_noticed(monkeypatch):
    latest = SimpleNamespace(commit_hash="")

    def upload(commit):
        latest.commit_hash = commit
        save_for_hf(timm.create_model("test_resnet"), commit, safe_serialization=True)
        return describe_model("timm:hf-hub:lab/net", {}, Path("store"), remember=True)

    def download(repo_id, filename, **_):
        return f"{latest.commit_hash}/{filename}"

    monkeypatch.setattr(timm.models._hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", download)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: latest)
    first = upload("aaa")
    assert first.revision == "lab/net@aaa" and "at revision aaa" in first.summary
    assert upload("aaa") == first  # it is not read again, or these new weights would show
    second = upload("bbb")
    assert second.revision == "lab/net@bbb" and second.fingerprint != first.fingerprint
