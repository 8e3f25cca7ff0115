"""Our convolutions against torch's own, in double precision."""

import copy

import pytest
import tiny
import torch
from torch import nn
from torch.nn import functional as F

from spcl.models import convolutions, winograd
from spcl.models.convolutions import FastConv2d, use_fast_convolutions
from spcl.models.winograd import convolve


def error(found, right):
    return float((found - right).detach().abs().max() / right.detach().abs().max())


@pytest.fixture
def on_avx2(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (3, 3), (4, 4), (7, 7), (2, 9), (16, 5), (14, 14)])
def test_outputs_and_gradients_are_those_of_a_convolution(monkeypatch, size, stride):
    monkeypatch.setattr(winograd, "MOST_TILES", 8)  # several parts, of which the last is short
    generator = torch.Generator().manual_seed(0)
    maps, weight = torch.randn(11, 5, *size, generator=generator), torch.randn(6, 5, 3, 3, generator=generator)
    maps, weight = maps.requires_grad_(), weight.to(memory_format=torch.channels_last).requires_grad_()
    right, found = F.conv2d(maps.double(), weight.double(), None, stride, 1), convolve(maps, weight, (stride, stride))
    above = torch.randn(right.shape, generator=generator)
    assert found.shape == right.shape and error(found, right) < 1e-5
    gradients = (torch.autograd.grad((each * above).sum(), (maps, weight)) for each in (found, right))
    assert max(map(error, *gradients)) < 1e-5


@pytest.mark.usefixtures("on_avx2")
def test_a_frozen_network_keeps_its_answers_its_keys_and_the_gradient_of_its_input():
    torch.manual_seed(0)
    others = [{"padding": 0}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"}, {"stride": (1, 2)}]
    layers = [nn.Conv2d(64, 64, 3, **{"padding": 1} | options) for options in [{}, {"stride": 2}, *others]]
    plain = nn.Sequential(*layers).requires_grad_(False)
    network = copy.deepcopy(plain)
    use_fast_convolutions(network)
    assert [type(layer) for layer in network] == [FastConv2d] * 2 + [nn.Conv2d] * len(others)
    assert network.state_dict().keys() == plain.state_dict().keys()
    maps = torch.randn(32, 64, 16, 16, requires_grad=True)
    found, right = network(maps), plain(maps)
    assert 0 < error(found, right) < 1e-5
    assert error(*(torch.autograd.grad(each.square().sum(), maps)[0] for each in (found, right))) < 1e-5


@pytest.mark.usefixtures("on_avx2")
def test_half_precision_and_a_few_small_maps_take_torchs_convolution():
    plain = nn.Conv2d(64, 8, 3, padding=1)
    layer, maps = copy.deepcopy(plain), torch.randn(32, 64, 4, 4)
    use_fast_convolutions(layer)
    assert not torch.equal(layer(maps), plain(maps))
    assert torch.equal(layer(maps[:2]), plain(maps[:2]))
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(layer(maps), plain(maps))


@pytest.mark.usefixtures("on_avx2")
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 1), (2, 2), (2, 3)])
def test_tiny_maps_in_bf16_get_a_convolutions_outputs_and_gradients(monkeypatch, size, stride):
    torch.manual_seed(0)
    layer, maps = nn.Conv2d(64, 8, 3, stride, padding=1), torch.randn(5, 64, *size, requires_grad=True)
    right = F.conv2d(maps.double(), layer.weight.double(), layer.bias.double(), stride, 1)
    use_fast_convolutions(layer)
    if size != (2, 3):
        monkeypatch.delattr(F, "conv2d")
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(maps)
    assert (found.shape, found.dtype) == (right.shape, torch.bfloat16) and error(found, right) < 0.02
    above = torch.randn(right.shape)
    gradients = (torch.autograd.grad((each * above).sum(), (maps, *layer.parameters())) for each in (found, right))
    assert max(map(error, *gradients)) < 0.02


@pytest.mark.usefixtures("on_avx2")
def test_training_resumes_exactly(monkeypatch, tmp_path):
    monkeypatch.setattr(convolutions, "FEWEST_TILES", {(1, 1): 1, (2, 2): 1})
    assert any(isinstance(module, FastConv2d) for module in tiny.trainer().objective.modules())
    tiny.assert_resumes_exactly("spcl", {}, tmp_path / "state")
