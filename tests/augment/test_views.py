"""Each augmentation against torchvision's: the same pixels for the same parameters, and the same distributions."""

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torchvision import transforms
from torchvision.transforms import functional as TF

from spcl.augment.appearance import Strengths, blur, draw_appearance, recolour
from spcl.augment.crops import centre_view, crop, draw_boxes
from spcl.augment.views import MEAN, STD, Views
from spcl.packs.packed import as_row

MOCO = Strengths(0.4, 0.1, 0.8, 0.2, 0.5)
JITTERS = (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_hue)
DRAWS = 3000


def noise(count, height, width):
    return torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(0))


def torchvisions_crop(image, box, size):
    top, left, height, width = np.round(box * np.tile(image.shape[1:], 2)).astype(int).tolist()
    cut = TF.resized_crop(image, top, min(left, left + width), height, abs(width), [size, size], antialias=True)
    return TF.hflip(cut) if width < 0 else cut


def torchvisions_colours(image, appearance, index):
    for jitter in appearance.order[index]:
        image = JITTERS[jitter](image, appearance.factors[index, jitter])
    return TF.rgb_to_grayscale(image, 3) if appearance.grey[index] else image


def torchvisions_blur(image, sigma):
    return TF.gaussian_blur(image, [13, 13], float(sigma)) if sigma else image


def same_distribution(ours, theirs):
    return ks_2samp(np.round(ours, 4), np.round(theirs, 4), method="asymp").pvalue > 0.001


@pytest.mark.parametrize("size", [16, 40, 96])
def test_crops_and_flips(size):
    images = noise(40, 60, 80)
    boxes = draw_boxes(np.tile([60, 80], (40, 1)), 0.08, np.random.default_rng(0))
    expected = [torchvisions_crop(image, box, size) for image, box in zip(images, boxes, strict=True)]
    torch.testing.assert_close(crop(images, torch.from_numpy(boxes), size), torch.stack(expected), atol=1e-4, rtol=0)


def test_a_crop_of_the_stored_square_shows_that_region_of_the_original():
    original = TF.resize(noise(1, 4, 12), [80, 240])
    boxes = draw_boxes(np.tile([80, 240], (20, 1)), 0.2, np.random.default_rng(0))
    stored = TF.resize(original, [96, 96]).expand(20, -1, -1, -1)
    expected = torch.stack([torchvisions_crop(original[0], box, 32) for box in boxes])
    assert (crop(stored, torch.from_numpy(boxes), 32) - expected).abs().mean() < 0.01


@pytest.mark.parametrize("is_compiled", [False, True])  # a GPU takes the compiled step's way
def test_crops_of_flattened_rows_are_torchvisions_of_the_originals(is_compiled):
    sizes = np.array([[30, 90], [90, 30], [45, 60], [52, 51], [9, 7], [5, 400]] * 8)
    originals = [(255 * noise(1, *size)[0]).byte() for size in sizes.tolist()]
    rows = torch.from_numpy(np.stack([as_row(image.permute(1, 2, 0).numpy(), (3, 2700)) for image in originals]))
    boxes = draw_boxes(sizes, 0.08, np.random.default_rng(0))
    cut = torch.compile(crop, backend="eager", fullgraph=True) if is_compiled else crop
    expected = [torchvisions_crop(image.float(), box, 24) for image, box in zip(originals, boxes, strict=True)]
    found = cut(rows, torch.from_numpy(boxes), 24, torch.from_numpy(sizes))
    torch.testing.assert_close(found, torch.stack(expected), atol=0.01, rtol=0)


def test_the_central_view_is_square_in_the_original():
    images = noise(1, 64, 64)
    view = centre_view(images, torch.tensor([[100, 200]]), 24, 0.75)
    torch.testing.assert_close(view, TF.resized_crop(images, 8, 20, 48, 24, [24, 24]), atol=1e-4, rtol=0)


def test_jitter_in_every_order_and_grey():
    images = noise(200, 8, 8)
    images[:, :, 0] = images[:, :1, 0]  # grey pixels have no hue
    appearance = draw_appearance(200, Strengths(0.8, 0.5, 0.9, 0.2, 0), np.random.default_rng(0))
    assert len(np.unique(appearance.order, axis=0)) == 24
    expected = torch.stack([torchvisions_colours(image, appearance, index) for index, image in enumerate(images)])
    torch.testing.assert_close(recolour(images, torch.from_numpy(appearance.table())), expected, atol=1e-4, rtol=0)


def test_blur():
    images, appearance = noise(30, 16, 16), draw_appearance(30, MOCO, np.random.default_rng(0))
    expected = torch.stack(list(map(torchvisions_blur, images, appearance.sigma)))
    torch.testing.assert_close(blur(images, torch.from_numpy(appearance.table())), expected, atol=1e-5, rtol=0)


def test_a_whole_view():
    pixels, sizes, views = (255 * noise(20, 48, 48)).byte(), np.tile([48, 48], (20, 1)), Views(32, 0.2, MOCO)
    made = views.make(pixels, torch.from_numpy(views.draw(sizes, sizes, np.random.default_rng(0))))
    rng = np.random.default_rng(0)
    boxes, appearance = draw_boxes(sizes, 0.2, rng), draw_appearance(20, MOCO, rng)
    for index, image in enumerate(pixels / 255):
        coloured = torchvisions_colours(torchvisions_crop(image, boxes[index], 32), appearance, index)
        expected = TF.normalize(torchvisions_blur(coloured, appearance.sigma[index]), MEAN, STD)
        torch.testing.assert_close(made[index], expected, atol=1e-3, rtol=0)
    assert made.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("size", [(160, 213), (300, 100), (30, 400)])
def test_crop_parameters_are_distributed_as_torchvisions(size):
    torch.manual_seed(0)
    image = torch.empty(1, *size)
    theirs = np.array([transforms.RandomResizedCrop.get_params(image, (0.2, 1), (3 / 4, 4 / 3)) for _ in range(DRAWS)])
    boxes = np.round(draw_boxes(np.tile(size, (DRAWS, 1)), 0.2, np.random.default_rng(0)) * np.tile(size, 2))
    assert (boxes[:, 3] < 0).mean() == pytest.approx(0.5, abs=0.03)
    boxes[:, 1] += boxes[:, 3].clip(max=0)
    ours = np.abs(boxes)
    assert all(map(same_distribution, ours.T, theirs.T))
    assert same_distribution(ours[:, 2] / ours[:, 3], theirs[:, 2] / theirs[:, 3])


def test_appearance_parameters_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    jitter = transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)
    theirs = [
        jitter.get_params(jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue) for _ in range(DRAWS)
    ]
    ours = draw_appearance(DRAWS, MOCO, np.random.default_rng(0))
    jittered, blurred = ours.factors[:, 0] != 1, ours.sigma > 0
    assert [jittered.mean(), ours.grey.mean(), blurred.mean()] == pytest.approx([0.8, 0.2, 0.5], abs=0.03)
    assert all(map(same_distribution, ours.factors[jittered].T, np.array([draw[1:] for draw in theirs]).T))
    assert all(map(same_distribution, ours.order.T, np.array([draw[0].tolist() for draw in theirs]).T))
    assert same_distribution(ours.sigma[blurred], [transforms.GaussianBlur.get_params(0.1, 2) for _ in range(DRAWS)])
    independent = np.corrcoef([*ours.factors.T, ours.grey, ours.sigma]) - np.eye(6)
    assert np.abs(independent).max() < 0.08
