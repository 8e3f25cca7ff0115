"""Give each pretraining image's silhouette its doubt, and keep pictures of the most doubtful."""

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
    doubts = np.array([mask_uncertainty(mask[0]) for mask in progress(masks.pixels, "judging silhouettes")])
    np.save(task.out / "doubts.npy", doubts)
    order = (-doubts).argsort(kind="stable")
    write_csv(task.out / "result.csv", ({"path": train.manifest.paths[r], "doubt": round(doubts[r], 4)} for r in order))
    # Blank and full masks all look alike, so only a few of them are shown.
    certain = (doubts == 1).sum()
    rows = np.concatenate([order[:certain][: SHOWN // 6], order[certain:]])[:SHOWN]
    pictures: dict[str, Any] = {"images": thumbnails(train, rows), "masks": thumbnails(masks, rows)}
    np.savez_compressed(task.out / "result.npz", doubts=doubts[rows], **pictures)
    return {"images": len(doubts), "median": float(np.median(doubts)), "over_half": int((doubts > 0.5).sum())}
