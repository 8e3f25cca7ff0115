"""Supervised, SimCLR and SupCon training, the optimisers, and S-PCL's extras."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

from spcl.config.settings import Settings
from spcl.models.backbones import build_backbone
from spcl.models.encoder import Encoder
from spcl.packs.packed import UNLABELLED, Pack
from spcl.training.optimisers import build_optimiser, learning_rate, prototype_weight


def steps_of(trainer, phase):
    return list(trainer.steps(next(trainer.run_epoch(phase))))


@pytest.mark.parametrize(
    ("phase", "keys"),
    [
        ("supervised-counterfactual", {"optimiser": "adam", "lr": 0.001}),
        ("simclr-shapeaug", {"optimiser": "lars"}),
        ("supcon-background", {}),
        ("spcl-shapeaug", {"prototype_layers": (1, 3), "doubtful_share": 0.2}),
    ],
)
def test_resuming_before_every_step_equals_a_straight_run(phase, keys, tmp_path):
    tiny.assert_resumes_exactly(phase, keys, tmp_path / "state")


@pytest.mark.parametrize("phase", ["supervised", "simclr", "supcon"])
def test_each_learner_starts_from_the_seeds_backbone_and_learns(phase):
    trainer = tiny.trainer(phase=phase, budget=8, crop_scale=0.9, jitter_probability=0, optimiser="adam", lr=0.003)
    start = tiny.trainer().learner.trained.backbone.state_dict()
    torch.testing.assert_close(trainer.learner.trained.backbone.state_dict(), start, rtol=0, atol=0)
    log = tiny.train(trainer, *[phase] * 8).log
    assert log[-1]["loss"] < 0.95 * log[0]["loss"]


def test_a_pair_step_compiles_as_one_graph(monkeypatch):
    counter, compile_ = CompileCounterWithBackend("eager"), nn.Module.compile
    monkeypatch.setattr(nn.Module, "compile", lambda self, **options: compile_(self, backend=counter, **options))
    compiled, plain = (tiny.any_trainer("supcon-shapeaug", compile=flag) for flag in (True, False))
    tiny.assert_same_step(*(tiny.first_step(each, "supcon-shapeaug") for each in (compiled, plain)), 0.01)
    assert counter.frame_count == 1


def test_lars_scales_a_matrixs_step_by_its_norm_and_leaves_a_bias_plain():
    matrix, bias = nn.Parameter(torch.tensor([[3.0, 4]])), nn.Parameter(torch.tensor([1.0]))
    optimiser = build_optimiser([matrix, bias], Settings(optimiser="lars", lr=10, weight_decay=0.1))
    matrix.grad, bias.grad = torch.tensor([[0.0, 2]]), torch.tensor([0.5])
    optimiser.step()
    # You et al.: the rate is 0.001 × ‖w‖ / (‖g‖ + λ‖w‖) = 0.001 × 5 / 2.5, on g + λw = (0.3, 2.4).
    assert matrix[0].tolist() == pytest.approx([3 - 0.02 * 0.3, 4 - 0.02 * 2.4])
    assert bias.item() == pytest.approx(1 - 10 * 0.5)


def test_adam_with_its_state_made_early_is_torchs():
    ours, plain = (nn.Parameter(torch.tensor([1.0, -2])) for _ in range(2))
    settings = Settings(optimiser="adam", lr=0.1, weight_decay=0.01)
    for weight, optimiser in (
        (ours, build_optimiser([ours], settings)),
        (plain, torch.optim.Adam([plain], 0.1, weight_decay=0.01)),
    ):
        for gradient in ([1.0, 3], [-2.0, 1]):
            weight.grad = torch.tensor(gradient)
            optimiser.step()
    torch.testing.assert_close(ours, plain)


def test_fine_tuning_follows_the_appendixs_schedule():
    rates = [learning_rate(Settings(lr=1e-3, finetune_epochs=45), done, 245) for done in range(200, 245)]
    assert rates == pytest.approx([1e-3] * 15 + [1e-4] * 15 + [1e-5] * 15)


def test_three_heads_start_as_the_trained_one_with_a_fresh_optimiser(tmp_path):
    plain = tiny.train(tiny.trainer(phase="supervised", optimiser="adam", lr=0.01), "supervised")
    plain.save(tmp_path / "state")
    variant = tiny.any_trainer("supervised-counterfactual", optimiser="adam", lr=0.01, finetune_epochs=3)
    variant.load(tmp_path / "state", inherited=True)
    torch.testing.assert_close(variant.learner.classifier(), plain.learner.classifier())
    assert all(state["step"] == 0 for state in variant.optimiser.state.values())
    heads = tiny.train(variant, "supervised-counterfactual").learner.network.heads
    assert [int((head.bias - plain.learner.classifier()["bias"]).argmax()) for head in heads] == [0, 1, 2]


def test_half_of_each_batch_is_counterfactual_and_the_real_half_is_fixed():
    trainer, seen = tiny.any_trainer("supcon-counterfactual"), []
    for _ in range(2):
        steps = steps_of(trainer, "supcon-counterfactual")
        for step, (name, chosen) in (
            (s, p) for s in steps for p in (("images", s.is_real), ("counterfactuals", ~s.is_real))
        ):
            assert chosen.view(2, 8).sum(dim=1).tolist() == [4, 4]  # in each batch-norm group
            assert np.array_equal(step.pixels[chosen], trainer.packs[name].pack.pixels[step.rows[chosen]])
            expected = (step.rows[chosen, None] % 3).expand(8, 3) if name == "images" else torch.arange(3).expand(8, 3)
            assert torch.equal(step.labels[chosen], expected)
        seen.append(torch.cat([step.rows[step.is_real] for step in steps]).tolist())
        tiny.train(trainer, "supcon-counterfactual")
    assert seen[0] != seen[1] and set(seen[0]) == set(seen[1]) and len(set(seen[0])) == 24


@pytest.mark.parametrize(("phase", "images"), [("supervised", 32), ("supcon", 32), ("simclr", 48)])
def test_only_a_method_that_reads_labels_leaves_out_unlabelled_images(phase, images):
    pack = tiny.packs()["images"]
    labels = np.where(np.arange(50) < 33, pack.manifest.labels, UNLABELLED)
    steps = steps_of(
        tiny.trainer({"images": Pack(replace(pack.manifest, labels=labels), pack.pixels)}, phase=phase), phase
    )
    rows = torch.cat([step.rows for step in steps])
    assert len(rows.unique()) == images and (rows.max() < 33) == (images == 32)


@pytest.mark.parametrize(("views", "focused"), [("both", [True, True]), ("one", [True, False])])
def test_shape_focused_steps_are_the_plain_ones_with_masks_and_backgrounds(views, focused):
    trainer = tiny.trainer(phase="simclr", shapeaug_views=views)
    step, plain = steps_of(trainer, "simclr-shapeaug")[1], steps_of(tiny.trainer(phase="simclr"), "simclr")[1]
    assert np.array_equal(step.masks, trainer.packs["masks"].pack.pixels[step.rows])
    for own, other, is_focused in zip(step.views, plain.views, focused, strict=True):
        assert torch.equal(own[:, : other.shape[1]], other) and (own.shape != other.shape) == is_focused


def test_a_fade_is_a_straight_line_between_the_two_methods():
    settings = Settings(switch_epoch=2, fade_share=0.75)
    assert [prototype_weight(settings, done, 6) for done in range(6)] == [1, 1, 0.75, 0.5, 0.25, 1]  # then B's own
    row = tiny.train(tiny.trainer(switch_epoch=1, fade_share=1.0), "spcl", "spcl").log[1]
    assert row["loss"] == pytest.approx(row["info_nce"] + 0.75 * row["proto_nce"], abs=1e-5)


def test_the_most_doubtful_silhouettes_are_neither_clustered_nor_pulled():
    trainer = tiny.any_trainer("spcl", doubtful_share=0.2)
    for prototypes in next(trainer.run_epoch("spcl")).clusterings:
        assert set(np.flatnonzero(prototypes.assignments == -1)) == set(trainer.tables["doubts"].argsort()[-10:])
        assert prototypes.sizes.sum() == 40


def test_earlier_layers_get_their_own_prototypes_after_the_shared_warm_up(tmp_path):
    warm_up, shared = tiny.train(tiny.trainer(), "moco"), tiny.trainer(prototype_layers=(2,))
    head = copy.deepcopy(shared.learner.query_encoder.earlier_heads["layer2"])
    warm_up.save(tmp_path / "state")
    shared.load(tmp_path / "state", inherited=True)
    assert all(
        torch.equal(each, shared.learner.state_dict()[name]) for name, each in warm_up.learner.state_dict().items()
    )
    row = tiny.train(shared, "spcl").log[1]
    terms = [row[f"proto_nce{layer}_k{count}"] for layer in ("", "_layer2") for count in (3, 5)]
    assert len(set(terms)) == 4 and row["loss"] == pytest.approx(row["info_nce"] + np.mean(terms), abs=1e-5)
    assert not torch.equal(head[0].weight, shared.learner.query_encoder.earlier_heads["layer2"][0].weight)


def test_a_resnets_earlier_heads_leave_its_own_embedding_as_it_is():
    encoder, images = Encoder("resnet18", 8).eval(), torch.randn(2, 3, 32, 32)
    alone = encoder(images)
    encoder.add_heads([1, 3])
    assert encoder(images).shape == (2, 24)
    torch.testing.assert_close(encoder(images)[:, :8], alone)


@pytest.mark.parametrize("name", ["timm:test_efficientnet", "timm:test_resnet", "timm:test_convnext"])
def test_a_timm_network_in_groups_is_that_network_on_each_group(name):
    grouped, plain, images = Encoder(name, 8, groups=2).backbone, build_backbone(name)[0], torch.randn(8, 3, 32, 32)
    plain.load_state_dict(grouped.state_dict())
    found = copy.deepcopy(grouped)(images)  # as the key encoder is made
    torch.testing.assert_close(found, torch.cat([plain(part) for part in images.chunk(2)]), atol=1e-4, rtol=1e-4)
    assert np.isfinite(tiny.train(tiny.trainer(backbone=name, image_size=32), "spcl").log[0]["loss"])
