"""What an evaluation's script returns."""

from collections.abc import Callable, Sequence
from typing import Any

from spcl.evaluations.base import Evaluation
from spcl.evaluations.measures import Prediction
from spcl.files import write_csv
from spcl.packs.packed import read_pack
from spcl.scoring.frozen_model import load_model
from spcl.scoring.leaks import find_leaks
from spcl.scoring.linear import load_classifier
from spcl.scoring.predictions import predict
from spcl.scoring.scores import Scores
from spcl.store.entries import read_record
from spcl.store.tasks import Task


def score_rows(task: Task, rows: Sequence[Prediction], measure: Callable[[Sequence[Prediction]], Scores]) -> Scores:
    """Measure `rows` with and without any images that leaked, and save them as the result's CSV."""
    scores = find_leaks(task.inputs["index"], task.inputs["encoder"]).score(rows, measure)
    write_csv(task.out / "result.csv", rows)
    return scores


def score_predictions(task: Task, evaluation: Evaluation, rows: Sequence[Prediction], **details: Any) -> dict[str, Any]:
    """All that a script has left to do once it has its rows, unless it adds flags."""
    scores = score_rows(task, rows, lambda some: Scores.of(evaluation.measure(some, details)))
    return summarise(task, scores, **details)


def summarise(task: Task, scores: Scores, **details: Any) -> dict[str, Any]:
    """The scores and `details`, with whether the network's training collapsed and how long it took."""
    training = read_record(task.inputs["encoder"])["summary"]
    about_training = {
        name: training[name] for name in ("collapsed", "training_seconds", "has_probe") if name in training
    }
    return {"metrics": scores.metrics, "flags": scores.flags, "unleaked": scores.unleaked, **details, **about_training}


def score_pack(task: Task, evaluation: Evaluation) -> dict[str, Any]:
    """Score the probe on the input that has the evaluation's name. Its images keep the held-out ones' paths."""
    model, pack = load_model(task), read_pack(task.inputs[evaluation.name])
    classifier = load_classifier(task.inputs["linear"], model.device)
    return score_predictions(task, evaluation, predict(classifier(model.features(pack)), pack.manifest))
