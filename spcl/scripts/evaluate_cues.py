"""Score the linear classifier on each cue, and on the cue-conflict images."""

from typing import Any

import numpy as np

from spcl.data.packed import read_pack
from spcl.evaluation.cues import predict_cues, score_cues
from spcl.evaluation.frozen_model import load_model
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.scores import UNLEAKED
from spcl.evaluation.summary import score_rows, summarise
from spcl.models.history import read_history
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    model = load_model(task)
    cues = read_pack(task.inputs["cues"])
    textures = np.load(task.inputs["cues"] / "textures.npy")
    rows = predict_cues(model, load_classifier(task.inputs["linear"], model.device), cues, textures)
    classes = len(cues.manifest.classes)
    scores = score_rows(task, rows, lambda some: score_cues(some, classes))
    if read_history(task.inputs["encoder"]).saw_composites:
        reason = "it was trained on composites made as the swapped-background images are"
        scores.flag(reason, ["top1_swapped", f"{UNLEAKED}top1_swapped"])
    return summarise(task, scores, images=len(textures), chance=100 / classes)
