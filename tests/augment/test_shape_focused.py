import numpy as np
import pytest
import torch

from spcl.augment.appearance import COLUMNS, Strengths
from spcl.augment.composites import Cutout, from_other_classes
from spcl.augment.cues import make_cues, shuffle_patches
from spcl.augment.views import Views
from spcl.scripts.rank_masks import mask_uncertainty

RED, GREEN, BLUE, YELLOW = (200, 0, 0), (0, 200, 0), (0, 0, 200), (200, 200, 0)


def cutout(figure, ground, rows=slice(8, 40), columns=slice(4, 24)):
    """An L, which no flip or turn maps onto itself."""
    mask = np.zeros((48, 48), np.uint8)
    mask[rows, columns] = mask[30:40, 20:36] = 255
    return Cutout(np.where(mask[..., None] > 0, figure, ground).astype(np.uint8), mask)


def views_of(strengths, count, own=None):
    own, views, rng = own or cutout(RED, BLUE), Views(24, 0.2, strengths), np.random.default_rng(0)
    parameters = views.add_background(views.draw(*[np.tile([60, 90], (count, 1))] * 2, rng), rng)
    pixels = torch.from_numpy(own.image).permute(2, 0, 1).expand(count, -1, -1, -1)
    return views, pixels, torch.from_numpy(parameters), torch.from_numpy(own.mask).expand(count, 1, -1, -1)


def test_the_mask_stays_on_the_object_through_crop_and_flip():
    views, pixels, parameters, masks = views_of(Strengths(0, 0, 0, 0, 0), 200)
    assert 70 < (parameters[:, 3] < 0).sum() < 130  # flipped
    plain = views.pictures(pixels, parameters[:, :-COLUMNS])
    parameters[:, -COLUMNS] = 0  # the background's first blend turns it black
    found = views.pictures(pixels, parameters, masks)
    # The red of the plain view says, with no mask, how much of each pixel is the object.
    torch.testing.assert_close(found, plain * plain[:, :1] * 255 / 200, atol=1e-4, rtol=0)
    assert found[:, 0].max() > 0.78 and found[:, 2].max() < 0.2


def test_object_and_background_get_independent_appearances():
    flat = cutout((180, 90, 40), (180, 90, 40))
    views, pixels, parameters, masks = views_of(Strengths(0.8, 0.2, 0.8, 0.2, 0.5), 3000, flat)
    own, other = parameters[:, 6:].split(COLUMNS, dim=1)
    varied = own.std(dim=0) > 0
    across = torch.corrcoef(torch.cat([own[:, varied], other[:, varied]], dim=1).T)[: varied.sum(), varied.sum() :]
    assert across.abs().max() < 0.08
    torch.testing.assert_close(own.mean(dim=0), other.mean(dim=0), atol=0.05, rtol=0)

    parameters[:, :4] = torch.tensor([0.0, 0, 1, 1])
    found = views.pictures(pixels, parameters, masks)
    inside, outside = found[:, :, 10, 6], found[:, :, 2, 21]
    greys = [(each.std(dim=1) < 1e-4).float() for each in (inside, outside)]
    assert [each.mean().item() for each in (*greys, greys[0] * greys[1])] == pytest.approx([0.2, 0.2, 0.04], abs=0.025)
    assert torch.corrcoef(torch.stack([inside.mean(dim=1), outside.mean(dim=1)]))[0, 1].abs() < 0.06


def test_a_texture_holds_only_the_object_and_a_background_none_of_it():
    own = cutout(RED, BLUE)
    assert (own.texture() == RED).all() and (own.background() == BLUE).all()
    assert own.is_usable() and not any(own._replace(mask=np.full((48, 48), v, np.uint8)).is_usable() for v in (0, 255))


def test_each_cue_keeps_what_its_name_says():
    own, other = cutout(RED, BLUE), cutout(GREEN, YELLOW, columns=slice(20, 44))
    made, inside = make_cues(own, other, other, np.random.default_rng(0)), own.mask > 0
    for cue, figure, ground in (("swapped", RED, YELLOW), ("silhouette", 0, 255)):
        assert (made[cue][inside] == figure).all() and (made[cue][~inside] == ground).all()
    assert made["conflict"].mean(axis=(0, 1)).argmax() == 1
    assert (made["removed"] == BLUE).all() and set(np.unique(made["grey"])) == {60, 23}

    stripes = np.where(np.arange(48) % 4 == 0, 150, 255)[:, None, None]
    striped = Cutout(np.where(inside[..., None], stripes, 0).repeat(3, axis=2).astype(np.uint8), own.mask)
    made = make_cues(striped, other, other, np.random.default_rng(0))
    assert (made["smoothed"][12:36, 8:20] == 255).all() and (made["smoothed"][:, 38:] == 0).all()
    assert (made["edges"][12:28, 3:5].min(axis=1) == 0).all() and (made["edges"][:, 40:] == 255).all()


def test_shuffling_moves_whole_patches():
    patches = np.arange(16, dtype=np.uint8).reshape(4, 4)
    shuffled = shuffle_patches(np.dstack([np.kron(patches, np.ones((5, 5), np.uint8))] * 3), np.random.default_rng(0))
    corners = shuffled[::5, ::5, 0]
    assert sorted(corners.flat) == list(range(16)) and (corners != patches).sum() > 10
    assert np.array_equal(shuffled[..., 0], np.kron(corners, np.ones((5, 5))))


def test_donors_are_any_image_of_any_other_class():
    labels, wanted = np.array([2, 0, 1, 1, 0, 2, 2]), np.arange(3).repeat(100)
    donors = from_other_classes(labels, wanted, np.random.default_rng(0))
    for label in range(3):
        assert set(donors[wanted == label]) == set(np.flatnonzero(labels != label))


def test_doubt_is_the_share_outside_the_main_piece_or_of_the_edge():
    masks = np.zeros((5, 64, 64), np.uint8)
    masks[:2, 4:34, 4:34] = 255
    masks[1, 44:59, 40:60] = 255  # a third as large
    masks[2, :32] = 255
    masks[3] = 255
    assert list(map(mask_uncertainty, masks)) == pytest.approx([0, 0.25, 0.5, 1, 1], abs=0.02)
