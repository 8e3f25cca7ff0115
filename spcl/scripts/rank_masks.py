"""Compute the uncertainty of each pretraining image's silhouette, and keep pictures of the most uncertain."""

from typing import Any

import numpy as np
from scipy import ndimage

from spcl.files import write_csv
from spcl.images.decode import resize
from spcl.images.masks import HALF
from spcl.packs.packed import read_pack
from spcl.packs.thumbnails import thumbnails
from spcl.progress import progress
from spcl.store.tasks import Task

SHOWN = 36
SIDE = 64
SMOOTHING = 2.0  # σ, in pixels at that side
LEAST_AREA = 0.01


def run(task: Task) -> dict[str, Any]:
    train, masks = read_pack(task.inputs["train"]), read_pack(task.inputs["masks"])
    uncertainty = np.array([mask_uncertainty(mask[0]) for mask in progress(masks.pixels, "ranking silhouettes")])
    np.save(task.out / "doubts.npy", uncertainty)
    order = (-uncertainty).argsort(kind="stable")
    ranking = [{"path": train.manifest.paths[row], "doubt": round(uncertainty[row], 4)} for row in order]
    write_csv(task.out / "result.csv", ranking)
    # Blank and full masks all look alike, so only a few of them are shown.
    worst = (uncertainty == 1).sum()
    rows = np.concatenate([order[:worst][: SHOWN // 6], order[worst:]])[:SHOWN]
    pictures: dict[str, Any] = {"images": thumbnails(train, rows), "masks": thumbnails(masks, rows)}
    np.savez_compressed(task.out / "result.npz", doubts=uncertainty[rows], **pictures)
    over_half = int((uncertainty > 0.5).sum())
    counts = {"images": len(uncertainty), "median": float(np.median(uncertainty)), "over_half": over_half}
    return counts | {"shown_classes": train.manifest.classes_of(rows)}


def mask_uncertainty(mask: np.ndarray) -> float:
    """0 for one smooth piece inside the frame, up to 1, for a mask (H, W) uint8.

    It is the larger of one minus the mask's IoU with its largest piece after smoothing, and the share of the
    frame's edge that the mask covers. A nearly blank mask scores 1. It needs only the mask, so it applies to a
    user's masks as well as a model's.
    """
    object_ = resize(np.asarray(mask), SIDE, SIDE) >= HALF
    pieces, count = ndimage.label(ndimage.gaussian_filter(object_.astype(np.float32), SMOOTHING) >= 0.5)
    if count == 0 or object_.mean() < LEAST_AREA:
        return 1.0
    tidy = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    untidy = 1 - (tidy & object_).sum() / (tidy | object_).sum()
    edge = np.concatenate([object_[0], object_[-1], object_[:, 0], object_[:, -1]]).mean()
    return float(max(untidy, edge))
