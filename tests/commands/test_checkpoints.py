"""Checkpoints in the forms that other programs save."""

import argparse
import copy
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from omegaconf import OmegaConf
from safetensors.torch import save_file
from scipy.ndimage import gaussian_filter
from torch import nn

from spcl.augment.views import normalise
from spcl.config.init import LoadOptions
from spcl.errors import UserError
from spcl.models.pretrained import OwnHead
from spcl.models.reading import read_model

pytestmark = pytest.mark.usefixtures("working_folder")


def read(argument, **options):
    return read_model(str(argument), LoadOptions(**options))[0]


def leave_a_mark():
    Path("code ran").touch()


class Settings:
    def __reduce__(self):
        return leave_a_mark, ()


@pytest.fixture(scope="module")
def networks():
    """The one to take, and another."""
    torch.manual_seed(0)
    return [torchvision.models.resnet18(num_classes=7).eval() for _ in range(2)]


def saved(**parts):
    return nn.ModuleDict(parts).state_dict()


def headless(network):
    network = copy.deepcopy(network)
    network.fc = nn.Identity()
    return network


def numbered(network):
    return nn.Sequential(*list(network.children())[:-1])


def as_moco(own, other, path):
    state = saved(module=nn.ModuleDict({"encoder_q": own, "encoder_k": other})) | {"module.queue": torch.ones(8, 4)}
    torch.save(
        {"epoch": 200, "args": argparse.Namespace(lr=1), "state_dict": state},
        path,
        _use_new_zipfile_serialization=False,
    )


def as_lightly(own, other, path):
    from lightly.models.modules import MoCoProjectionHead

    parts = {"backbone_momentum": numbered(other), "backbone": numbered(own), "head": MoCoProjectionHead(512, 8, 4)}
    torch.save({"state_dict": saved(**parts), "hyper_parameters": {"args": argparse.Namespace(lr=1)}}, path)


def as_solo_learn(own, other, path):
    state = saved(backbone=headless(own), momentum_backbone=headless(other), classifier=nn.Linear(512, 3))
    torch.save(
        {"state_dict": state, "hyper_parameters": {"cfg": OmegaConf.create({"a": {"b": [1]}}), "own": Settings()}}, path
    )


def as_compiled(own, other, path):
    torch.save(saved(_orig_mod=own), path)


def as_safetensors(own, other, path):
    save_file({name: each for name, each in own.state_dict().items() if "tracked" not in name}, path)


@pytest.mark.parametrize(
    ("save", "account"),
    [
        (
            as_moco,
            "under state_dict.module.encoder_q.*; left state_dict.module.encoder_k.* (122), state_dict.module.enc",
        ),
        (as_lightly, "120 tensors of a resnet18, under state_dict.backbone.*; left state_dict.backbone_momentum.*"),
        (as_solo_learn, "left state_dict.classifier.* (2), state_dict.momentum_backbone.* (120)"),
        (as_compiled, "under *; left fc.* (2)"),
        (as_safetensors, "100 tensors of a resnet18"),
    ],
)
def test_each_form_gives_the_trained_networks_features_and_runs_no_code(save, account, networks):
    path, images = Path("a.safetensors" if save is as_safetensors else "a.ckpt"), torch.randn(2, 3, 32, 32)
    save(*networks, path)
    taken = read(path)
    assert account in taken.summary and not Path("code ran").exists()
    found = taken.build()(images)
    torch.testing.assert_close(found, headless(networks[0])(images))


def test_a_deeper_resnet_is_never_cut_down_to_a_shallower_one():
    state = torchvision.models.resnet34().state_dict()
    torch.save(state, "a.pt")
    assert read("a.pt").config["backbone"] == "resnet34"
    with pytest.raises(UserError, match=r"layer1\.2\.conv1\.weight is surplus"):
        read("a.pt", backbone="resnet18")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer3.1.bn2.running_var": None}, "layer3.1.bn2.running_var is missing"),
        ({"conv1.weight": torch.zeros(64, 3, 3, 3)}, r"conv1.weight is \(64, 3, 3, 3\), not \(64, 3, 7, 7\)"),
        ({"layer1.0.se.weight": torch.zeros(1)}, "se.weight is surplus"),
        ({"bn1.bias": torch.full((64,), torch.nan)}, "not finite, in backbone.bn1.bias"),
        ({"conv1.weight": None}, "holds no whole network.* backbone.conv1.weight is missing"),
    ],
)
def test_a_network_that_is_not_whole_is_refused(change, message, networks):
    state = networks[0].state_dict() | change
    torch.save({f"backbone.{name}": each for name, each in state.items() if each is not None}, "a.pt")
    with pytest.raises(UserError, match=message):
        read("a.pt")


def test_a_broken_network_never_gives_way_to_its_momentum_copy(networks):
    state = saved(encoder_q=networks[0], encoder_k=networks[1])
    del state["encoder_q.bn1.bias"]
    torch.save(state, "a.pt")
    with pytest.raises(UserError, match=r"encoder_q\.bn1\.bias is missing"):
        read("a.pt")


def test_two_equal_candidates_need_a_choice(networks):
    torch.save(saved(left=networks[0], right=networks[1]), "a.pt")
    with pytest.raises(UserError, match=r"'left' and 'right'\. Choose one with --prefix"):
        read("a.pt")
    assert torch.equal(read("a.pt", prefix="right").weights["conv1.weight"], networks[1].conv1.weight)


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04 and no more"])
def test_a_file_that_is_no_checkpoint_is_refused(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match="damaged, or is not a checkpoint"):
        read(name)


def frozen(typed, with_own_head=False, **hints):
    model = read(typed, **hints)
    return model, OwnHead(model.build()) if with_own_head else model.build()


def trained_vit(**options):
    model = timm.create_model("test_vit", **options).eval()
    for weight in model.head.parameters():
        nn.init.normal_(weight)
    return model


def test_the_main_network_is_taken_beside_a_best_one_or_a_larger_teacher(networks):
    own, other = (network.state_dict() for network in networks)
    larger = torchvision.models.resnet34().state_dict()
    for checkpoint in ({"model": own, "best_model": other}, {"student": own, "teacher": larger}):
        torch.save(checkpoint, "a.pt")
        assert torch.equal(read("a.pt").weights["conv1.weight"], own["conv1.weight"])


def test_an_averaged_copy_is_named_and_can_be_chosen(networks):
    torch.save({"state_dict": networks[0].state_dict(), "state_dict_ema": networks[1].state_dict()}, "a.pt")
    assert "also holds a whole network under 'state_dict_ema'" in read("a.pt").summary
    for prefix, network in ((None, networks[0]), ("state_dict", networks[0]), ("state_dict_ema", networks[1])):
        assert torch.equal(read("a.pt", prefix=prefix).weights["conv1.weight"], network.conv1.weight)
    with pytest.raises(UserError, match=r"no network under --prefix ema\. It has one under 'state_dict' and"):
        read("a.pt", prefix="ema")


def test_dino_is_scored_by_its_teacher(networks):
    student = saved(module=nn.ModuleDict({"backbone": headless(networks[0])}))
    torch.save({"student": student, "teacher": saved(backbone=headless(networks[1]))}, "a.pt")
    for prefix, network in ((None, networks[1]), ("teacher", networks[1]), ("student", networks[0])):
        assert torch.equal(read("a.pt", prefix=prefix).weights["conv1.weight"], network.conv1.weight)


def test_a_head_of_imagenets_size_is_taken_and_no_other(networks):
    head = {"fc.weight": torch.randn(1000, 512), "fc.bias": torch.randn(1000)}
    torch.save({f"module.{key}": each for key, each in (networks[0].state_dict() | head).items()}, "a.pt")
    torch.save(networks[0].state_dict(), "b.pt")
    torch.save(torchvision.models.resnet18().state_dict(), "untrained.pt")
    classifier, other, untrained = (read(name) for name in ("a.pt", "b.pt", "untrained.pt"))
    assert torch.equal(classifier.classifier["weight"], head["fc.weight"]) and len(classifier.history.classes) == 1000
    assert not other.classifier and not other.history.classes and not untrained.history.classes


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (0.5, 0.5), (0, 1 / 255), (0.45, 0.226)])
def test_a_network_made_for_other_inputs_is_refused_until_they_are_given(mean, std, networks):
    network, images = headless(networks[0]), torch.rand(2, 3, 32, 32)
    fields = gaussian_filter(np.random.default_rng(0).normal(size=(8, 4, 64, 64)), (0, 0, 4, 4), mode="wrap")
    photographs = torch.from_numpy(3 * fields[:, :1] + fields[:, 1:]).float()
    photographs = 0.45 + 0.226 * photographs / photographs.std()
    network.bn1.running_var = network.conv1((photographs - mean) / std).var(dim=(0, 2, 3)).detach()
    torch.save(network.state_dict(), "a.pt")
    if std == 0.226:
        assert "mean" not in read("a.pt").config
        with pytest.raises(UserError, match="Leave out mean= and std="):
            read("a.pt", mean=[0] * 3, std=[1] * 3)
    else:
        with pytest.raises(UserError, match=r"made for other inputs.* mean= and std="):
            read("a.pt")
    found = frozen("a.pt", mean=[mean] * 3, std=[std] * 3)[1](normalise(images.clone()))
    torch.testing.assert_close(found, network((images - mean) / std), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("text", ["0.5", "0.5,0.5,0.5", "[0.5, 0.5, 0.5]", "(.5 .5 .5)"])
def test_a_normalisation_as_people_type_it(text):
    assert LoadOptions.of({"mean": text, "std": "1"}) == LoadOptions(mean=[0.5] * 3, std=[1] * 3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mean": "0.5"}, "Give both"),
        ({"mean": "0,5", "std": "0,5"}, "one number, or three"),
        ({"mean": "123.7,116.3,103.5", "std": "58.4"}, "Divide those for 0 to 255"),
        ({"mean": "0", "std": "0"}, "above 0"),
        ({"mean": "nan", "std": "1"}, "one number, or three"),
    ],
)
def test_a_mistyped_normalisation_is_refused(keys, message):
    with pytest.raises(UserError, match=message):
        LoadOptions.of(keys)


@pytest.mark.parametrize("backbone", ["timm:test_vit", "timm:test_vit.r160_in1k"])
def test_a_timm_backbone_brings_its_preprocessing_and_its_head(backbone):
    model, images = trained_vit(), torch.rand(2, 3, 160, 160)
    torch.save(model.state_dict(), "a.pt")
    for with_head, expected in ((True, model(2 * images - 1)), (False, model.forward_features(2 * images - 1)[:, 0])):
        found, network = frozen("a.pt", with_head, backbone=backbone)
        torch.testing.assert_close(network(normalise(images.clone())), expected, atol=1e-4, rtol=1e-4)
    assert found.view == {"image_size": 160, "centre_crop": 0.95, "interpolation": "bicubic", "crop_mode": "center"}
    with pytest.raises(UserError, match="timm has no model"):
        frozen("a.pt", backbone="timm:test_vit.r160_in2k")


@pytest.mark.parametrize("trained_at", [160, 64])
def test_a_transformer_of_a_fixed_size_runs_at_another(trained_at):
    model, images = trained_vit(img_size=trained_at), torch.rand(2, 3, 64, 64)
    torch.save(model.state_dict(), "a.pt")
    model.set_input_size(img_size=(64, 64))
    network = frozen("a.pt", True, backbone="timm:test_vit", image_size=64)[1]
    torch.testing.assert_close(network(normalise(images.clone())), model(2 * images - 1), atol=1e-4, rtol=1e-4)
