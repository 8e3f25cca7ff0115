import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from spcl.errors import UserError
from spcl.silhouettes import tracer
from spcl.silhouettes.backends import predict
from spcl.silhouettes.tracer import Tracer, load_checkpoint
from spcl.silhouettes.tracer_network import TracerNetwork

CPU = torch.device("cpu")
# Both networks pad alike at every multiple of 32, so a small input meets the same layers as the real 640.
SIDE = int(os.environ.get("TRACER_PARITY_SIDE", 128))


def blotches(height, width, seed):
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 226, (5, 5, 3), np.uint8)).resize((width, height))
    return np.array(coarse) + random.integers(0, 30, (height, width, 3), np.uint8)


IMAGES = [blotches(SIDE * 2, SIDE + 37, seed=0), blotches(45, 70, seed=1)]  # one to shrink, one to enlarge


def liven(network, batch):
    """Default weights give a flat 0.5. Batch norms fitted to `batch` carry the image through to the mask."""

    def fit(norm, inputs):
        norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
        norm.running_var.copy_(inputs[0].var((0, 2, 3)) + 0.1)

    hooks = []
    for name, module in network.named_modules():
        if isinstance(module, nn.BatchNorm2d):
            module.weight.uniform_(0.7, 1.3)
            module.bias.normal_(0, 0.2)
            if name.endswith("._bn2"):
                module.weight.mul_(0.25)  # or 55 random blocks amplify rounding errors
            hooks.append(module.register_forward_pre_hook(fit))
    network.agg.UAM.spatial_v.weight.mul_(8)  # spreads the first logits
    network.forward(batch)
    for hook in hooks:
        hook.remove()


@pytest.fixture(scope="module")
def carvekit(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng(), torch.no_grad():
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # importing it makes a cache folder
        wrapper = pytest.importorskip(
            "carvekit.ml.wrap.tracer_b7", reason="needs `pip install --no-deps carvekit==4.1.2`"
        )
        torch.manual_seed(0)
        oracle = wrapper.TracerUniversalB7(input_image_size=SIDE, load_pretrained=False, model_path="unused")
        liven(oracle, torch.cat([oracle.data_preprocessing(Image.fromarray(image)) for image in IMAGES]))
    return oracle


@pytest.fixture(scope="module")
def checkpoint(carvekit, tmp_path_factory):
    file = tmp_path_factory.mktemp("tracer") / "tracer_b7.pth"
    torch.save({**carvekit.state_dict(), "encoder.Frequency_Edge_Module1.conv.weight": torch.ones(1)}, file)
    yield file
    file.unlink()  # 270 MB


@pytest.fixture(scope="module")
def ours(checkpoint):
    return Tracer(checkpoint, CPU, SIDE)


def test_probabilities_match_carvekit(carvekit, ours):
    for image, found in zip(IMAGES, predict(ours.network, IMAGES, SIDE, CPU), strict=True):
        with torch.no_grad():
            expected = carvekit.forward(carvekit.data_preprocessing(Image.fromarray(image)))[0]
        error = (found - expected).abs().max()
        print(f"at {SIDE} px: largest difference {error:.1e}, mask's standard deviation {expected.std():.2f}")
        assert expected.std() > 0.1
        assert expected.min() < 0.07, "the mask should reach object attention's sure background"
        assert expected.max() > 0.9
        assert error < 1e-4


def test_masks_match_carvekit(carvekit, ours):
    expected_masks = carvekit([Image.fromarray(image) for image in IMAGES])
    for image, found, expected in zip(IMAGES, ours(IMAGES), expected_masks, strict=True):
        assert (found.shape, found.dtype) == (image.shape[:2], np.uint8)
        difference = np.abs(found.astype(int) - np.array(expected))
        assert difference.max() <= 1  # where a probability lies on the edge between two levels
        assert difference.mean() < 0.01


def test_a_mask_ignores_the_rest_of_its_batch(ours):
    assert np.array_equal(ours(IMAGES)[1], ours(IMAGES[1:])[0])


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_half_precision_on_a_gpu_follows_the_cpu(ours, checkpoint):
    on_gpu = Tracer(checkpoint, torch.device("cuda"), SIDE)
    masks = on_gpu(IMAGES)
    for found, expected in zip(masks, ours(IMAGES), strict=True):
        assert np.abs(found.astype(int) - expected).mean() < 5
    assert np.array_equal(masks[1], on_gpu(IMAGES[1:])[0])


def test_the_network_has_the_checkpoints_size():
    with torch.device("meta"):
        assert len(TracerNetwork().state_dict()) == 1653
    assert tracer.SIDE == 640


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"weight": torch.ones(1, 1)}, r"1 missing \(first: bias\)"),
        ({"weight": torch.ones(1, 1), "bias": torch.ones(1), "fc": torch.ones(1)}, r"1 unknown \(first: fc"),
        ({"weight": torch.ones(2, 1), "bias": torch.ones(1)}, r"1 misshapen \(first: weight\)"),
        ({"weight": Path("an object")}, "holds more than tensors"),
    ],
)
def test_other_checkpoints_are_refused(tmp_path, state, message):
    torch.save(state, tmp_path / "other.pth")
    with pytest.raises(UserError, match=f"{message}.*dinov2 or grabcut"):
        load_checkpoint(nn.Linear(1, 1), tmp_path / "other.pth")


@pytest.mark.parametrize("length", [0, 300])
def test_a_truncated_checkpoint_is_refused(tmp_path, length):
    file = tmp_path / "cut.pth"
    torch.save(nn.Linear(1, 1).state_dict(), file)
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(UserError, match="damaged"):
        load_checkpoint(nn.Linear(1, 1), file)
