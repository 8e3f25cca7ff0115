import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional as F
from torchvision.models import resnet18
from torchvision.transforms.functional import normalize

from spcl.errors import UserError
from spcl.packs.packed import Manifest, Pack
from spcl.styles.features import imagenet_features, untrained_features
from spcl.styles.gram import colour_moments, fit_painter, layout_error, relative_error, texture
from spcl.styles.painter import Painter
from spcl.styles.paintings import generate_painting

CPU = torch.device("cpu")


def blobs(count, side):
    coarse = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(count))
    return F.interpolate(coarse, size=side, mode="bilinear")


def as_pack(images):
    count = len(images)
    manifest = Manifest(["a"], ["a.png"] * count, np.zeros(count, int), np.full((count, 2), 40))
    return Pack(manifest, (255 * images).byte().numpy())


def test_texture_is_the_covariance_of_channels():
    maps = torch.tensor([[[[1.0, 3], [1, 3]], [[14, 10], [12, 4]]]])  # centred: -1 1 -1 1 and 4 0 2 -6
    assert texture(maps).tolist() == [[[1, -3], [-3, 14]]]


def test_colour_moments_of_a_red_and_a_yellow_pixel():
    image = torch.tensor([[[[1.0, 1]], [[0, 1]], [[0, 0]]]])
    assert colour_moments(image).tolist() == [[[1, 0, -1, 1], [0, 1, 0, 0], [-1, 0, 1, -1], [1, 0, -1, 1]]]


def test_relative_error_is_a_share_of_the_target():
    assert relative_error(torch.tensor([4.0, 2]), torch.tensor([3.0, 4])) == pytest.approx(5 / 25)


def test_layout_error_ignores_contrast_but_not_place():
    left = torch.tensor([1.0, 1, 0, 0]).expand(1, 3, 4, 4)
    others = [0.2 + 0.5 * left, left.mT, torch.ones_like(left), 1 - left]
    assert [layout_error(other, left).item() for other in others] == pytest.approx([0, 1, 1, 2], abs=1e-6)


def test_features_equal_a_whole_resnet18s(tmp_path):
    torch.manual_seed(0)
    images, resnet = blobs(2, 35), resnet18()
    with torch.no_grad():
        resnet(images)  # moves batch norm's statistics off their defaults
    save_file(resnet.eval().state_dict(), tmp_path / "model.safetensors")
    stem = resnet.bn1(resnet.conv1(normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))).relu()
    first = resnet.layer1(resnet.maxpool(stem))
    found = imagenet_features(tmp_path / "model.safetensors")(images)
    torch.testing.assert_close(found, [stem, first, resnet.layer2(first)])


def test_incomplete_feature_weights_are_refused(tmp_path):
    state = untrained_features().state_dict()
    del state["layer2.1.conv2.weight"]
    save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=r"layer2\.1\.conv2\.weight"):
        imagenet_features(tmp_path / "model.safetensors")


@pytest.mark.parametrize("side", [16, 19, 30, 73])
def test_an_image_keeps_its_size_and_ignores_its_batch(side):
    painter, images = Painter(), blobs(3, side)
    painted = painter(images)
    assert painted.shape == images.shape
    torch.testing.assert_close(painted[1:2], painter(images[1:2]))


def test_a_fit_takes_the_colours_and_keeps_the_layout_in_place():
    painting, images = generate_painting("swirls"), blobs(8, 23)
    painted = fit_painter(as_pack(blobs(32, 23)), painting, untrained_features(), 60, CPU)(images).detach()
    assert painted.mean((0, 2, 3)).numpy() == pytest.approx(painting.mean((0, 1)) / 255, abs=0.1)
    error = layout_error(painted, images)
    assert error < 0.25
    assert all(error < layout_error(painted.roll(by, axis), images) for by in (-1, 1) for axis in (2, 3))


def strokes_on_grey(side, crop=None):
    """What a briefly fitted painter draws on a blank image, shrunk to 36 px and centred."""
    painter = fit_painter(as_pack(blobs(4, side)), generate_painting("stripes"), untrained_features(), 2, CPU, crop)
    painted = F.adaptive_avg_pool2d(painter(torch.full((1, 3, side, side), 0.5)).detach(), 36)
    return (painted - painted.mean((2, 3), keepdim=True)).flatten()


@pytest.mark.parametrize(("side", "crop"), [(108, None), (216, 32)])
def test_strokes_cover_the_same_share_of_a_larger_image(side, crop):
    assert F.cosine_similarity(strokes_on_grey(72, crop), strokes_on_grey(side, crop), dim=0) > 0.8


def test_a_large_image_keeps_detail_that_is_finer_than_the_strokes():
    images = (torch.arange(144) % 2).expand(1, 3, 144, 144).float()  # lines that vanish at half the side
    painter = fit_painter(as_pack(images), generate_painting("stripes"), untrained_features(), 10, CPU, 24)
    painted = painter(images).detach()
    contrast = (painted[..., 1::2] - painted[..., ::2]).mean((0, 2, 3))
    assert contrast.abs().max() > 0.01  # enlarged strokes alone give 0.003


def test_a_fit_that_diverges_is_an_error():
    features = untrained_features()
    features.conv1.weight.mul_(1e30)
    with pytest.raises(UserError, match="non-finite"):
        fit_painter(as_pack(blobs(4, 16)), generate_painting("stripes"), features, 1, CPU)


def test_generated_paintings_are_repeatable_and_each_has_its_own_colour():
    for channel, name in enumerate(["stripes", "mosaic", "swirls"]):
        painting = generate_painting(name)
        assert np.array_equal(painting, generate_painting(name))
        assert painting.mean((0, 1)).argmax() == channel
        assert painting.std((0, 1)).min() > 30
    with pytest.raises(UserError, match="Did you mean 'swirls'"):
        generate_painting("swirl")
