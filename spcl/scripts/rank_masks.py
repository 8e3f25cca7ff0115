"""Compute the uncertainty of each pretraining image's silhouette, and keep pictures of the most uncertain."""

from typing import Any

import numpy as np

from spcl.data.packed import read_pack
from spcl.data.thumbnails import thumbnails
from spcl.files import write_csv
from spcl.progress import progress
from spcl.silhouettes.uncertainty import mask_uncertainty
from spcl.store.tasks import Task

SHOWN = 36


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
