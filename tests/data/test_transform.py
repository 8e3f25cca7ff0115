"""What a model is scored on is what its own library would show it, and what it trains on keeps its detail."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from miniatures import pack, plan, run_job, save
from PIL import Image
from timm.data import create_transform
from torch import nn

from spcl.packs.packed import read_pack, shrink_to_area
from spcl.packs.transform import Transform
from spcl.scoring.frozen_model import FrozenModel

SIZES = [(40, 120), (121, 40), (75, 100), (33, 33), (17, 20)]
TRANSFORMS = [
    Transform(32, 0.875, "bilinear", "center"),
    Transform(32, 0.9, "bicubic", "center"),
    Transform(32, 1.15, "bicubic", "center"),
    Transform(31, 0.95, "bicubic", "squash"),
    Transform(32, 1, "bicubic", "border"),
]


def noise(height, width):
    return np.random.default_rng(height).integers(256, size=(height, width, 3), dtype=np.uint8)


def timms(transform, pixels):
    options = {"crop_pct": transform.centre_crop, "interpolation": transform.interpolation, "mean": (0.5,) * 3}
    own = create_transform(transform.image_size, crop_mode=transform.crop_mode, normalize=False, **options)
    return own(Image.fromarray(pixels)).permute(1, 2, 0).numpy()


@pytest.fixture
def photos(tmp_path):
    for number, size in enumerate(SIZES):
        save(noise(*size), tmp_path / "photos" / "train" / "ab"[number % 2] / f"{number}.png")
        save(noise(size[0] + 1, size[1]), tmp_path / "photos" / "val" / "ab"[number % 2] / f"{number}.png")
    return tmp_path / "photos"


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_view_is_timms_of_the_file_whatever_size_training_images_are_stored_at(transform, photos, tmp_path):
    views = read_pack(run_job(plan(images=photos, stored_size=16).views("val", asdict(transform)), tmp_path))
    assert len(views) == len(SIZES)
    for row, path in enumerate(views.manifest.paths):
        np.testing.assert_array_equal(views.image(row), timms(transform, np.array(Image.open(photos / path))))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_styled_square_is_shown_as_its_file_would_be(transform):
    square = noise(43, 43) // 2 + 64
    view = FrozenModel(nn.Identity(), transform, torch.device("cpu")).view(
        torch.from_numpy(square).permute(2, 0, 1)[None], cropped=True
    )
    np.testing.assert_allclose(view[0].permute(1, 2, 0), timms(transform, square), atol=1.5)


def test_training_images_that_fit_are_stored_as_they_are(photos, tmp_path):
    train = pack(tmp_path, images=photos, stored_size=100).train
    assert train.pixels.shape == (5, 3, 75 * 100)
    for row, path in enumerate(train.manifest.paths):
        np.testing.assert_array_equal(train.image(row), Image.open(photos / path))


def test_larger_ones_shrink_evenly():
    sizes = np.array([[375, 500], [100, 400], [96, 96], [10, 20]])
    assert shrink_to_area(sizes, 48).tolist() == [[41, 55], [24, 96], [48, 48], [10, 20]]
