import math

import pytest
import torch
from torch.nn import functional as F

from spcl.objectives.losses import heads_loss, nt_xent, proto_nce, sup_con

FIRST, SECOND = F.normalize(torch.randn(2, 6, 5, generator=torch.Generator().manual_seed(0)), dim=2)


def by_the_formula(labels, temperature):
    views, labels, total = [*FIRST, *SECOND], labels * 2, 0
    for i, anchor in enumerate(views):
        likeness = {j: math.exp(float(anchor @ other) / temperature) for j, other in enumerate(views) if j != i}
        positives = [j for j in likeness if labels[j] == labels[i]]
        total -= sum(math.log(likeness[j] / sum(likeness.values())) for j in positives) / len(positives)
    return total / len(views)


def test_two_images_at_right_angles():
    # Each view has cosine 1 with its twin and 0 with two others. In one class, all three are positives.
    views, denominator = torch.eye(2), math.exp(2) + 2
    assert nt_xent(views, views, 0.5).item() == pytest.approx(math.log(denominator) - 2)
    assert sup_con(views, views, torch.tensor([7, 7]), 0.5).item() == pytest.approx(math.log(denominator) - 2 / 3)


def test_both_losses_follow_their_formulas():
    labels = [0, 0, 0, 1, 1, 2]
    assert sup_con(FIRST, SECOND, torch.tensor(labels), 0.1).item() == pytest.approx(by_the_formula(labels, 0.1))
    assert nt_xent(FIRST, SECOND, 0.1).item() == pytest.approx(by_the_formula(list(range(6)), 0.1))


def test_nt_xent_and_its_gradient_are_lightlys():
    from lightly.loss import NTXentLoss

    raw = FIRST.clone().requires_grad_()
    ours, theirs = nt_xent(F.normalize(raw), SECOND, 0.2), NTXentLoss(0.2)(raw, SECOND)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, raw), torch.autograd.grad(theirs, raw))


def test_a_real_image_trains_the_heads_mean_and_a_counterfactual_each_head():
    logits = torch.tensor([[1.0, 0], [0, 2], [5, 0]]).expand(2, 3, 2)
    labels, softplus = torch.tensor([[0, 0, 0], [0, 1, 1]]), lambda x: math.log(1 + math.exp(x))
    real, made = softplus(2 / 3 - 2), softplus(-1) + softplus(-2) + softplus(5)
    assert heads_loss(logits, labels, torch.tensor([True, False])).item() == pytest.approx((real + made) / 2)


def test_an_image_that_is_left_out_adds_nothing_to_the_prototype_loss():
    loss = proto_nce(torch.eye(2), torch.eye(2), torch.ones(2), torch.tensor([0, -1]))
    assert loss.item() == pytest.approx(math.log(1 + 1 / math.e) / 2)
