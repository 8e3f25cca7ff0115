from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import run_job, write_photos
from torch import nn
from torch.nn import functional as F
from torchvision.transforms.functional import gaussian_blur, rgb_to_grayscale

from spcl.augment.views import MEAN, STD
from spcl.config.presets import Request
from spcl.errors import UserError
from spcl.evaluations.cues import plan_cues
from spcl.packs.packed import read_pack
from spcl.packs.transform import Transform
from spcl.plan.study import Study
from spcl.scoring.frozen_model import FrozenModel
from spcl.scoring.linear import fit_logistic
from spcl.scripts.evaluate_cues import predict_cues, score_cues
from spcl.scripts.evaluate_prototypes import best_overlap, purity, stabilities

pytestmark = pytest.mark.usefixtures("working_folder")


def colours(images):
    return images * torch.tensor(STD)[:, None, None] + torch.tensor(MEAN)[:, None, None]


class SeesOutlines(nn.Module):
    """Sees only where the blurred brightness differs much from that of the frame's edge."""

    def forward(self, images):
        grey = gaussian_blur(rgb_to_grayscale(colours(images)), 5)
        rim = torch.cat([grey[..., 0, :], grey[..., -1, :], grey[..., 0], grey[..., -1]], dim=-1).mean(dim=-1)
        away = (grey - rim[..., None, None]).abs()
        return F.adaptive_avg_pool2d((away > away.amax(dim=(2, 3), keepdim=True) / 2).float(), 8).flatten(1)


class SeesTexture(nn.Module):
    """Sees only a histogram of the hues in the middle, whatever their places and their number."""

    def forward(self, images):
        red, green, blue = colours(images)[..., 10:22, 10:22].flatten(2).unbind(1)
        hue = torch.complex(2 * red - green - blue, 3**0.5 * (green - blue))
        bins = F.one_hot((hue.angle() / (2 * torch.pi) * 16).floor().long() % 16, 16) * (hue.abs() > 0.05)[..., None]
        return F.normalize(bins.float().sum(dim=1), p=1)


def planner(**keys):
    plan = Study.of_grids(Request({"methods": "random", "evaluations": "cues", **keys}), remember=False)
    return plan.datasets[next(iter(plan.datasets))]


def test_on_shapes_an_outline_model_and_a_texture_model_land_at_opposite_ends():
    shapes = planner(shapes_coloured="true", shapes_per_class="45")
    transform = Transform(32)
    train, cues = (run_job(job, Path("store")) for job in (shapes.views("train", asdict(transform)), plan_cues(shapes)))
    found = []
    for network in (SeesOutlines(), SeesTexture()):
        model = FrozenModel(network, transform, torch.device("cpu"))
        classifier = fit_logistic(model.features(read_pack(train)), read_pack(train).manifest.labels, 8)
        rows = predict_cues(model, classifier, read_pack(cues), np.load(cues / "textures.npy"))
        found.append(score_cues(rows, 8).metrics)
    outline, texture = found
    assert outline["top1_original"] > 85 and texture["top1_original"] > 70
    assert outline["shape_bias"] > 95 and texture["shape_bias"] < 5
    assert outline["top1_silhouette"] > 85 and texture["top1_silhouette"] < 20
    assert outline["top1_shuffled"] < 30 and outline["top1_removed"] < 20


@pytest.mark.parametrize("val", [0, 3])
def test_held_out_images_get_their_own_masks_and_a_missing_one_is_named(val):
    write_photos(Path("photos"), Path("masks"), val=val)
    own = planner(images="photos", masks="masks", stored_size="48")
    masks = read_pack(run_job(own.val_masks, Path("store")))
    assert masks.manifest.paths == read_pack(run_job(own.val, Path("store"))).manifest.paths
    areas = {label: masks.pixels[masks.manifest.labels == label].mean() for label in range(3)}
    assert areas[1] > 1.3 * max(areas[0], areas[2])  # a circle, against an arrow and a crescent
    Path("masks", masks.manifest.paths[0]).unlink()
    with pytest.raises(UserError, match=f"(?s)cues and fusion need.*{masks.manifest.paths[0]}"):
        run_job(planner(images="photos", masks="masks").val_masks, Path("store"))


def test_a_model_makes_the_held_out_images_masks_where_the_user_has_none():
    write_photos(Path("photos"), train=3, val=2)
    own = planner(images="photos", silhouettes="grabcut")
    masks, val = (read_pack(run_job(job, Path("store"))) for job in (own.val_masks, own.val))
    assert masks.manifest.paths == val.manifest.paths and masks.pixels.max() == 255


def test_purity_overlap_and_stability_of_clusters():
    now, before = np.array([0, 0, 0, 1, 1, -1]), np.array([1, 1, 0, 0, 0, -1])
    assert purity(now, np.array([2, 2, 1, 1, -1, 0])) == 75
    assert best_overlap(now == 0, before) == pytest.approx(2 / 3)
    # Of 10 pairs, 2 are together both times, and 4 each time: (2 − 1.6) / (4 − 1.6).
    assert stabilities([before, now, np.where(now < 0, -1, 1 - now)]) == pytest.approx([1 / 6, 1])
