"""`supervised` and `supervised-drawn` from a given model: the new head, the views and the loss."""

import math

import numpy as np
import pytest
import tiny
import torch

from spcl.augment.views import Views
from spcl.config.settings import Settings
from spcl.models.pretrained import build_network
from spcl.objectives.losses import evidence_loss
from spcl.packs.packed import Manifest
from spcl.styles.renditions import KINDS, photograph, render, scribble
from spcl.training.learners.distil import Crops
from spcl.training.learners.transfer import _pools_maps, nearest_mean_head


def test_the_head_starts_by_answering_with_the_nearest_mean():
    generator = torch.Generator().manual_seed(0)
    means, points = 3 + torch.randn(4, 6, generator=generator), 3 + torch.randn(200, 6, generator=generator)
    logits = torch.nn.functional.linear(points, **nearest_mean_head(means))
    assert logits.argmax(dim=1).equal(torch.cdist(points, means).argmin(dim=1))


def test_a_rare_class_comes_as_often_as_a_common_one(tmp_path):
    labels = np.repeat([0, 1, 2], [200, 96, 4])
    manifest = Manifest(list("abc"), list(map(str, range(300))), labels, np.full((300, 2), 32))
    learner = tiny.finetuner(tmp_path, "supervised").learner
    first, second = (learner.shuffled_rows(manifest, np.random.default_rng(seed)) for seed in (0, 1))
    assert np.bincount(labels[first]).tolist() == [100] * 3
    assert len(set(first)) == 100 + 96 + 4 and set(first) != set(second)


@pytest.mark.parametrize(
    ("counts", "bonus"), [([400, 100, 4], [0, 0, 3 / 2 - 3 / 10]), ([9, 36, 1], [0.5, 0, 2.5]), ([5, 5, 5], [0, 0, 0])]
)
def test_the_saved_head_favours_a_class_that_has_fewer_images(tmp_path, monkeypatch, counts, bonus):
    labels = np.repeat([0, 1, 2, -1], [*counts, 7])
    manifest = Manifest(list("abc"), list(map(str, range(len(labels)))), labels, np.full((len(labels), 2), 32))
    learner = tiny.finetuner(tmp_path, "supervised").learner
    monkeypatch.setattr("spcl.training.learners.transfer.read_manifest", lambda folder: manifest)
    saved, trained = learner.classifier(), learner.network.heads[0]
    assert (saved["bias"] - trained.bias).tolist() == pytest.approx(bonus, abs=1e-5)
    assert saved["weight"].equal(trained.weight)


@pytest.mark.parametrize("flip", [True, False])
def test_views_are_mirrored_unless_flip_is_off(flip):
    sizes, rng = np.full((50, 2), 32), np.random.default_rng(0)
    plain, crops = (kind.of(vars(Settings(flip=flip))) for kind in (Views, Crops))
    for views in (plain, crops, crops.pieces):
        assert (views.draw(sizes, sizes, rng)[:, 3] < 0).any() == flip


def test_a_view_depends_on_its_seed_and_place_and_not_on_the_number_of_processes():
    data = tiny.packs(16)
    images, masks = (torch.from_numpy(data[name].pixels) / 255 for name in ("images", "masks"))
    _, _, views = render(images, masks, torch.arange(16), slice(0, 16))
    torch.testing.assert_close(render(images, masks, torch.arange(16), slice(8, 16))[2], views[8:])
    assert [view.equal(each) for view, each in zip(views, images, strict=True)] == [k is photograph for k in KINDS]
    assert views.min() >= -1e-5 and views.max() <= 1 + 1e-5


def test_the_loss_by_hand_for_a_head_that_always_gives_the_same_chances(tmp_path):
    trainer = tiny.finetuner(tmp_path, "supervised-drawn")
    learner, chances = trainer.learner, torch.tensor([0.5, 0.3, 0.2])
    learner.network.heads[0].load_state_dict({"weight": torch.zeros(3, 128), "bias": chances.log()})
    learner.pools_maps = False
    learner.teacher.outputs = lambda images: learner.network.backbone.outputs(learner.seen[0].pictures)
    step = next(trainer.steps(next(trainer.run_epoch("supervised-drawn"))))
    evenly = -math.log(0.5 * 0.3 * 0.2) / 3
    assert (KINDS[0], KINDS[6], KINDS[7]) == (photograph, photograph, scribble)
    losses = [-0.9 * math.log(chances[label]) + 0.1 * evenly for label in step.labels[:7, 0]]
    labelled = 3 * (losses[0] + losses[6]) + sum(losses[1:6])
    assert learner(step, None).loss.item() == pytest.approx((labelled + 5 * evenly) / 8, rel=1e-5)


@pytest.mark.parametrize("phase", ["supervised", "supervised-drawn", "supervised-shape-drawn"])
def test_it_trains_every_layer_on_every_image_and_resumes_exactly(tmp_path, phase):
    whole, stopped, resumed = (tiny.finetuner(tmp_path, phase, budget=2, batch_size=16) for _ in range(3))
    before = {name: each.clone() for name, each in whole.learner.network.backbone.state_dict().items()}
    after = tiny.train(whole, phase, phase).learner.network.backbone.state_dict()
    kept = [name for name in before if after[name].equal(before[name])]
    assert kept and all("running" in name or "batches" in name or "classifier" in name for name in kept)
    assert len(whole.feed.rows) == 50
    steps = tiny.train(stopped, phase).run_epoch(phase)
    next(steps), next(steps)
    stopped.save(tmp_path / "state")
    resumed.load(tmp_path / "state")
    tiny.assert_same_state(tiny.train(resumed, phase), whole)


def test_the_object_is_to_tell_the_class_and_the_ground_none():
    logits = torch.tensor([[0.8, 0.6], [0.2, 0.4]]).log().view(1, 2, 1, 2)  # of two places
    masks = torch.tensor([[1.0, 0, 0, 0]]).view(1, 1, 1, 4)
    on_object, on_ground = -0.95 * math.log(0.8) - 0.05 * math.log(0.2), -math.log(0.6 * 0.4) / 2
    assert evidence_loss(logits, torch.tensor([0]), masks).item() == pytest.approx((on_object + on_ground) / 2)


@pytest.mark.parametrize(("name", "pools"), [("test_resnet", True), ("test_convnext", False), ("test_vit", False)])
def test_places_have_logits_only_where_features_are_the_mean_of_the_maps(name, pools):
    assert _pools_maps(build_network({"backbone": f"timm:{name}"}), 32) == pools
