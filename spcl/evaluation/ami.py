"""Adjusted mutual information between each epoch's clusters and the classes (appendix D)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from spcl.data.packed import UNLABELLED
from spcl.files import read_csv
from spcl.objectives.prototypes import LEFT_OUT
from spcl.progress import progress
from spcl.training.assignments import load_assignments


def ami_by_epoch(encoder: Path, labels: np.ndarray) -> Iterator[dict[str, Any]]:
    """A row for each epoch and K, over the labelled images. `clustered` keeps silhouettes and photographs apart."""
    epochs = [row for row in read_csv(encoder / "result.csv") if row.get("clustered")]
    for row in progress(epochs, "AMI of epoch"):
        for count, assignments in load_assignments(encoder, int(row["epoch"])).items():
            kept = (labels != UNLABELLED) & (assignments != LEFT_OUT)
            ami = adjusted_mutual_info_score(labels[kept], assignments[kept])
            yield {"epoch": int(row["epoch"]), "clustered": row["clustered"], "clusters": count, "ami": ami}
