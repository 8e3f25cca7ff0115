"""Drawn views: what they show, and how `distil` and -drawn methods train on them."""

import numpy as np
import pytest
import tiny
import torch
from torch.nn import functional as F

from spcl.api import draw_images
from spcl.augment.drawings import Dice, cut_out
from spcl.augment.views import normalise
from spcl.config.methods import baselines_of, check_method, warm_up_of
from spcl.errors import UserError
from spcl.models.pretrained import Outputs
from spcl.objectives.distillation import distillation_loss, extrapolate, texture_pull
from spcl.styles.retexture import tile

COUNT, SIDE = 60, 112


@pytest.fixture(scope="module")
def scene():
    """A disc that is half dark and half light, on stripes. Also each pixel's distance from the middle."""
    axis = torch.arange(SIDE) - SIDE / 2
    radius = axis.hypot(axis[:, None])
    image = torch.where(radius < 30, 0.3 + 0.5 * (axis > 0), 0.2 + 0.6 * (axis[:, None] % 16 < 8))
    return image.expand(COUNT, 3, -1, -1), (radius < 30).float().expand(COUNT, 1, -1, -1), radius


def spread(views, region):
    return views[..., region].std(dim=2).amax(dim=1)


def test_most_drawings_show_the_object_alone_as_lines_a_silhouette_or_flat_colours(scene):
    images, masks, radius = scene
    views = draw_images(images, masks, torch.arange(COUNT))
    assert views.shape == images.shape and views.min() >= 0 and views.max() <= 1
    cut_out = views[spread(views, radius > 44) < 1e-4]
    assert 0.5 * COUNT < len(cut_out) < 0.9 * COUNT
    contrast = (cut_out - cut_out[..., :1, :1]).abs().amax(dim=1)  # with the paper
    covered, is_even = (contrast[:, radius < 22] > 0.05).float().mean(dim=1), spread(cut_out, radius < 22) < 1e-4
    lines, silhouettes, cartoons = covered < 0.5, (covered == 1) & is_even, (covered > 0.9) & ~is_even
    assert min(lines.sum(), silhouettes.sum(), cartoons.sum()) >= 5
    assert (contrast[lines][:, (radius > 23) & (radius < 38)] > 0.3).sum(dim=1).median() > 150  # the outline's 188 px


def test_without_a_usable_mask_the_whole_scene_is_drawn(scene):
    images, masks, radius = scene
    views = draw_images(images[:20], None, torch.arange(20))
    assert (spread(views, radius > 44) > 0.01).float().mean() > 0.8
    for useless in (0 * masks[:20], 1 + 0 * masks[:20]):
        assert draw_images(images[:20], useless, torch.arange(20)).equal(views)


def test_a_drawing_depends_on_its_seed_and_not_on_its_batch():
    torch.manual_seed(0)
    images = F.interpolate(torch.rand(4, 3, 6, 6), 64, mode="bilinear")
    masks, seeds = images[:, :1] > 0.5, torch.arange(4)
    views = draw_images(images, masks, seeds)
    assert (draw_images(images[2:], masks[2:], seeds[2:]) - views[2:]).abs().mean() < 1e-3
    assert ((draw_images(images, masks, seeds + 4) - views).abs().mean((1, 2, 3)) > 0.02).all()


def test_drawing_reads_no_value_on_the_host_and_survives_blank_images():
    assert draw_images(torch.zeros(2, 3, 32, 32, device="meta"), torch.zeros(2, 1, 32, 32, device="meta")).is_meta
    assert draw_images(torch.zeros(20, 3, 16, 16), None, torch.arange(20)).isfinite().all()
    with pytest.raises(UserError, match="must be"):
        draw_images(torch.zeros(2, 3, 32, 48))


def test_the_dice_are_even_and_independent():
    numbers = Dice(torch.arange(4000)).between(0, 1, (1, 1, 4)).flatten(1)
    assert np.histogram(numbers, 4, (0, 1))[0] == pytest.approx([4000] * 4, rel=0.05)
    with_next_seed = torch.cat([numbers, numbers.roll(1, 0)], dim=1)
    torch.testing.assert_close(with_next_seed.T.corrcoef(), torch.eye(8), atol=0.06, rtol=0)


def test_the_target_lies_beyond_the_photographs():
    wanted, start = (Outputs(*[torch.tensor([value])] * 3) for value in (3.0, 1.0))
    assert [each.item() for each in extrapolate(wanted, start, 0.25)] == [3.5] * 3


def test_drawn_composes_with_other_suffixes():
    assert baselines_of("simclr-drawn-shape") == ["simclr-drawn", "simclr-shape"]
    assert warm_up_of("spcl-drawn") == "moco-drawn"
    for method, message in (("supcon-drawn-background", "no masks"), ("distil-drawn", "its own views")):
        with pytest.raises(ValueError, match=message):
            check_method(method)


def test_a_drawn_method_draws_about_half_of_its_first_views_and_changes_nothing_else():
    pictures = []
    for phase in ("simclr", "simclr-drawn"):
        trainer = tiny.any_trainer(phase, batch_size=48)
        (step,) = trainer.steps(next(trainer.run_epoch(phase)))
        pictures.append(torch.stack([trainer.learner.pictures(step, view, slice(None)) for view in (0, 1)]))
    first, second = (pictures[0] != pictures[1]).flatten(2).any(dim=2).sum(dim=1)
    assert 14 < first < 34 and second == 0


@pytest.mark.parametrize("phase", ["moco-drawn", "supervised-shapeaug-drawn", "byol-drawn"])
def test_a_drawn_method_resumes_exactly(tmp_path, phase):
    tiny.assert_resumes_exactly(phase, {}, tmp_path / "state")


@pytest.mark.parametrize("views", [("drawn",), ("retextured",), ("drawn", "retextured")])
def test_distil_trains_on_the_views_that_it_is_given(tmp_path, views):
    (row,) = tiny.train(tiny.finetuner(tmp_path, "distil-shape", views=views), "distil-shape").log
    assert {name for name in ("drawn", "retextured") if row.get(f"{name}_loss", 0) > 0} == set(views)


def test_retextured_views_alone_are_the_recipe_of_version_0_6_0(tmp_path):
    trainer = tiny.finetuner(tmp_path, views=("retextured",))
    learner, weights = trainer.learner, list(trainer.weights.values())
    step = next(trainer.steps(next(trainer.run_epoch("distil"))))
    assert (step.views[0][:, 6] % 4).tolist() == [0, 1, 2, 3] * 2 and learner.views.pieces.crop_scale == 0.3

    def student(images):
        return learner.student.backbone.outputs(normalise(images))

    def teacher(images):
        return learner.teacher.outputs(normalise(images))

    plain, seeds = learner.views.plain(step.pixels, step.views[0])
    mosaics, textures = learner.views.mosaics(step.pixels, step.views[0]), tile(plain.roll(1, 0), seeds)
    wanted, found = teacher(plain), student(learner.retexture.paint(plain, textures, seeds))
    kept = distillation_loss(student(mosaics), teacher(mosaics))
    loss = distillation_loss(found, wanted) + 2.5 * kept
    loss = loss + 6 * texture_pull(found.logits, wanted.logits, teacher(textures).logits)
    gradients = [torch.autograd.grad(each, weights) for each in (learner(step, None).loss, loss)]
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def test_most_objects_are_cut_out_on_a_ground_that_shows_them():
    masks = torch.zeros(200, 1, 32, 32)
    masks[..., 8:24, 8:24] = 1
    for light, ground in ((0.2, 1), (0.9, 0)):
        images = torch.where(masks > 0, light, 0.5).expand(-1, 3, -1, -1)
        views = cut_out(images, masks, Dice(torch.arange(200)))
        assert set(views[:, 0, 0, 0].tolist()) == {0.5, ground} and views[:, :, 16, 16].allclose(torch.tensor(light))
        assert (views[:, 0, 0, 0] == ground).float().mean() == pytest.approx(0.65, abs=0.1)
    assert cut_out(images, torch.zeros_like(masks), Dice(torch.arange(200))).equal(images)
