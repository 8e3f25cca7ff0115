"""Score the linear classifier on each styled copy of the held-out images."""

from typing import Any

from spcl.data.packed import styled_packs
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.style import score_styles
from spcl.evaluation.subject import load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task


def run(task: Task) -> dict[str, Any]:
    subject, styled = load_subject(task), styled_packs(task.inputs)
    rows, metrics = score_styles(subject, load_classifier(task.inputs["linear"], subject.device), styled)
    write_csv(task.out / "result.csv", rows)
    return subject.summary(metrics, styles=list(styled))
