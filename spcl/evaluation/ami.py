"""Adjusted mutual information between each epoch's clusters and the classes (appendix D)."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from spcl.data.packed import UNLABELLED
from spcl.progress import progress


def ami_by_epoch(encoder: Path, labels: np.ndarray) -> Iterator[dict[str, Any]]:
    """A row for each epoch and K, over the labelled images. `clustered` keeps silhouettes and photographs apart."""
    with (encoder / "result.csv").open(newline="") as file:
        epochs = [row for row in csv.DictReader(file) if row.get("clustered")]
    labelled = labels != UNLABELLED
    for row in progress(epochs, "AMI of epoch"):
        with np.load(encoder / "assignments" / f"epoch{row['epoch']}.npz") as clusterings:
            for name, assignments in clusterings.items():
                ami = adjusted_mutual_info_score(labels[labelled], assignments[labelled])
                yield {"epoch": int(row["epoch"]), "clustered": row["clustered"], "clusters": int(name[1:]), "ami": ami}
