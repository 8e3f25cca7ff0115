"""Checkpoints in the forms that other programs save."""

import argparse
import copy
from pathlib import Path

import pytest
import torch
import torchvision
from omegaconf import OmegaConf
from safetensors.torch import save_file
from torch import nn

from spcl.augment.views import normalise
from spcl.errors import UserError
from spcl.models.foreign import read_weights
from spcl.models.stored import Pretrained, build_frozen

pytestmark = pytest.mark.usefixtures("working_folder")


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
        (as_moco, "under module.encoder_q.*; left module.encoder_k.* (122), module.encoder_q.fc.* (2), module.queue"),
        (as_lightly, "120 tensors of a resnet18, under backbone.*; left backbone_momentum.* (120), head.* (4)"),
        (as_solo_learn, "under backbone.*; left classifier.* (2), momentum_backbone.* (120)"),
        (as_compiled, "under *; left fc.* (2)"),
        (as_safetensors, "100 tensors of a resnet18"),
    ],
)
def test_each_form_gives_the_trained_networks_features_and_runs_no_code(save, account, networks):
    path, images = Path("a.safetensors" if save is as_safetensors else "a.ckpt"), torch.randn(2, 3, 32, 32)
    save(*networks, path)
    taken = read_weights(path)
    assert account in taken.account and not Path("code ran").exists()
    found = build_frozen(taken.weights, {"backbone": taken.backbone})(images)
    torch.testing.assert_close(found, headless(networks[0])(images))


def test_a_deeper_resnet_is_never_cut_down_to_a_shallower_one():
    state = torchvision.models.resnet34().state_dict()
    torch.save(state, "a.pt")
    assert read_weights(Path("a.pt")).backbone == "resnet34"
    with pytest.raises(UserError, match=r"layer1\.2\.conv1\.weight is surplus"):
        read_weights(Path("a.pt"), backbone="resnet18")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer3.1.bn2.running_var": None}, "layer3.1.bn2.running_var is missing"),
        ({"conv1.weight": torch.zeros(64, 3, 3, 3)}, r"conv1.weight is \(64, 3, 3, 3\), not \(64, 3, 7, 7\)"),
        ({"layer1.0.se.weight": torch.zeros(1)}, "se.weight is surplus"),
        ({"bn1.bias": torch.full((64,), torch.nan)}, "not finite, in backbone.bn1.bias"),
        ({"conv1.weight": None}, "holds no whole ResNet.* backbone.conv1.weight is missing"),
    ],
)
def test_a_network_that_is_not_whole_is_refused(change, message, networks):
    state = networks[0].state_dict() | change
    torch.save({f"backbone.{name}": each for name, each in state.items() if each is not None}, "a.pt")
    with pytest.raises(UserError, match=message):
        read_weights(Path("a.pt"))


def test_a_broken_network_never_gives_way_to_its_momentum_copy(networks):
    state = saved(encoder_q=networks[0], encoder_k=networks[1])
    del state["encoder_q.bn1.bias"]
    torch.save(state, "a.pt")
    with pytest.raises(UserError, match=r"encoder_q\.bn1\.bias is missing"):
        read_weights(Path("a.pt"))


def test_two_equal_candidates_need_a_choice(networks):
    torch.save(saved(left=networks[0], right=networks[1]), "a.pt")
    with pytest.raises(UserError, match=r"'left\.' and 'right\.'\. Choose one with --prefix"):
        read_weights(Path("a.pt"))
    assert torch.equal(read_weights(Path("a.pt"), prefix="right").weights["conv1.weight"], networks[1].conv1.weight)


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04 and no more"])
def test_a_file_that_is_no_checkpoint_is_refused(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match="damaged, or is not a checkpoint"):
        read_weights(Path(name))


def test_a_timm_model_gets_its_own_normalisation():
    import timm

    model, images = timm.create_model("test_vit").eval(), torch.rand(2, 3, 160, 160)
    for with_head, expected in ((True, model(2 * images - 1)), (False, model.forward_features(2 * images - 1)[:, 0])):
        found = Pretrained(model, (0.5,) * 3, (0.5,) * 3, with_head)(normalise(images.clone()))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
