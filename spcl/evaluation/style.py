"""The classifier that was fitted on original images, scored on repainted ones."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from torch import nn

from spcl.data.packed import Pack
from spcl.evaluation.frozen_model import FrozenModel
from spcl.evaluation.predictions import Prediction, accuracy, predict
from spcl.evaluation.scores import Scores


def predict_styles(model: FrozenModel, classifier: nn.Linear, styled: Mapping[str, Pack]) -> list[Prediction]:
    return [
        {"style": style, **row}
        for style, pack in styled.items()
        for row in predict(classifier(model.features(pack, cropped=True)), pack.manifest)
    ]


def score_styles(rows: Sequence[Prediction]) -> Scores:
    """`top1` and `top5` as the mean over styles and for each, as in `top1_<style>`."""
    styles = dict.fromkeys(row["style"] for row in rows)
    each = {style: accuracy([row for row in rows if row["style"] == style]) for style in styles}
    metrics = {top: fmean(scores[top] for scores in each.values()) for top in ("top1", "top5")}
    metrics |= {f"{top}_{style}": value for style, scores in each.items() for top, value in scores.items()}
    return Scores(metrics)
