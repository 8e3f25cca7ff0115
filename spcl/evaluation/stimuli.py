"""Score the linear probe on a pack of generated images."""

from typing import Any

from spcl.data.packed import read_pack
from spcl.evaluation.frozen_model import load_model
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.predictions import predict
from spcl.evaluation.summary import score_predictions
from spcl.evaluations.base import Evaluation
from spcl.store.tasks import Task


def score_pack(task: Task, evaluation: Evaluation) -> dict[str, Any]:
    """The pack is the input that has the evaluation's name. Its images keep the paths of the held-out ones."""
    model, pack = load_model(task), read_pack(task.inputs[evaluation.name])
    classifier = load_classifier(task.inputs["linear"], model.device)
    return score_predictions(task, evaluation, predict(classifier(model.features(pack)), pack.manifest))
