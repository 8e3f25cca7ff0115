"""BYOL and DINO, against lightly's losses and against loops that are written plainly."""

import copy
import math

import pytest
import tiny
import torch
from lightly.loss import DINOLoss, NegativeCosineSimilarity
from torch import nn

from spcl.config.settings import Settings
from spcl.objectives.losses import byol_loss, dino_loss
from spcl.training.optimisers import build_optimiser

VIEWS = torch.randn(2, 2, 6, 5, generator=torch.Generator().manual_seed(0))


def test_byols_loss_is_lightlys_up_to_the_papers_constants():
    (first, second), (first_wanted, second_wanted) = VIEWS
    negative = NegativeCosineSimilarity()
    assert byol_loss(*VIEWS) == pytest.approx(
        4 + 2 * negative(first, second_wanted) + 2 * negative(second, first_wanted)
    )


def test_dinos_loss_is_lightlys():
    student, teacher = VIEWS
    assert dino_loss(student / 0.1, teacher / 0.04) == pytest.approx(DINOLoss(5)(list(teacher), list(student)))


def plain_byol(found, wanted):
    unit = [[each / each.norm(dim=1, keepdim=True) for each in pair] for pair in (found, wanted)]
    return sum((unit[0][view] - unit[1][1 - view]).square().sum(dim=1).mean() for view in range(2))


@pytest.mark.parametrize("phase", ["byol", "dino"])
def test_an_epoch_equals_a_plain_loop(phase):
    trainer = tiny.trainer(phase=phase, lr=0.02, budget=1, lr_warmup_share=2 / 3)
    student = copy.deepcopy(trainer.learner.student).to(memory_format=torch.contiguous_format)
    teacher, views = copy.deepcopy(student), trainer.learner.views
    optimiser = torch.optim.SGD(student.parameters(), 0.02, 0.9, weight_decay=1e-4, foreach=False)
    lightly = DINOLoss(len(trainer.learner.centre)) if phase == "dino" else None

    losses = []
    for number, step in enumerate(list(trainer.steps(next(trainer.run_epoch(phase))))):
        optimiser.param_groups[0]["lr"] = (0.01, 0.02, 0.02)[number]
        momentum = 1 - 0.1 * (math.cos(math.pi * number / 3) + 1) / 2
        pictures = [views.make(step.pixels, each) for each in step.views]
        with torch.no_grad():
            for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
                slow.copy_(momentum * slow + (1 - momentum) * fast)
            wanted = [teacher.head(teacher.backbone(each)) for each in pictures]
        found = [student(each) for each in pictures]
        loss = lightly(wanted, found) if lightly else plain_byol(found, wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())

    learner = tiny.train(trainer, phase).learner
    assert trainer.log[0]["loss"] == pytest.approx(sum(losses) / 3, abs=1e-3)
    torch.testing.assert_close(learner.student.state_dict(), student.state_dict(), atol=3e-3, rtol=3e-3)
    torch.testing.assert_close(learner.teacher.head.state_dict(), teacher.head.state_dict(), atol=3e-3, rtol=3e-3)
    if lightly:
        torch.testing.assert_close(learner.centre, lightly.center[0, 0], atol=1e-3, rtol=0)


def test_adamw_decays_a_matrix_apart_from_its_gradient_and_leaves_a_bias():
    matrix, bias = nn.Parameter(torch.tensor([[3.0, 4]])), nn.Parameter(torch.tensor([1.0]))
    optimiser = build_optimiser([matrix, bias], Settings(optimiser="adamw", lr=0.1, weight_decay=0.5))
    matrix.grad, bias.grad = torch.tensor([[-7.0, 2]]), torch.tensor([0.5])
    optimiser.step()  # Adam's first step is the rate, against the gradient's sign
    assert [*matrix[0].tolist(), bias.item()] == pytest.approx([3 * 0.95 + 0.1, 4 * 0.95 - 0.1, 0.9])
