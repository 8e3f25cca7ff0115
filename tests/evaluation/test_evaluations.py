import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from spcl.errors import UserError
from spcl.evaluations.measures import accuracies
from spcl.evaluations.style import Style
from spcl.models.backbones import build_backbone
from spcl.packs.batches import Batches
from spcl.packs.packed import UNLABELLED, Manifest, Pack
from spcl.packs.thumbnails import pick_rows
from spcl.packs.transform import Transform
from spcl.scoring.frozen_model import FrozenModel
from spcl.scoring.linear import fit_logistic, fit_sgd, learning_rate
from spcl.scoring.predictions import predict
from spcl.scoring.scores import Scores
from spcl.scripts.evaluate_ami import ami_by_epoch
from spcl.scripts.evaluate_knn import vote
from spcl.scripts.evaluate_smoothgrad import smoothgrad
from spcl.scripts.evaluate_style import predict_styles

CPU = torch.device("cpu")


def coloured(labels, channels=None):
    """Each image is the pure red, green or blue of its class, unless `channels` says otherwise."""
    labels = np.array(labels)
    pixels = np.zeros((len(labels), 3, 16, 16), np.uint8)
    pixels[np.arange(len(labels)), labels if channels is None else channels] = 255
    paths = [f"{number}.png" for number in range(len(labels))]
    return Pack(Manifest(["red", "green", "blue"], paths, labels, np.full((len(labels), 2), 16)), pixels)


def mean_colour():
    return FrozenModel(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), Transform(16), CPU)


def test_rows_give_each_images_rank_and_accuracy_follows_from_them():
    manifest = Manifest(list("abcdefg"), ["x", "y", "z", "w"], np.array([0, 4, 5, 1]), np.ones((4, 2)))
    scores = -torch.arange(7.0).repeat(4, 1)
    scores[3] = 0  # a tie must not count as right
    rows = predict(scores, manifest)
    assert rows[1] == {"path": "y", "label": "e", "prediction": "a", "rank": 5}
    assert [row["rank"] for row in rows] == [1, 5, 6, 2]
    assert Scores.of(accuracies(rows)).metrics == {"top1": 25, "top5": 75}


@pytest.mark.parametrize(("epochs", "falls"), [(100, (60, 80)), (20, (12, 16))])
def test_the_probes_schedule_is_appendix_es(epochs, falls):
    expected = [0.3] * falls[0] + [0.03] * (falls[1] - falls[0]) + [0.003] * (epochs - falls[1])
    assert [learning_rate(0.3, epoch, epochs) for epoch in range(epochs)] == pytest.approx(expected)


def test_the_sgd_probe_learns_from_the_labelled_images_alone(tmp_path):
    train = coloured([0, 1, 2] * 8 + [UNLABELLED] * 50, channels=[0, 1, 2] * 8 + [0] * 50)
    classifier = fit_sgd(mean_colour(), train, epochs=5, lr=0.1, batch_size=8, seed=0, state=tmp_path / "state")
    assert classifier(mean_colour().features(coloured([2, 0, 1]))).argmax(1).tolist() == [2, 0, 1]


def test_a_probe_that_is_killed_continues_to_the_same_classifier(tmp_path):
    model, train, passes = mean_colour(), tiny.packs()["images"], []

    def count_and_die(*_):
        passes.append(1)
        if len(passes) == 12:  # one to find its width, and then in the third epoch of four steps
            raise KeyboardInterrupt

    straight = fit_sgd(model, train, 5, 0.1, 16, 0, tmp_path / "straight")
    model.backbone.register_forward_hook(count_and_die)
    with pytest.raises(KeyboardInterrupt):
        fit_sgd(model, train, 5, 0.1, 16, 0, tmp_path / "state")
    resumed = fit_sgd(model, train, 5, 0.1, 16, 0, tmp_path / "state")
    assert torch.equal(resumed.weight, straight.weight) and len(passes) == 12 + 1 + 3 * 4


def test_scoring_is_in_half_precision_only_if_that_is_asked_for():
    model, pack = replace(mean_colour(), backbone=build_backbone("small")[0].eval()), tiny.packs()["images"]
    auto, full, half = (replace(model, precision=each).features(pack) for each in ("auto", "fp32", "bf16"))
    assert torch.equal(auto, full) and 0 < (half - full).norm() < 0.05 * full.norm()


def test_probing_leaves_the_backbone_and_its_statistics_unchanged(tmp_path):
    backbone, _ = build_backbone("small")
    before = copy.deepcopy(backbone.state_dict())
    model, train = replace(mean_colour(), backbone=backbone.eval()), tiny.packs()["images"]
    fit_sgd(model, train, epochs=2, lr=0.1, batch_size=16, seed=0, state=tmp_path / "state")
    model.features(train)
    torch.testing.assert_close(backbone.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_probe_is_scikit_learns_on_standardised_features(classes):
    labels = np.arange(200) % classes
    features = (np.random.default_rng(0).normal(size=(200, 6)) + np.eye(6)[labels]) * [1, 10, 0.1, 5, 1, 0] + 3
    expected = make_pipeline(StandardScaler(), LogisticRegression()).fit(features, labels).predict_proba(features)
    features = torch.from_numpy(features).float()
    np.testing.assert_allclose(fit_logistic(features, labels, classes)(features).softmax(1), expected, atol=2e-3)


def test_near_neighbours_outvote_more_numerous_far_ones():
    known = torch.tensor([[5.0, 0], [0.8, 0.6], [0.8, -0.6], [-1, 0]])
    scores = vote(known, torch.tensor([0, 1, 1, 2]), torch.tensor([[2.0, 0]]), classes=3, neighbours=3)
    assert scores[0].tolist() == pytest.approx([math.exp(1 / 0.07), 2 * math.exp(0.8 / 0.07), 0], rel=1e-4)


def test_style_accuracy_is_each_styles_and_their_mean():
    styled = {"kind": coloured([0, 1, 2, 0]), "cruel": coloured([0, 1, 2, 0], channels=[0, 0, 0, 1])}
    rows = predict_styles(mean_colour(), nn.Identity(), styled)
    metrics = Scores.of(Style().measure(rows, {})).metrics
    assert (metrics["top1_kind"], metrics["top1_cruel"], metrics["top1"], len(rows)) == (100, 25, 62.5, 8)


def test_smoothgrad_of_a_linear_score_is_its_weights():
    weights = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    found = smoothgrad(
        lambda x: x.flatten(1) @ weights.flatten(1).T, torch.rand(3, 4, 4), 1, 60, 0.15, np.random.default_rng(0)
    )
    torch.testing.assert_close(found, weights[1])


def test_smoothgrads_noise_has_the_stated_size():
    # The gradient of x³/3 is x², whose mean about zero is the noise's variance.
    found = smoothgrad(
        lambda x: (x**3 / 3).sum((1, 2, 3))[:, None], torch.zeros(3, 8, 8), 0, 50, 0.15, np.random.default_rng(0)
    )
    assert found.mean().item() == pytest.approx(0.15**2, rel=0.05)


def test_ami_is_over_labelled_images_for_each_epoch_and_k(tmp_path):
    (tmp_path / "result.csv").write_text("epoch,clustered\n1,\n2,silhouettes\n3,photographs\n")
    (tmp_path / "assignments").mkdir()
    np.savez(tmp_path / "assignments" / "epoch2.npz", k2=[1, 1, 0, 0, 1])
    np.savez(tmp_path / "assignments" / "epoch3.npz", k2=[0, 1, 0, 1, 1])
    rows = list(ami_by_epoch(tmp_path, np.array([0, 0, 1, 1, UNLABELLED])))
    # A third of all even splits match the classes, so chance is ln(2)/3, and AMI is -(1/3) / (2/3).
    assert rows == [
        {"epoch": 2, "clustered": "silhouettes", "clusters": 2, "ami": pytest.approx(1)},
        {"epoch": 3, "clustered": "photographs", "clusters": 2, "ami": pytest.approx(-0.5)},
    ]


def test_samples_cover_the_classes_or_are_the_named_images():
    manifest = coloured([0] * 30 + [1, 2]).manifest
    assert sorted(manifest.labels[pick_rows(manifest, 3)]) == [0, 1, 2]
    assert pick_rows(manifest, 3, ["7.png"]).tolist() == [7]
    with pytest.raises(UserError, match=r"Did you mean '31\.png'"):
        pick_rows(manifest, 3, ["31.pgn"])


def test_resident_mapped_and_streamed_batches_agree():
    pack, wanted = tiny.packs()["images"], [np.array([row, 49 - row, 3]) for row in range(9)]
    expected = [pack.pixels[rows] for rows in wanted]
    for resident in (True, False):
        rows, pixels = zip(*Batches(pack, CPU, resident).fetch(wanted), strict=True)
        assert np.array_equal(rows, wanted) and np.array_equal(pixels, expected)
    assert np.array_equal(list(Batches(pack, CPU).stream(wanted)), expected)
