"""Measure accuracy and shape along a dial: the blend of a fine-tuned model, or the blur of the initial one's images."""

import logging
from collections.abc import Iterator
from typing import Any

from spcl.evaluation.dial import Blurred, Gauges
from spcl.evaluation.frozen_model import load_network, scoring_device
from spcl.evaluation.scores import Scores
from spcl.evaluation.summary import summarise
from spcl.files import write_csv
from spcl.models.blending import blend
from spcl.models.pretrained import Pretrained
from spcl.store.tasks import Task

BLURS = (0, 0.5, 0.75, 1, 1.5, 2)  # σ, in pixels at 224 px
BLENDS = (0.5, 0.75, 1, 1.25, 1.5, 2)
log = logging.getLogger(__name__)


def run(task: Task) -> dict[str, Any]:
    device, kind = scoring_device(task), "blend" if "init" in task.inputs else "blur"
    initial = load_network(task.inputs.get("init", task.inputs["encoder"]), device)
    gauges = Gauges(task, initial, device)
    scores, rows = Scores({}), []
    for setting, network in _networks(task, initial):
        log.info("scoring at %s %g", kind, setting)
        for found, answers in (gauges.accuracy(network), gauges.shape(network)):
            scores.add(found, suffix=f"_{kind}_{setting:g}")
            rows += [{kind: setting, **row} for row in answers]
    write_csv(task.out / "result.csv", rows)
    return summarise(task, scores, dial=kind, settings=BLENDS if kind == "blend" else BLURS, **gauges.about)


def _networks(task: Task, initial: Pretrained) -> Iterator[tuple[float, Pretrained]]:
    if "init" not in task.inputs:
        return ((sigma, Blurred(initial, sigma * task.settings["image_size"] / 224)) for sigma in BLURS)
    trained = load_network(task.inputs["encoder"], scoring_device(task))
    return ((amount, blend(initial, trained, amount)) for amount in BLENDS)
