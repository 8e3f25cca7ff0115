import numpy as np
import pytest
import torch
from torch.nn import functional as F

from spcl.errors import UserError
from spcl.silhouettes.dinov2 import CHANNELS
from tools.fit_head import fit_head, intersection_over_union, split_ecssd


def write_ecssd(folder, count):
    for kind, suffix in (("images", "jpg"), ("ground_truth_mask", "png")):
        (folder / kind).mkdir()
        for number in range(1, count + 1):
            (folder / kind / f"{number:04}.{suffix}").touch()


def test_every_seventh_image_is_kept_out_of_the_fit(tmp_path):
    write_ecssd(tmp_path, 15)
    to_fit, kept_out = split_ecssd(tmp_path)
    assert [pair.mask.name for pair in kept_out] == ["0007.png", "0014.png"]
    assert [int(pair.image.stem) for pair in to_fit] == [1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 15]


def test_a_missing_mask_is_refused(tmp_path):
    write_ecssd(tmp_path, 7)
    (tmp_path / "ground_truth_mask/0003.png").unlink()
    with pytest.raises(UserError, match="is not ECSSD"):
        split_ecssd(tmp_path)


def test_intersection_over_union():
    assert intersection_over_union(np.array([1, 1, 1, 0, 0], bool), np.array([0, 0, 1, 1, 0], bool)) == 0.25
    assert intersection_over_union(np.zeros(3, bool), np.zeros(3, bool)) == 1


def test_the_head_learns_to_read_masks_from_features():
    generator = torch.Generator().manual_seed(0)
    masks = (torch.rand(6, 1, 4, 4, generator=generator) > 0.5).float()
    direction = torch.randn(CHANNELS, 1, 1, generator=generator)
    features, targets = F.interpolate(masks, 16) * direction, F.interpolate(masks, 64)
    head = fit_head(features[:4], targets[:4])
    assert intersection_over_union((head(features[4:]) > 0).numpy(), (targets[4:] > 0).numpy()) > 0.8
