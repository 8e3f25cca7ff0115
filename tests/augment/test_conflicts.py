import numpy as np
import pytest

from spcl.augment.composites import Cutout
from spcl.augment.conflicts import repaint

RED, GREEN, BLUE, GREY = (160, 100, 100), (100, 160, 100), (100, 100, 160), (128, 128, 128)


def cutout(figure, ground, size=96):
    """A square in the middle, half as wide as the frame."""
    mask = np.zeros((size, size), np.uint8)
    mask[size // 4 : -size // 4, size // 4 : -size // 4] = 255
    return Cutout(np.where(mask[..., None] > 0, figure, ground).astype(np.uint8), mask)


def stripes(period, size=96):
    """Upright, in two greys."""
    return np.broadcast_to(np.where(np.arange(size) % period < period // 2, 88, 168)[:, None], (size, size, 3))


def noise(seed, size=96):
    return np.random.default_rng(seed).integers(80, 176, (size, size, 3))


def painted(own, pattern, seed=0):
    assert own.is_usable() and pattern.is_usable()
    return repaint(own, pattern, np.random.default_rng(seed))


def roughness(image, axis):
    return np.abs(np.diff(image.astype(float), axis=axis)).mean()


def test_an_inner_contour_survives_where_it_was():
    own = cutout((200, 200, 200), GREY)
    own.image[44:52, 24:72] = 40  # a bar that the mask knows nothing of
    rows = painted(own, cutout(noise(0), BLUE))[28:68, 28:68].mean(axis=(1, 2))
    assert (28 + np.flatnonzero(rows < (rows.min() + rows.max()) / 2)).tolist() == list(range(44, 52))
    assert np.ptp(rows) > 100


def test_the_outline_shows_where_object_and_background_look_alike():
    light = painted(cutout(GREY, GREY), cutout(noise(0), BLUE)).mean(axis=2)
    found = light > (light[40:56, 40:56].mean() + light[19:22, 30:66].mean()) / 2
    assert found[26:70, 26:70].mean() > 0.95
    assert found[19:22, 26:70].mean() < 0.05


def test_the_colour_is_that_of_the_lenders_object_everywhere():
    red, green, blue = painted(cutout(BLUE, (0, 0, 200)), cutout(RED, GREEN)).astype(int).transpose(2, 0, 1)
    assert (green == blue).all()
    assert (red >= green).all()
    assert np.median(red - green) == 60


def test_the_lenders_background_has_no_say():
    own = cutout(noise(0), BLUE)
    assert (painted(own, cutout(noise(1), GREEN)) == painted(own, cutout(noise(1), noise(2)))).all()


def test_the_texture_is_the_lenders_on_object_and_background():
    lying = stripes(4).swapaxes(0, 1)
    image = painted(cutout(GREY, (60, 60, 60)), cutout(stripes(4), lying))
    for part in (image[32:64, 32:64], image[:12]):
        assert roughness(part, axis=1) > max(10, 3 * roughness(part, axis=0))


def test_the_photographs_fine_texture_is_gone():
    own = cutout(stripes(2, 224), (20, 20, 20), 224)
    assert roughness(own.image[80:144, 80:144], axis=1) == 80
    assert roughness(painted(own, cutout(RED, GREEN, 224))[80:144, 80:144], axis=1) < 1


def test_the_lenders_outline_does_not_show():
    own, mask = cutout(GREY, BLUE), np.zeros((96, 96), np.uint8)
    mask[4:40, 10:90] = mask[40:80, 10:30] = 255
    lender = Cutout(np.where(mask[..., None] > 0, RED, 0).astype(np.uint8), mask)
    difference = painted(own, lender).astype(int) - painted(own, cutout(RED, GREEN))
    assert np.abs(difference).mean() < 3


def test_the_seed_decides_and_the_inputs_are_left_alone():
    own, pattern = cutout(noise(0), BLUE), cutout(noise(1), GREEN)
    assert (painted(own, pattern) == painted(own, pattern)).all()
    assert (painted(own, pattern) != painted(own, pattern, seed=1)).any()
    assert (own.image == cutout(noise(0), BLUE).image).all()
    assert (pattern.image == cutout(noise(1), GREEN).image).all()


@pytest.mark.filterwarnings("error")  # a NaN warns when it is cast
@pytest.mark.parametrize("size", [16, 32, 48, 224])
@pytest.mark.parametrize("level", [0, 255])
def test_flat_images_and_the_smallest_usable_object_at_any_size(size, level):
    image, mask = np.full((size, size, 3), level, np.uint8), np.zeros((size, size), np.uint8)
    side = max(3, size // 16 + 1)
    mask[:side, :side] = 255
    small, large = Cutout(image, mask), cutout(image, image, size)
    for own, pattern in ((small, large), (large, small)):
        result = painted(own, pattern)
        assert (result.shape, result.dtype) == ((size, size, 3), np.uint8)
        assert np.ptp(result) > 30  # the outline still shows
