"""Score the linear classifier on each styled copy of the held-out images."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from spcl.datasets.paintings import STYLE_ROLE
from spcl.evaluations.measures import Prediction
from spcl.evaluations.style import Style
from spcl.models.history import read_history
from spcl.packs.packed import Pack, styled_packs
from spcl.scoring.frozen_model import FrozenModel, load_model
from spcl.scoring.leaks import RETEXTURED
from spcl.scoring.linear import load_classifier
from spcl.scoring.predictions import predict
from spcl.scoring.scores import Scores
from spcl.scoring.summary import score_rows, summarise
from spcl.store.entries import read_record
from spcl.store.tasks import Task
from spcl.styles.features import digest_of_stem


def run(task: Task) -> dict[str, Any]:
    model = load_model(task)
    styled = styled_packs(task.inputs)
    rows = predict_styles(model, load_classifier(task.inputs["linear"], model.device), styled)
    scores = score_rows(task, rows, lambda some: Scores.of(Style().measure(some, {})))
    made_with = {read_record(task.inputs[STYLE_ROLE + name])["summary"]["loss_from"] for name in styled}
    if digest_of_stem(model.backbone) in made_with:
        reason = "its own features gave the loss that made the styled images, and kept their content"
        scores.flag(reason, scores.metrics)
    if read_history(task.inputs["encoder"]).saw_retextured:
        scores.flag(RETEXTURED, scores.metrics)
    return summarise(task, scores, styles=list(styled))


def predict_styles(model: FrozenModel, classifier: nn.Linear, styled: Mapping[str, Pack]) -> list[Prediction]:
    return [
        {"style": style, **row}
        for style, pack in styled.items()
        for row in predict(classifier(model.features(pack, cropped=True)), pack.manifest)
    ]
