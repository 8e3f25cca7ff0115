import copy
import math
import os
import shutil

import numpy as np
import pytest
import tiny
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional as F

from spcl.errors import UserError
from spcl.models.backbones import ResidualBlock
from spcl.models.encoder import GroupedBatchNorm
from spcl.models.inference import with_folded_norms
from spcl.packs.packed import Pack
from spcl.training.health import has_collapsed, mean_cosine
from spcl.training.prototype_sources import ellipses, other_images, squares


def test_an_epoch_equals_moco_written_plainly():
    trainer = tiny.trainer(lr=0.05, weight_decay=0.01)
    query = copy.deepcopy(trainer.learner.query_encoder).to(memory_format=torch.contiguous_format)
    key, queue, views = copy.deepcopy(query), trainer.learner.queue.clone(), trainer.learner.views
    optimiser = torch.optim.SGD(query.parameters(), 0.05, 0.9, weight_decay=0.01, foreach=False)

    losses = []
    for step in list(trainer.steps(next(trainer.run_epoch("moco")))):
        with torch.no_grad():
            for slow, fast in zip(key.parameters(), query.parameters(), strict=True):
                slow.copy_(0.9 * slow + 0.1 * fast)
            keys = torch.empty(16, 16)
            keys[step.shuffle] = key(views.make(step.pixels, step.views[1])[step.shuffle])
        queries = query(views.make(step.pixels, step.views[0]))
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ queue.T], 1) / 0.1
        loss = F.cross_entropy(logits, torch.zeros(16, dtype=torch.long))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        queue = torch.cat([keys, queue])[:24]
        losses.append(loss.item())

    learner = tiny.train(trainer, "moco").learner
    assert trainer.log[0]["info_nce"] == pytest.approx(np.mean(losses), abs=1e-3)
    torch.testing.assert_close(learner.query_encoder.state_dict(), query.state_dict(), atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(learner.key_encoder.state_dict(), key.state_dict(), atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(learner.queue, queue, atol=2e-3, rtol=0)


@pytest.mark.parametrize("phase", ["moco", "pcl", "shapeproto", "spcl", "spcl-box", "spcl-shapeaug", "moco-shapeaug"])
def test_the_loss_is_the_sum_of_a_phases_terms(phase):
    row = tiny.train(tiny.trainer(), phase).log[0]
    expected = 0 if phase == "shapeproto" else row["info_nce"]
    if not phase.startswith("moco"):
        expected += (row["proto_nce_k3"] + row["proto_nce_k5"]) / 2
    assert row["loss"] == pytest.approx(expected, abs=1e-5)


def test_each_source_clusters_something_else():
    phases = ("pcl", "spcl", "spcl-shuffled", "spcl-box")
    found = [next(tiny.trainer().run_epoch(phase)).clusterings[1].assignments for phase in phases]
    assert len({tuple(assignments.tolist()) for assignments in found}) == 4


def test_the_learning_rate_follows_a_cosine_over_the_budget():
    log = tiny.train(tiny.trainer(lr=0.2), "moco", "moco", "moco").log
    assert [row["lr"] for row in log] == pytest.approx([0.2, 0.1 + 0.1 / math.sqrt(2), 0.1])


def test_an_epoch_takes_each_image_once_with_two_different_views():
    trainer = tiny.trainer()
    steps = list(trainer.steps(next(trainer.run_epoch("moco"))))
    assert len(torch.cat([step.rows for step in steps]).unique()) == 48
    for step in steps:
        assert np.array_equal(step.pixels, trainer.packs["images"].pack.pixels[step.rows])
        assert (step.views[0] != step.views[1]).any(dim=1).all()


def test_resuming_before_every_step_equals_a_straight_run(tmp_path):
    phases = ("moco", "spcl", "pcl")
    trainer = tiny.trainer()
    while len(trainer.log) < len(phases):
        steps = trainer.run_epoch(phases[len(trainer.log)])
        next(steps), next(steps, None)
        trainer.save(tmp_path / "state")
        trainer = tiny.trainer()
        trainer.load(tmp_path / "state")
    tiny.assert_same_state(trainer, tiny.train(tiny.trainer(), *phases))


def test_seeds_differ():
    first, second = (tiny.train(tiny.trainer(seed=seed), "moco").log[0]["loss"] for seed in (0, 1))
    assert first != second


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("phase", ["spcl", "spcl-box"])
def test_masks_that_are_all_blank_or_all_full_give_finite_losses(value, phase):
    data = tiny.packs()
    data["masks"] = Pack(data["masks"].manifest, np.full_like(data["masks"].pixels, value))
    row = tiny.train(tiny.trainer(data), phase).log[0]
    assert all(math.isfinite(number) for number in row.values() if isinstance(number, float))
    assert row["empty_share"] > 0


def test_a_loss_that_is_not_finite_stops_training_and_is_never_saved(tmp_path):
    trainer = tiny.trainer(lr=1e30)
    with pytest.raises(UserError, match=r"stopped being finite in epoch 1.*Lower lr"):
        for _ in trainer.run_epoch("moco"):
            trainer.save(tmp_path / "state")
    trainer.load(tmp_path / "state")
    assert all(weight.isfinite().all() for weight in trainer.weights.values())


def test_a_truncated_checkpoint_is_refused_with_the_way_out(tmp_path):
    trainer, path = tiny.trainer(), tmp_path / "state"
    trainer.save(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"truncated or damaged.*Delete the folder"):
        trainer.load(path)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_stays_near_full_precision(precision):
    mixed, full = (tiny.train(tiny.trainer(precision=each, lr=1e-4), "moco").log[0] for each in (precision, "fp32"))
    assert mixed["loss"] == pytest.approx(full["loss"], rel=0.05)
    assert mixed["loss"] != full["loss"]


@pytest.mark.parametrize("form", ["forward", "all_at_once"])
def test_grouped_batch_norm_equals_batch_norm_on_each_group_in_turn(form):
    grouped, plain = GroupedBatchNorm(nn.BatchNorm2d(5), groups=4), nn.BatchNorm2d(5, momentum=1 - 0.9**0.25)
    features, weights = torch.randn(2, 8, 5, 3, 3, generator=torch.Generator().manual_seed(0))
    features = (2 * features + 1).requires_grad_()
    outputs = [getattr(grouped, form)(features), torch.cat([plain(part) for part in features.chunk(4)])]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(output, features, weights) for output in outputs))
    torch.testing.assert_close(grouped.running_mean, plain.running_mean)
    torch.testing.assert_close(grouped.running_var, plain.running_var)


@pytest.mark.parametrize("backbone", ["small", "resnet18"])
def test_folding_batch_norm_leaves_the_embeddings_as_they_are(backbone):
    encoder, images = tiny.train(tiny.trainer(backbone=backbone), "moco").learner.key_encoder, torch.randn(4, 3, 24, 24)
    folded = with_folded_norms(encoder)
    assert encoder.training and len(folded.state_dict()) < len(encoder.state_dict())
    torch.testing.assert_close(folded(images), encoder.eval()(images), atol=1e-4, rtol=0)


def test_the_step_compiles_as_one_graph_with_the_eager_losses_gradients_and_statistics(monkeypatch):
    """All of the compiler runs but its last stage, which writes kernels. SPCL_TEST_BACKEND=inductor adds that."""
    counter = CompileCounterWithBackend(os.environ.get("SPCL_TEST_BACKEND", "aot_eager"))
    compile_ = nn.Module.compile
    monkeypatch.setattr(nn.Module, "compile", lambda self, **options: compile_(self, backend=counter, **options))
    compiled = tiny.trainer(compile=True)
    tiny.assert_same_step(tiny.first_step(compiled), tiny.first_step(tiny.trainer()), 0.01)
    tiny.train(compiled, "spcl", "spcl")
    assert counter.frame_count == 1  # over two epochs and their clusterings
    assert not [node for node in counter.graphs[0].graph.nodes if node.target in ("item", "tolist", "nonzero")]


@pytest.mark.skipif("SPCL_TEST_BACKEND" not in os.environ, reason="it takes minutes: set SPCL_TEST_BACKEND=inductor")
def test_a_resnet_compiles_to_the_eager_gradients_on_maps_of_odd_sizes():
    steps = (tiny.first_step(tiny.trainer(compile=each, **tiny.ODD_RESNET), "moco") for each in (True, False))
    tiny.assert_same_step(*steps, 0.01)


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
def test_the_small_networks_pooling_compiles_to_the_right_gradient_on_an_odd_map():
    pool, maps = ResidualBlock(4, 8, 2).shortcut[0], torch.ones(1, 1, 3, 3, requires_grad=True)
    torch.compile(pool)(maps).sum().backward()
    assert maps.grad[0, 0].tolist() == [[0.25, 0.25, 0.5], [0.25, 0.25, 0.5], [0.5, 0.5, 1]]


def test_shuffled_silhouettes_are_always_another_images():
    donors = other_images(100, seed=3)
    assert sorted(donors) == list(range(100))
    assert (donors != np.arange(100)).all()


def test_a_box_is_a_square_of_the_same_area_and_place_in_the_originals_geometry():
    masks = torch.zeros(3, 1, 40, 40)
    masks[0, 0, 16:20, 4:20] = 255  # 4 × 16, about (18, 12)
    masks[1, 0, 12:20, 12:28] = 255  # stored 8 × 16, so 8 × 32 in an original of 40 × 80
    masks[2, 0, :2] = 255  # along the top edge, where the square must move in
    boxes = squares(masks, torch.tensor([[40, 40], [40, 80], [40, 40]]))
    expected = torch.zeros(2, 1, 40, 40)
    expected[0, 0, 14:22, 8:16] = expected[1, 0, 8:24, 16:24] = 255
    torch.testing.assert_close(boxes[:2], expected, atol=0.01, rtol=0)
    assert boxes[2].sum().item() == pytest.approx(80 * 255, rel=1e-4)


def test_an_ellipse_has_its_silhouettes_area_place_proportions_and_tilt():
    down, across = torch.meshgrid(torch.arange(64.0) - 30, torch.arange(64.0) - 35, indexing="ij")
    along, aside = 0.6 * down + 0.8 * across, 0.8 * down - 0.6 * across
    bar = (along.abs() <= 20) & (aside.abs() <= 6)
    masks = 255 * torch.stack([bar, bar & False, bar | True, down < -20])[:, None].float()
    found = ellipses(masks)
    expected = (along / 20) ** 2 + (aside / 6) ** 2 <= 4 / torch.pi  # of the bar's area
    assert ((found[0, 0] > 127) != expected).sum() < 0.04 * expected.sum()
    assert found.sum(dim=(1, 2, 3)).tolist() == pytest.approx(masks.sum(dim=(1, 2, 3)).tolist(), rel=0.02)


def test_mean_cosine_is_over_distinct_pairs():
    assert mean_cosine(torch.tensor([[1.0, 0], [1, 0], [0, 1]])) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("losses", "cosine", "collapsed"),
    [
        ([5.5, 5.4, 5.3, 6.0, 6.5], 0.95, True),  # rising to chance once prototypes start
        ([5.5, 5.4, 5.3, 5.2, 5.1], 0.95, False),
        ([5.5, 5.4, 5.3, 6.0, 6.5], 0.6, False),
        ([5.0, 6.8, 6.7, 6.6], 0.95, False),  # a slow start
        ([6.9] * 10, 0.99, True),  # no start at all
    ],
)
def test_collapse_needs_chance_loss_and_alike_embeddings(losses, cosine, collapsed):
    shared = {"info_nce_chance": 6.93, "key_cosine": 0.3, "clustered_cosine": cosine}
    rows = [{"epoch": epoch, "info_nce": loss, **shared} for epoch, loss in enumerate(losses, 1)]
    assert has_collapsed(rows[-1], rows[:-1], budget=20) is collapsed
