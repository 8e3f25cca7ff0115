import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from spcl.errors import UserError
from spcl.packs.packed import Manifest, read_pack, write_pack
from spcl.scripts.stylise_images import run
from spcl.store.tasks import Task
from spcl.styles import adain
from spcl.styles.adain import AdaIN, adaptive_instance_norm, build_decoder, build_encoder, load_strictly
from spcl.styles.gram import layout_error
from spcl.styles.paintings import generate_painting
from spcl.styles.views import painting_view

# The published files' convolutions, as index: (out, in).
ENCODER = {0: (3, 3), 2: (64, 3), 5: (64, 64), 9: (128, 64), 12: (128, 128), 16: (256, 128), 29: (512, 256)}
ENCODER |= dict.fromkeys([19, 22, 25], (256, 256)) | dict.fromkeys([32, 35, 38, 42, 45, 48, 51], (512, 512))
DECODER = {1: (256, 512), 14: (128, 256), 18: (128, 128), 21: (64, 128), 25: (64, 64), 28: (3, 64)}
DECODER |= dict.fromkeys([5, 8, 11], (256, 256))
CPU = torch.device("cpu")


def random_state(table):
    generator, state = torch.Generator().manual_seed(0), {}
    for index, (outputs, inputs) in table.items():
        kernel = 1 if index == 0 else 3
        weight = torch.randn(outputs, inputs, kernel, kernel, generator=generator)
        state[f"{index}.weight"] = weight * (2 / inputs) ** 0.5 / kernel
        state[f"{index}.bias"] = 0.1 * torch.randn(outputs, generator=generator)
    return state


@pytest.fixture(scope="module")
def states():
    return random_state(ENCODER), random_state(DECODER)


@pytest.fixture(scope="module")
def weights(states, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adain")
    for state, name in zip(states, ["vgg_normalised.pth", "decoder.pth"], strict=True):
        torch.save(state, folder / name, _use_new_zipfile_serialization=False)  # as torch saved before 1.6
    return folder


@pytest.fixture
def small_working_side(monkeypatch):
    monkeypatch.setattr(adain, "ADAIN_SIDE", 16)  # VGG takes a second for each image at 256 px


def plain_transfer(encoder, decoder, image, painting):
    """One (1, 3, H, W) image, step by step."""

    def convolve(maps, state, index):
        return F.conv2d(F.pad(maps, [1] * 4, "reflect"), state[f"{index}.weight"], state[f"{index}.bias"])

    def encode(maps):
        maps = F.conv2d(maps, encoder["0.weight"], encoder["0.bias"])
        for index in [2, 5, 9, 12, 16, 19, 22, 25, 29]:
            if index in (9, 16, 29):
                maps = F.max_pool2d(maps, 2, 2, ceil_mode=True)
            maps = convolve(maps, encoder, index).relu()
        return maps

    maps = encode(image)
    for channel, style in zip(maps[0], encode(painting)[0], strict=True):
        scale = ((style.var() + 1e-5) / (channel.var() + 1e-5)).sqrt()
        channel.copy_((channel - channel.mean()) * scale + style.mean())
    for index in [1, 5, 8, 11, 14, 18, 21, 25]:
        maps = convolve(maps, decoder, index).relu()
        if index in (1, 14, 21):
            maps = maps.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
    return convolve(maps, decoder, 28)[0, :, : image.shape[2], : image.shape[3]]


def test_content_takes_the_style_mean_and_unbiased_deviation():
    content = torch.tensor([[[[1.0, 2, 3]], [[5, 5, 5]]], [[[-0.003, 0, 0.003]], [[0, 4, 8]]]])
    style = torch.tensor([[[[4.0, 6, 14, 16, 10]], [[7, 7, 7, 7, 7]]]])  # means 10 and 7, variances 26 and 0
    # √26 = 5.0990; 0.003 / √(0.000009 + 0.00001) = 0.68825; √0.00001 = 0.00316
    expected = [[[[4.9010, 10, 15.0990]], [[7, 7, 7]]], [[[6.4906, 10, 13.5094]], [[6.99684, 7, 7.00316]]]]
    assert torch.allclose(adaptive_instance_norm(content, style), torch.tensor(expected), atol=1e-4, rtol=0)


def test_networks_have_the_published_layout(states):
    assert [len(state) for state in states] == [34, 18]
    for network, state, modules in zip([build_encoder(), build_decoder()], states, [53, 29], strict=True):
        assert len(network) == modules
        assert {k: v.shape for k, v in network.state_dict().items()} == {k: v.shape for k, v in state.items()}


@pytest.mark.parametrize("side", [16, 21])
def test_transfer_equals_a_plain_computation(states, weights, small_working_side, side):
    images = torch.rand(2, 3, side, side, generator=torch.Generator().manual_seed(1))
    painting = painting_view(generate_painting("mosaic"), 24, CPU)
    expected = torch.stack([plain_transfer(*states, image[None], painting) for image in images])
    assert (expected[0] - expected[1]).abs().mean() > 0.01
    torch.testing.assert_close(AdaIN(weights, painting)(images), expected, atol=1e-3, rtol=0)


def test_small_images_are_repainted_at_the_working_side(states, weights, small_working_side):
    def resized(image, side):
        planes = [Image.fromarray(plane.numpy()).resize((side, side), Image.Resampling.BICUBIC) for plane in image]
        return torch.tensor(np.stack(planes))

    images = torch.rand(adain.ENLARGED_BATCH_SIZE + 1, 3, 7, 7, generator=torch.Generator().manual_seed(1))
    painting = painting_view(generate_painting("mosaic"), 16, CPU)
    expected = [resized(plain_transfer(*states, resized(image, 16)[None], painting), 7) for image in images]
    torch.testing.assert_close(AdaIN(weights, painting)(images), torch.stack(expected), atol=1e-3, rtol=0)


def test_a_large_batch_of_small_images_is_enlarged_a_few_at_a_time(weights):
    paint, shapes = AdaIN(weights, torch.zeros(1, 3, 16, 16)), []
    paint.transfer = lambda images: shapes.append(images.shape) or images
    assert paint(torch.zeros(6, 3, 40, 40)).shape == (6, 3, 40, 40)
    assert shapes == [(4, 3, 256, 256), (2, 3, 256, 256)]


def test_the_script_packs_the_clamped_transfer(states, weights, small_working_side, tmp_path):
    image = torch.randint(256, (1, 3, 18, 18), generator=torch.Generator().manual_seed(2)).byte()
    manifest = Manifest(["a"], ["a/0.png"], np.array([0]), np.array([[50, 50]]))
    write_pack(tmp_path / "val", manifest, (3, 18, 18), image.numpy())
    settings = {"style_transfer": "adain", "painting": {"generated": "swirls"}}
    inputs = {"val": tmp_path / "val", "weights": weights}
    run(Task(settings, {"device": "cpu", "threads": 1}, inputs, tmp_path / "out"))
    expected = plain_transfer(*states, image / 255, painting_view(generate_painting("swirls"), 18, CPU))
    assert expected.min() < 0 and ((expected > 0) & (expected < 1)).any()
    found = torch.tensor(read_pack(tmp_path / "out").pixels[0])
    assert (found - 255 * expected.clamp(0, 1)).abs().max() < 0.6


@pytest.mark.parametrize(
    ("key", "value"), [("28.bias", None), ("30.bias", torch.zeros(3)), ("25.bias", torch.zeros(3))]
)
def test_missing_surplus_and_misshapen_tensors_are_refused(states, tmp_path, key, value):
    state = {name: tensor for name, tensor in (states[1] | {key: value}).items() if tensor is not None}
    torch.save(state, tmp_path / "decoder.pth")
    with pytest.raises(UserError, match=key):
        load_strictly(build_decoder(), tmp_path / "decoder.pth")


def test_an_encoder_without_the_layers_that_never_run_is_refused(states, tmp_path):
    used = {key: tensor for key, tensor in states[0].items() if int(key.split(".")[0]) <= 30}
    torch.save(used, tmp_path / "vgg_normalised.pth")
    with pytest.raises(UserError, match=r"51\.weight"):
        AdaIN(tmp_path, torch.zeros(1, 3, 16, 16))


def test_pickled_code_is_not_run(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"1.weight": Code()}, tmp_path / "decoder.pth")
    with pytest.raises(UserError, match="more than tensors"):
        load_strictly(build_decoder(), tmp_path / "decoder.pth")
    assert not (tmp_path / "ran").exists()


def test_a_truncated_file_is_named(weights, tmp_path):
    (tmp_path / "decoder.pth").write_bytes((weights / "decoder.pth").read_bytes()[:5000])
    with pytest.raises(UserError, match=r"decoder\.pth is missing, damaged"):
        load_strictly(build_decoder(), tmp_path / "decoder.pth")


@pytest.mark.skipif(
    not os.environ.get("SPCL_ADAIN_WEIGHTS"),
    reason="set SPCL_ADAIN_WEIGHTS to a folder with the published vgg_normalised.pth and decoder.pth",
)
def test_the_published_weights_keep_the_layout_and_take_the_colours():
    weights = Path(os.environ["SPCL_ADAIN_WEIGHTS"])
    image, painting = (painting_view(generate_painting(name), 192, CPU) for name in ["mosaic", "stripes"])
    rebuilt = AdaIN(weights, image)(image).clamp(0, 1)
    assert layout_error(rebuilt, image) < 0.3
    colour = AdaIN(weights, painting)(image).clamp(0, 1).mean((2, 3))
    assert colour.dist(painting.mean((2, 3))) < 0.5 * colour.dist(image.mean((2, 3)))
