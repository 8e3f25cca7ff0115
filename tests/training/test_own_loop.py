"""The losses of `spcl.api`: that they are the learners', that they keep their state, and the docs' examples."""

import copy

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load, save
from studies import examples_in
from torch import nn

from spcl import api
from spcl.augment.crops import crop
from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.styles.features import untrained_features
from spcl.training import own_loop
from spcl.training.learners.base import Targets

IMAGES, MASKS = (torch.from_numpy(pack.pixels) for pack in tiny.packs().values())


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(own_loop, "load_retexture", lambda store: api.Retexture(untrained_features()))
    torch.manual_seed(0)


def small_classifier():
    return nn.Sequential(build_backbone("small")[0], nn.Linear(128, 5))


def seeded(loss, *inputs):
    torch.manual_seed(1)
    return loss(*inputs)


@pytest.mark.parametrize("views", [("retextured",), ("drawn", "retextured")])
def test_the_distil_loss_is_the_learners(tmp_path, views):
    trainer = tiny.finetuner(tmp_path, views=views, crop_scale=0.55)
    learner, step = trainer.learner, next(trainer.steps(next(trainer.run_epoch("distil"))))
    backbone, sizes = learner.student.backbone, np.full((8, 2), 32)
    loss = api.DistilLoss(nn.Sequential(backbone.model, backbone.classifier), has_head=True, image_size=24, views=views)
    rng = np.random.default_rng(int(seeded(torch.randint, 2**31, ())))
    step = step._replace(views=(torch.from_numpy(learner.views.draw(sizes, sizes, rng)),))
    step = step._replace(drawings=torch.from_numpy(rng.integers(2**31, size=8)) if "drawn" in views else None)
    found = seeded(loss, step.pixels / 255, MASKS[step.rows])
    assert found.item() == pytest.approx(learner(step, None).loss.item(), rel=1e-3)


def test_distil_trains_in_the_documented_loop_and_keeps_its_teacher():
    exec(examples_in("python.md")[1], names := {})
    model, batch = small_classifier(), (IMAGES[:8] / 255, MASKS[:8])
    before = copy.deepcopy(model)
    trained = names["finetune"](model, [batch] * 6, "cpu", image_size=24)
    assert seeded(trained, *batch) < seeded(api.DistilLoss(before, has_head=True, image_size=24), *batch)
    assert all(part.training for part in model.modules())
    torch.testing.assert_close(dict(model.named_buffers()), dict(before.named_buffers()))
    torch.testing.assert_close(trained.teacher.model.state_dict(), before.state_dict())
    fresh = api.DistilLoss(small_classifier(), has_head=True, image_size=24).train()
    fresh.load_state_dict(load(save(trained.state_dict())))
    assert seeded(fresh, *batch) == seeded(trained, *batch) and fresh.student.model.training


def test_distil_reads_a_timm_model_as_timm_does_and_runs_under_autocast():
    import timm

    model = timm.create_model("test_vit", img_size=32)
    loss = api.DistilLoss(model, has_head=True, image_size=32)
    found = own_loop.outputs_of(loss.teacher, torch.float32, IMAGES[:4] / 255)
    torch.testing.assert_close(found.maps, model.forward_features(IMAGES[:4] / 127.5 - 1), atol=1e-4, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = seeded(loss, IMAGES[:4] / 255)
    assert 0 < abs(mixed / seeded(loss, IMAGES[:4] / 255) - 1) < 0.1
    with pytest.raises(UserError, match="from 0 to 1"):
        loss(IMAGES[:4] / 127.5 - 1)
    with pytest.raises(UserError, match="drawn"):
        api.DistilLoss(model, has_head=True, views=["drawm"])


def test_the_shape_loss_is_that_of_simclr_shape(monkeypatch):
    keys = {"mask_weight": 8.0, "batch_norm_groups": 1, "num_negative_prototypes": 9, "image_size": 32}
    monkeypatch.setattr("spcl.training.clustering.derived_seed", lambda *_: 7)
    trainer = tiny.trainer(phase="simclr-shape", **keys)
    epoch, objective = next(trainer.run_epoch("simclr-shape")), trainer.objective
    step = next(trainer.steps(epoch))
    _, at_3, at_5, masks = objective(step, Targets(True, epoch.clusterings, torch.tensor(1.0))).terms.tolist()
    loss, found = api.ShapeLoss(128, (3, 5)), 0
    loss.update(MASKS, seed=7)
    loss.head, loss.masks = objective.prototypes.head, objective.masks
    for parameters in step.views:
        maps = objective.backbone[:-2](trainer.learner.views.make(step.pixels, parameters))
        found += loss(maps, step.rows, crop(step.silhouettes, parameters[:, :4], 32).clamp(0, 1)).item() / 2
    assert found == pytest.approx((at_3 + at_5) / 2 + 8 * masks, rel=1e-3)
    with pytest.raises(UserError, match="mask_weight=0"):
        loss(maps, step.rows)


@pytest.mark.filterwarnings("ignore")
def test_the_shape_loss_trains_in_lightly_as_documented(working_folder):
    exec(examples_in("python.md")[2].replace("(25, 50, 100)", "(3, 5)"), names := {})
    backbone = nn.Sequential(*list(build_backbone("small")[0])[:-2])
    model = names["pretrain"](backbone, 128, names["TwoViews"](IMAGES, MASKS, 24), epochs=12)
    maps, indices = backbone(crop(IMAGES, torch.tensor([[0.0, 0, 1, 1]] * 50), 24) / 255), torch.arange(50)
    loss = model.shape(maps, indices, MASKS)
    assert loss < model.shape(maps, indices.roll(1), MASKS) and loss < model.shape(maps, indices, 255 - MASKS)
    fresh = names["SimCLRShape"].load_from_checkpoint(*working_folder.rglob("*.ckpt"), backbone=backbone, width=128)
    assert fresh.shape(maps, indices, MASKS) == loss


def test_prototypes_load_into_a_new_instance_with_the_same_counts():
    term, fresh = (api.ShapeProtoNCE(clusters=[2, 3], negatives=1) for _ in range(2))
    fresh.load_state_dict({})  # as 0.6.0 saved it
    embeddings, indices = torch.randn(20, 4), torch.arange(20)
    with pytest.raises(UserError, match="Call update"):
        fresh(embeddings, indices)
    term.update(embeddings)
    fresh.load_state_dict(load(save(term.state_dict())))
    assert seeded(fresh, embeddings, indices) == seeded(term, embeddings, indices)
    with pytest.raises(RuntimeError, match="Unexpected key"):
        api.ShapeProtoNCE(clusters=[5]).load_state_dict(term.state_dict())
