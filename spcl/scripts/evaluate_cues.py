"""Score the linear classifier on each cue, and on the cue-conflict images."""

from typing import Any

import numpy as np

from spcl.data.packed import read_pack
from spcl.evaluation.cues import predict_cues, score_cues
from spcl.evaluation.leaks import find_leaks
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.scores import UNLEAKED
from spcl.evaluation.subject import load_subject
from spcl.files import write_csv
from spcl.models.history import read_history
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    subject, cues = load_subject(task), read_pack(task.inputs["cues"])
    textures = np.load(task.inputs["cues"] / "textures.npy")
    rows = predict_cues(subject, load_classifier(task.inputs["linear"], subject.device), cues, textures)
    classes = len(cues.manifest.classes)
    scores = find_leaks(task).score(rows, lambda some: score_cues(some, classes))
    if read_history(task.inputs["encoder"]).saw_composites:
        reason = "it was trained on composites made as the swapped-background images are"
        scores.flag(reason, ["top1_swapped", f"{UNLEAKED}top1_swapped"])
    write_csv(task.out / "result.csv", rows)
    return subject.summary(scores, images=len(textures), chance=100 / classes)
