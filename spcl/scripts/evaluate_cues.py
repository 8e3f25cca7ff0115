"""Score the linear classifier on each cue, and on the cue-conflict images."""

from typing import Any

import numpy as np

from spcl.data.packed import read_pack
from spcl.evaluation.cues import score_cues
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.subject import load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    subject, cues = load_subject(task), read_pack(task.inputs["cues"])
    textures = np.load(task.inputs["cues"] / "textures.npy")
    rows, metrics = score_cues(subject, load_classifier(task.inputs["linear"], subject.device), cues, textures)
    write_csv(task.out / "result.csv", rows)
    return subject.summary(metrics, images=len(textures), chance=100 / len(cues.manifest.classes))
