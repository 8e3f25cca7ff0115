"""Score the linear classifier on each styled copy of the held-out images."""

from typing import Any

from spcl.data.packed import styled_packs
from spcl.datasets.paintings import STYLE_ROLE
from spcl.evaluation.frozen_model import load_model
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.style import predict_styles, score_styles
from spcl.evaluation.summary import score_rows, summarise
from spcl.store.entries import read_record
from spcl.store.tasks import Task
from spcl.styles.features import digest_of_stem


def run(task: Task) -> dict[str, Any]:
    model = load_model(task)
    styled = styled_packs(task.inputs)
    rows = predict_styles(model, load_classifier(task.inputs["linear"], model.device), styled)
    scores = score_rows(task, rows, score_styles)
    made_with = {read_record(task.inputs[STYLE_ROLE + name])["summary"]["loss_from"] for name in styled}
    if digest_of_stem(model.backbone) in made_with:
        reason = "its own features gave the loss that made the styled images, and kept their content"
        scores.flag(reason, scores.metrics)
    return summarise(task, scores, styles=list(styled))
