"""Compare each epoch's clusters with the classes, by adjusted mutual information (appendix D)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from spcl.files import read_csv, write_csv
from spcl.objectives.prototypes import LEFT_OUT
from spcl.packs.packed import UNLABELLED, read_manifest
from spcl.progress import progress
from spcl.store.entries import read_record
from spcl.store.tasks import Task
from spcl.training.assignments import load_assignments


def run(task: Task) -> dict[str, Any]:
    rows = list(ami_by_epoch(task.inputs["encoder"], read_manifest(task.inputs["train"]).labels))
    write_csv(task.out / "result.csv", rows)
    latest = {f"{row['clustered'].replace(' ', '_')}_k{row['clusters']}": row["ami"] for row in rows}
    return {"metrics": latest, "collapsed": read_record(task.inputs["encoder"])["summary"]["collapsed"]}


def ami_by_epoch(encoder: Path, labels: np.ndarray) -> Iterator[dict[str, Any]]:
    """A row for each epoch and K, over the labelled images. `clustered` keeps silhouettes and photographs apart."""
    epochs = [row for row in read_csv(encoder / "result.csv") if row.get("clustered")]
    for row in progress(epochs, "AMI of epoch"):
        for count, assignments in load_assignments(encoder, int(row["epoch"])).items():
            kept = (labels != UNLABELLED) & (assignments != LEFT_OUT)
            ami = adjusted_mutual_info_score(labels[kept], assignments[kept])
            yield {"epoch": int(row["epoch"]), "clustered": row["clustered"], "clusters": count, "ami": ami}
