"""Pass a split's images through a frozen network, once for all the evaluations that read its features."""

import numpy as np

from spcl.data.packed import read_pack
from spcl.evaluation.frozen_model import load_model
from spcl.store.tasks import Task


def run(task: Task) -> None:
    model = load_model(task)
    for split in sorted({"train", "val"} & set(task.inputs)):
        np.save(task.out / f"{split}.npy", model.features(read_pack(task.inputs[split])).cpu().numpy())
