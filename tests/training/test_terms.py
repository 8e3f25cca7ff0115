"""The shape term on each learner, and the terms that go with it."""

import copy
import math

import numpy as np
import pytest
import tiny
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional as F

from spcl.errors import UserError
from spcl.objectives.edges import describe_edges
from spcl.training.learners.base import Targets
from spcl.training.terms import colours_of

ALL_TERMS = {"mask_weight": 3.0, "colour_weight": 0.5, "shape_weight": 2.0}
LEARNERS = ["simclr", "supcon", "supervised", "byol", "dino", "moco"]


def first_outcome(trainer, phase):
    epoch = next(trainer.run_epoch(phase))
    step = next(trainer.steps(epoch))
    targets = Targets(True, epoch.clusterings, torch.tensor(epoch.row.get("prototype_weight", 1.0)))
    return step, epoch.clusterings, trainer.objective(step, targets)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_terms_add_to_the_learners_own_loss_by_their_weights(learner):
    plain = first_outcome(tiny.trainer(phase=learner), learner)[2]
    trainer = tiny.trainer(phase=f"{learner}-shape", shape_embedding="edges", **ALL_TERMS)
    loss, (*_, at_3, at_5, masks, colours), _ = first_outcome(trainer, f"{learner}-shape")[2]
    assert loss.item() == pytest.approx(plain.loss.item() + 2 * ((at_3 + at_5) / 2 + 3 * masks) + 0.5 * colours)


def test_the_shape_term_equals_a_plain_loop_over_views_and_images():
    trainer = tiny.trainer(phase="simclr-shape", mask_weight=1.0, batch_norm_groups=1, num_negative_prototypes=9)
    step, (_, prototypes), outcome = first_outcome(trainer, "simclr-shape")
    objective, pulls, masks = trainer.objective, [], []
    for parameters in step.views:
        maps = objective.backbone[:-2](trainer.learner.views.make(step.pixels, parameters))
        for own, row, box in zip(maps, step.rows, parameters[:, :4], strict=True):
            query = F.normalize(objective.prototypes.head(own.mean(dim=(1, 2))), dim=0)
            scores = (prototypes.vectors @ query / prototypes.concentrations).exp()
            pulls.append(-(scores[prototypes.assignments[row]] / scores.sum()).log())
            whole = torch.from_numpy(trainer.packs["masks"].pack.pixels[row])[None] / 255
            places = (torch.arange(64) + 0.5) / 64
            down, across = torch.meshgrid(box[0] + box[2] * places, box[1] + box[3] * places, indexing="ij")
            grid = 2 * torch.stack([across, down], dim=2)[None] - 1
            wanted = F.avg_pool2d(F.grid_sample(whole, grid, padding_mode="border", align_corners=False), 8)
            masks.append(F.binary_cross_entropy_with_logits(objective.masks.head(own[None]), wanted))
    assert outcome.terms[2].item() == pytest.approx(torch.stack(pulls).mean().item(), rel=1e-4)
    assert outcome.terms[3].item() == pytest.approx(torch.stack(masks).mean().item(), rel=2e-3)


@pytest.mark.parametrize(
    ("phase", "keys"),
    [
        ("simclr-shape-shapeaug", {"optimiser": "soap", "lr": 1e-3, **ALL_TERMS}),
        ("supervised-shape-counterfactual", {"doubtful_share": 0.2, **ALL_TERMS}),
        ("byol-shape-shuffled", {"shape_embedding": "network", "optimiser": "lars", **ALL_TERMS}),
        ("dino-shape", tiny.VIT),
    ],
)
def test_resuming_before_every_step_equals_a_straight_run(phase, keys, tmp_path):
    tiny.assert_resumes_exactly(phase, keys, tmp_path / "state")


def test_a_warm_up_that_the_plain_learner_made_is_the_same_run(tmp_path):
    keys = {"optimiser": "soap", "lr": 1e-3, **ALL_TERMS}
    tiny.train(tiny.trainer(phase="simclr", **keys), "simclr").save(tmp_path / "state")
    continued, straight = (tiny.trainer(phase="simclr-shape", **keys) for _ in range(2))
    continued.load(tmp_path / "state", inherited=True)
    tiny.assert_same_state(tiny.train(continued, "simclr-shape"), tiny.train(straight, "simclr", "simclr-shape"))
    continued.save(tmp_path / "state")
    hybrid = tiny.trainer(phase="simclr", **keys)
    hybrid.load(tmp_path / "state", inherited=True)
    tiny.train(hybrid, "simclr"), tiny.train(straight, "simclr")
    torch.testing.assert_close(hybrid.learner.state_dict(), straight.learner.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("embedding", "is_steady"), [("auto", True), ("network", False)])
def test_clusters_of_edges_never_change(embedding, is_steady):
    trainer, found = tiny.trainer(phase="simclr-shape", shape_embedding=embedding), []
    for _ in range(2):
        found.append(next(trainer.run_epoch("simclr-shape")).clusterings[1].vectors)
        tiny.train(trainer, "simclr-shape")
    assert torch.equal(*found) == is_steady


def test_a_control_replaces_the_predicted_silhouettes_too():
    found = {}
    for phase in ("simclr-shape", "simclr-shape-shuffled", "simclr-shape-box"):
        step = first_outcome(tiny.trainer(phase=phase, mask_weight=1.0, image_size=32), phase)[0]
        found[phase] = step.silhouettes
    own = torch.from_numpy(tiny.packs()["masks"].pixels[step.rows]) / 255
    torch.testing.assert_close(found.pop("simclr-shape"), own)
    assert all(((each - own).abs().sum(dim=(1, 2, 3)) > 1).all() for each in found.values())


def test_composites_have_no_part_in_the_shape_term():
    trainer = tiny.any_trainer("supcon-shape-background", mask_weight=1.0)
    epoch = next(trainer.run_epoch("supcon-shape-background"))
    step, targets = next(trainer.steps(epoch)), Targets(True, epoch.clusterings, torch.tensor(1.0))
    terms = trainer.objective(step._replace(is_real=step.is_real & False), targets).terms
    assert terms[1:].tolist() == [0, 0, 0] and trainer.objective(step, targets).terms[1:].all()


@pytest.mark.parametrize("phase", ["simclr-shape", "distil-shape"])
def test_the_terms_train_a_model_that_was_given(phase, tmp_path):
    log = tiny.train(tiny.finetuner(tmp_path, phase, **ALL_TERMS), phase, phase, phase).log
    assert all(log[2][term] < log[0][term] for term in ("proto_nce", "mask_loss"))


def test_a_backbone_without_maps_is_told_the_way_out():
    with pytest.raises(UserError, match="Set mask_weight=0"):
        tiny.trainer(phase="dino-shape", **tiny.VIT, mask_weight=1.0)


@pytest.mark.parametrize("phase", ["simclr-shape", "dino-shape"])
def test_a_step_with_every_term_compiles_as_one_graph(phase, monkeypatch):
    counter, compile_ = CompileCounterWithBackend("eager"), nn.Module.compile
    monkeypatch.setattr(nn.Module, "compile", lambda self, **options: compile_(self, backend=counter, **options))
    compiled, plain = (tiny.trainer(phase=phase, compile=flag, **ALL_TERMS) for flag in (True, False))
    tiny.assert_same_step(*(tiny.first_step(each, phase) for each in (compiled, plain)), 0.01)
    tiny.train(compiled, phase)
    assert counter.frame_count == 1


def test_edges_face_into_the_object_and_ignore_a_mirror():
    masks = torch.zeros(4, 1, 48, 48)
    masks[0, 0, 30:] = masks[1, 0, 5:20, 3:30] = masks[2, 0, 5:20, 18:45] = 1
    found = describe_edges(masks)
    # One level edge, with the object below: all of it faces down, and cos⁴ 45° = 1/4 of it counts for each neighbour.
    assert found[0, :8].tolist() == pytest.approx(np.array([0, 0.5, 1, 0.5, 0, 0, 0, 0]) / math.sqrt(1.5), abs=1e-4)
    torch.testing.assert_close(found[1], found[2])
    assert not found[3].any()


def test_a_views_colours_are_its_means_spreads_and_central_means():
    views = torch.zeros(1, 3, 16, 16)
    views[0, 0, 4:12, 4:12] = 3  # a red centre, a quarter of the view: grey 1, and red less grey 2
    spread = math.sqrt(3 / 16 * 64 / 63)  # of the 64 pixels that are sampled
    expected = [0.25, 0.5, -0.25, -0.25, spread, 2 * spread, spread, spread, 1, 2, -1, -1]
    assert colours_of(views)[0].tolist() == pytest.approx(expected)


def test_the_terms_reach_the_backbone():
    plain, added = (tiny.trainer(phase="simclr-shape", shape_weight=weight) for weight in (0.0, 1.0))
    before = copy.deepcopy(added.objective.prototypes.state_dict())
    without = tiny.train(tiny.trainer(phase="simclr"), "simclr").learner.state_dict()
    torch.testing.assert_close(tiny.train(plain, "simclr-shape").learner.state_dict(), without)
    weights = tiny.train(added, "simclr-shape").learner.state_dict()
    assert not torch.allclose(weights["encoder.backbone.stem.0.weight"], without["encoder.backbone.stem.0.weight"])
    assert not torch.equal(before["head.0.weight"], added.objective.prototypes.head[0].weight)
