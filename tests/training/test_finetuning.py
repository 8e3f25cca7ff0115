"""`distil`: its views, losses and optimiser, and what fine-tuning leaves as it was."""

import math

import numpy as np
import pytest
import tiny
import torch
from torch import nn

from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.models.pretrained import Outputs
from spcl.objectives.distillation import distillation_loss, texture_pull
from spcl.scoring.fidelity import choose_blend, expected_loss, sharpening
from spcl.styles.features import untrained_features
from spcl.styles.gram import texture
from spcl.styles.retexture import Retexture, match_colours
from spcl.training.learners.pairs import SimCLR
from spcl.training.optimisers import finetuning_rate
from spcl.training.soap import Soap


def logits(*chances):
    return torch.tensor([chances]).log()


def test_the_distillation_loss_by_hand():
    wanted = Outputs(torch.full((1, 2, 2), 2.0), torch.tensor([[3.0, 4.0]]), logits(0.5, 0.5))
    found = Outputs(torch.full((1, 2, 2), 1.0), torch.tensor([[3.0, 0.0]]), logits(0.9, 0.1))
    errors = 16 / 25 + 0.2 * 1 / 4
    divergence = 0.5 * math.log(0.5 / 0.75) + 0.5 * math.log(0.5 / 0.25)  # at τ = 2, odds of 9 become 3
    assert distillation_loss(found, wanted) == pytest.approx(errors + 4 * divergence)
    assert distillation_loss(found._replace(logits=None), wanted._replace(logits=None)) == pytest.approx(errors)


def test_only_leaning_to_the_textures_classes_is_penalised():
    of_texture, plain, leaning = logits(0.36, 0.64), logits(0.9, 0.1), logits(0.5, 0.5)
    assert texture_pull(leaning, plain, of_texture) == pytest.approx(math.log(0.71 / 0.63), rel=1e-5)
    assert texture_pull(plain, leaning, of_texture) == 0


def test_the_expected_loss_is_what_a_changed_answer_costs_a_calibrated_model():
    # Sharpened, chances of 2/3 and 1/3 become 8/9 and 1/9, so 7/9 of the answers move, and each costs 1/3.
    assert expected_loss(logits(2 / 3, 1 / 3), logits(1 / 3, 2 / 3)).item() == pytest.approx(100 * 7 / 27)
    assert expected_loss(logits(2 / 3, 1 / 3), logits(2 / 3, 1 / 3)).item() == 0


@pytest.mark.parametrize(("slope", "chosen"), [(4, (0.62, 2.5)), (50, (0.05, 2.5)), (2, (1, 2))])
def test_the_blend_is_where_the_loss_reaches_its_limit(slope, chosen):
    assert choose_blend(lambda amount: slope * amount, 2.5) == pytest.approx(chosen, abs=0.011)


def test_an_unsure_models_logits_are_sharpened_and_a_sure_ones_are_not():
    assert sharpening(logits(2 / 3, 1 / 3)) == pytest.approx(math.log2(0.85 / 0.15), rel=0.025)
    assert sharpening(logits(0.9, 0.1)) == 1 and sharpening(logits(0.5, 0.5)) == 100


def test_the_rate_rises_holds_and_falls():
    assert [finetuning_rate(2, step, 300) for step in (0, 9, 100, 200)] == pytest.approx([0.2, 2, 2, 1])


def test_soaps_first_step_on_a_gradient_of_rank_one_is_along_it():
    weight, left, right = nn.Parameter(torch.zeros(2, 2)), torch.tensor([0.6, 0.8]), torch.tensor([0.28, 0.96])
    optimiser = Soap([weight], 0.1, 0.9, 0)
    weight.grad = 0.5 * left.outer(right)
    optimiser.step()
    assert (left @ weight @ right).item() == pytest.approx(-0.1)  # Adam's would be -0.1 × 1.4 × 1.24


def test_soap_fits_correlated_inputs_far_sooner_than_adam():
    torch.manual_seed(0)
    inputs = torch.randn(256, 12) * torch.logspace(0, -2, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    truth, errors = torch.randn(12, 6), []
    for build in (lambda each: Soap([each], 0.1, 0.9, 0), lambda each: torch.optim.Adam([each], 0.1)):
        optimiser = build(weight := nn.Parameter(torch.zeros(12, 6)))
        for _ in range(100):
            optimiser.zero_grad()
            (inputs @ (weight - truth)).square().mean().backward()
            optimiser.step()
        errors.append((weight - truth).norm())
    assert errors[0] < errors[1] / 3


def test_matched_colours_have_the_textures_mean_and_covariance():
    torch.manual_seed(0)
    images, textures = torch.rand(2, 3, 32, 32), 0.7 * torch.rand(2, 1, 32, 32) + 0.3 * torch.rand(2, 3, 32, 32)
    matched = match_colours(images, textures)
    torch.testing.assert_close(matched.mean((2, 3)), textures.mean((2, 3)))
    torch.testing.assert_close(texture(matched), texture(textures), atol=2e-3, rtol=0)


def test_a_view_keeps_its_images_layout_takes_its_donors_colour_and_ignores_its_batch():
    torch.manual_seed(0)
    blotches = nn.functional.interpolate(torch.rand(4, 1, 6, 8), (48, 64))
    images, donors = torch.zeros(4, 3, 48, 64), (0.2 + 0.8 * blotches) * torch.tensor([1, 0.5, 0.5])[:, None, None]
    images[..., 32:] = 1
    retexture, seeds = Retexture(untrained_features()), torch.arange(4)
    views = retexture(images, donors, seeds)
    assert views.shape == images.shape and views.min() >= 0 and views.max() <= 1
    assert (views[..., 32:].mean((1, 2, 3)) > views[..., :32].mean((1, 2, 3)) + 0.1).all()
    assert (views[:, 0].mean((1, 2)) > views[:, 1].mean((1, 2)) + 0.15).all()
    torch.testing.assert_close(retexture(images[2:], donors[2:], seeds[2:]), views[2:], atol=0.01, rtol=0)


def test_a_mosaic_joins_two_images_along_a_border(tmp_path):
    views = tiny.finetuner(tmp_path).learner.views
    pixels = torch.tensor([0, 0, 255, 255] * 8, dtype=torch.uint8)[:, None, None, None].expand(-1, 3, 32, 32)
    sizes = np.full((32, 2), 32)
    mosaics = views.mosaics(pixels, torch.from_numpy(views.draw(sizes, sizes, np.random.default_rng(0))))
    dark, light = ((part.float().mean((1, 2, 3))) for part in (mosaics < 0.05, mosaics > 0.75))
    assert 0.3 < dark.mean() < 0.6 and (dark + light).mean() > 0.85 and (dark * light > 0).float().mean() > 0.9


def test_folding_batch_norm_changes_no_feature():
    features, images = untrained_features(), torch.rand(2, 3, 32, 32)
    for norm in (each for each in features.modules() if isinstance(each, nn.BatchNorm2d)):
        norm.running_mean.normal_(), norm.running_var.uniform_(0.5, 2)
    torch.testing.assert_close(features.folded()(images), features(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("phase", ["distil", "spcl", "simclr-shapeaug"])
def test_fine_tuning_moves_early_layers_and_nothing_else(tmp_path, phase):
    trainer = tiny.finetuner(tmp_path, phase)
    backbone = trainer.learner.trained.get_submodule("backbone")
    before = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}
    moved = tiny.train(trainer, phase) and {n for n, t in backbone.state_dict().items() if not t.equal(before[n])}
    assert {"model.stem.0.weight", "model.layer3.first.0.weight"} <= moved
    assert not [name for name in moved if name.startswith(("classifier", "model.layer4.second")) or "running" in name]


@pytest.mark.parametrize("views", [("retextured",), ("drawn", "retextured")])
def test_distil_never_sees_its_held_out_images_and_resumes_exactly(tmp_path, views):
    whole, stopped, resumed = (tiny.finetuner(tmp_path, budget=3, views=views) for _ in range(3))
    tiny.train(whole, "distil", "distil", "distil")
    assert whole.log[-1][f"{views[0]}_loss"] < whole.log[0][f"{views[0]}_loss"]
    steps = tiny.train(stopped, "distil").run_epoch("distil")
    epoch = [next(steps) for _ in range(3)][-1]
    assert min(step.rows.min() for step in stopped.steps(epoch)) >= 5
    stopped.save(tmp_path / "state")
    resumed.load(tmp_path / "state")
    tiny.assert_same_state(tiny.train(resumed, "distil", "distil"), whole)


def test_a_learner_that_builds_its_own_backbone_cannot_ignore_init(tmp_path, monkeypatch):
    def build(self):
        self.encoder = nn.ModuleDict({"backbone": build_backbone(self.settings.backbone)[0]})

    monkeypatch.setattr(SimCLR, "build", build)
    with pytest.raises(UserError, match="ignores init="):
        tiny.finetuner(tmp_path, "simclr")
