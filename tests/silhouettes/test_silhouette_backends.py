import subprocess
import sys

import numpy as np
import pytest
import torch
from miniatures import run_job
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

from spcl.commands.silhouettes import write_folder
from spcl.errors import UserError
from spcl.silhouettes.backends import load_backend, predict, stream_masks
from spcl.silhouettes.dinov2 import HEAD_FILE, Dinov2, Dinov2Encoder
from spcl.store.downloads import plan_download
from tools.fit_head import intersection_over_union, score, split_ecssd

CPU = torch.device("cpu")


def ball(height=150, width=220):
    """A red ball left of centre on grainy green, and where it is."""
    rows, columns = np.mgrid[:height, :width]
    inside = np.hypot(rows - 0.55 * height, columns - 0.4 * width) < 0.3 * height
    grain = np.random.default_rng(0).integers(0, 30, (height, width, 3))
    return (np.where(inside[..., None], (210, 30, 20), (70, 130, 80)) + grain).astype(np.uint8), inside


def download(name, tmp_path_factory):
    try:
        return run_job(plan_download(name), tmp_path_factory.mktemp(name))
    except UserError as error:
        if "on the Hugging Face Hub" not in str(error):  # a wrong checksum is a failure
            raise
        pytest.skip(f"the published {name} weights cannot be downloaded here")


@pytest.fixture(scope="module")
def dinov2_weights(tmp_path_factory):
    return download("dinov2", tmp_path_factory)


@pytest.fixture(scope="module")
def dinov2(dinov2_weights):
    return load_backend("dinov2", dinov2_weights, CPU)


@pytest.fixture(scope="module")
def tracer(tmp_path_factory):
    return load_backend("tracer", download("tracer", tmp_path_factory), CPU)


@pytest.fixture(scope="module")
def grabcut():
    return load_backend("grabcut", None, CPU)


@pytest.mark.parametrize("name", ["grabcut", "dinov2", "tracer"])
def test_finds_an_obvious_object(request, name):
    image, inside = ball()
    (mask,) = request.getfixturevalue(name)([image])
    assert (mask.shape, mask.dtype) == (inside.shape, np.uint8)
    assert intersection_over_union(mask > 127, inside) > 0.9


@pytest.mark.parametrize("name", ["dinov2", "tracer"])
def test_finds_objects_in_photographs_that_it_was_not_fitted_on(request, shared, name):
    _, kept_out = split_ecssd(shared / "data/ecssd")
    assert score(request.getfixturevalue(name), kept_out[::10]).mean() > 0.75


@pytest.mark.parametrize("name", ["grabcut", "dinov2"])
def test_tiny_and_thin_images_get_masks_of_their_size(request, name):
    random = np.random.default_rng(0)
    sizes = [(1, 1), (2, 3), (1, 900), (700, 2)]
    masks = request.getfixturevalue(name)([random.integers(0, 256, (*size, 3), np.uint8) for size in sizes])
    assert [mask.shape for mask in masks] == sizes
    assert all(set(np.unique(mask)) <= {0, 255} for mask in masks)


@pytest.mark.parametrize("name", ["grabcut", "dinov2"])
def test_a_mask_ignores_the_images_before_it(request, name):
    backend = request.getfixturevalue(name)
    # Tiles of random colours, on which GrabCut's answer follows its random start.
    tiles = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    images = list(tiles.repeat(6, axis=1).repeat(6, axis=2))
    forwards, backwards = backend(images), backend(images[::-1])
    assert np.any(forwards)
    assert np.array_equal(forwards, backwards[::-1])


def test_grabcut_finds_nothing_in_a_flat_image(grabcut):
    assert not grabcut([np.full((40, 60, 3), 200, np.uint8)])[0].any()


def test_dinov2_features_are_those_of_transformers(dinov2_weights):
    image = torch.arange(3 * 224 * 224).reshape(1, 3, 224, 224).double().mul(0.01).sin().float()
    features = Dinov2Encoder(dinov2_weights / "model.safetensors")(image)
    expected = [-0.1791, 5.1366, -1.6752, 1.9838]  # Dinov2Model's hidden states 6 and 12, layer-normed
    assert features[0, [0, 383, 384, 767], 3, 11].tolist() == pytest.approx(expected, abs=2e-3)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_dinov2_on_a_gpu_follows_the_cpu(dinov2, dinov2_weights):
    on_gpu = load_backend("dinov2", dinov2_weights, torch.device("cuda"))
    images = [ball(100 + 5 * step)[0] for step in range(18)]
    masks = on_gpu(images)
    assert intersection_over_union(masks[-1] > 0, dinov2(images[-1:])[0] > 0) > 0.99
    assert np.array_equal(masks[5], on_gpu(images[5:6])[0])


def test_the_shipped_head_is_small_and_says_what_it_was_fitted_on():
    assert HEAD_FILE.stat().st_size < 2_000_000
    with safe_open(HEAD_FILE, "pt") as file:
        assert "600 images of ECSSD" in file.metadata()["fitted_on"]


def test_streaming_reads_ahead_by_one_batch_and_keeps_the_order():
    numbers = iter(range(40))
    masks = stream_masks(lambda batch: [-number for number in batch], numbers)
    assert [next(masks), next(numbers)] == [0, 16]
    assert list(masks) == [-number for number in range(1, 40) if number != 16]


def test_values_that_are_not_finite_never_pass_for_a_blank_mask():
    broken = nn.Conv2d(3, 1, 1)
    nn.init.constant_(broken.bias, float("nan"))
    with pytest.raises(UserError, match="not finite"):
        list(predict(broken, [ball()[0]], 8, CPU))


def test_a_misspelt_backend_names_the_nearest(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'dinov2'"):
        write_folder(tmp_path, tmp_path / "masks", "dino", [])


def test_absent_weights_name_the_other_backends(tmp_path):
    for folder in (None, tmp_path):
        with pytest.raises(UserError, match=r"needs tracer_b7\.pth.*dinov2 or grabcut"):
            load_backend("tracer", folder, CPU)


def test_another_models_weights_are_refused(tmp_path):
    save_file({"conv1.weight": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="does not hold facebook/dinov2-small"):
        load_backend("dinov2", tmp_path, CPU)


def test_only_the_chosen_backend_is_imported():
    code = (
        "import sys; from spcl.silhouettes.backends import load_backend; load_backend('grabcut', None, None);"
        "assert not {'timm', 'spcl.silhouettes.tracer'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="this CPU has no bf16")
def test_dinov2_in_bf16_follows_fp32_whatever_the_batch(dinov2, dinov2_weights):
    images = [ball(100 + 5 * step)[0] for step in range(9)]
    masks = dinov2(images)
    assert dinov2.dtype == torch.bfloat16 and np.array_equal(masks[5], dinov2(images[5:6])[0])
    exact = Dinov2(dinov2_weights / "model.safetensors", CPU, precision="fp32")
    assert intersection_over_union(masks[-1] > 0, exact(images[-1:])[0] > 0) > 0.995
