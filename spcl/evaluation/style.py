"""The classifier that was fitted on original images, scored on repainted ones."""

from collections.abc import Mapping
from statistics import fmean

from torch import nn

from spcl.data.packed import Pack
from spcl.evaluation.predictions import Row, accuracy, predict
from spcl.evaluation.subject import Subject


def score_styles(
    subject: Subject, classifier: nn.Linear, styled: Mapping[str, Pack]
) -> tuple[list[Row], dict[str, float]]:
    """The rows, and `top1` and `top5` as the mean over styles and for each, as in `top1_<style>`."""
    rows = {style: predict(classifier(subject.features(pack)), pack.manifest) for style, pack in styled.items()}
    each = {style: accuracy(predictions) for style, predictions in rows.items()}
    metrics = {top: fmean(scores[top] for scores in each.values()) for top in ("top1", "top5")}
    metrics |= {f"{top}_{style}": value for style, scores in each.items() for top, value in scores.items()}
    return [{"style": style, **row} for style, predictions in rows.items() for row in predictions], metrics
