"""Score the linear classifier on each styled copy of the held-out images."""

from typing import Any

from spcl.data.packed import styled_packs
from spcl.evaluation.leaks import find_leaks
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.style import predict_styles, score_styles
from spcl.evaluation.subject import load_subject
from spcl.files import write_csv
from spcl.study.jobs import Task
from spcl.study.paintings import STYLE_ROLE
from spcl.study.store import read_record
from spcl.styles.features import digest_of_stem


def run(task: Task) -> dict[str, Any]:
    subject, styled = load_subject(task), styled_packs(task.inputs)
    rows = predict_styles(subject, load_classifier(task.inputs["linear"], subject.device), styled)
    scores = find_leaks(task).score(rows, score_styles)
    made_with = {read_record(task.inputs[STYLE_ROLE + name])["summary"]["loss_from"] for name in styled}
    if digest_of_stem(subject.backbone) in made_with:
        scores.flag(
            "its own features gave the loss that made the styled images, and kept their content", scores.metrics
        )
    write_csv(task.out / "result.csv", rows)
    return subject.summary(scores, styles=list(styled))
