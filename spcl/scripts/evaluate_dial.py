"""Measure accuracy and shape along a dial: the blend of a fine-tuned model, or the blur of the initial one's images."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spcl.augment.appearance import smooth
from spcl.datasets.categories import known_categories
from spcl.datasets.stimuli import CUE_CONFLICT, Stimulus, parse_stimulus
from spcl.evaluations.dial import LOSS, at_one_setting
from spcl.evaluations.measures import Prediction
from spcl.evaluations.ood import BENCHMARK
from spcl.files import write_csv
from spcl.models.history import read_history
from spcl.models.pretrained import Outputs, OwnHead, Pretrained, blend
from spcl.packs.packed import Pack, read_pack
from spcl.packs.splits import read_set_aside
from spcl.packs.transform import Transform
from spcl.scoring.fidelity import BATCH_SIZE, HeldOut
from spcl.scoring.frozen_model import FrozenModel, load_network, scoring_device
from spcl.scoring.leaks import RETEXTURED, Leaks, find_test_leaks
from spcl.scoring.ood import decide
from spcl.scoring.predictions import packs_of, predict_test_set
from spcl.scoring.scores import Scores
from spcl.scoring.shape_bias import withhold_guesses
from spcl.scoring.summary import summarise
from spcl.store.tasks import Task
from spcl.styles.features import load_features
from spcl.styles.retexture import Retexture

BLURS = (0, 0.5, 0.75, 1, 1.5, 2)  # σ, in pixels at 224 px
BLENDS = (0.5, 0.75, 1, 1.25, 1.5, 2)
log = logging.getLogger(__name__)
RETEXTURED_VIEWS = 100
Reading = tuple[Scores, list[Prediction]]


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


class Blurred(Pretrained):
    """A network whose images are blurred first."""

    def __init__(self, network: Pretrained, sigma: float) -> None:
        super().__init__(network, {"backbone": network.config["backbone"]})
        self.sigma = sigma

    def run(self, images: Tensor) -> Outputs:
        return self.model.outputs(smooth(images, self.sigma) if self.sigma else images)


class Gauges:
    """The dial's two axes. Each is measured on a test set if there is one, and else on held-out training images."""

    def __init__(self, task: Task, initial: Pretrained, device: torch.device) -> None:
        self.task, self.initial, self.device = task, initial, device
        self.classes = read_history(task.inputs.get("init", task.inputs["encoder"])).classes
        packs = packs_of(task.inputs)
        self.test_name = next(iter(packs), "")
        self.test = packs.get(self.test_name)
        self.has_conflicts = BENCHMARK in task.inputs and bool(self._conflicts)
        self.leaks = find_test_leaks(self.test, task.inputs) if self.test else Leaks()

    @property
    def about(self) -> dict[str, str]:
        """For the report: what each axis was measured on."""
        if self.test:
            accuracy_on = f"top-1 on {self.test_name}, by the model's own head"
        else:
            head = (
                "the model's own head" if self._held_out.has_head else "the nearest training image, as it has no head"
            )
            accuracy_on = f"estimated without labels on {self._held_out.images} held-out training images, by {head}"
        if self.has_conflicts:
            return {
                "accuracy_on": accuracy_on,
                "shape_on": f"{len(self._conflicts):,} of the benchmark's cue conflicts",
            }
        shape_on = "held-out training images with another's texture, where it is the initial model's answer without it"
        return {"accuracy_on": accuracy_on, "shape_on": shape_on}

    def accuracy(self, network: Pretrained) -> Reading:
        if self.test is None:
            losses = self._held_out.loss_of(network)
            pairs = zip(self._held_out.paths, losses.tolist(), strict=True)
            rows = [{"set": "held-out", "path": path, "expected_loss": loss} for path, loss in pairs]
            return Scores({LOSS: float(losses.mean())}), rows
        answers, _ = predict_test_set(self._logits(network, read_pack(self.test)), self.classes, self.test)
        rows = [{"set": self.test_name, **row} for row in answers]
        return self.leaks.score(rows, lambda some: Scores.of(at_one_setting(some))), rows

    def shape(self, network: Pretrained) -> Reading:
        return self._on_benchmark(network) if self.has_conflicts else self._on_retextured(network)

    def _on_benchmark(self, network: Pretrained) -> Reading:
        logits = self._logits(network, read_pack(self.task.inputs[BENCHMARK]), np.array(list(self._conflicts)))
        rows = [
            {
                "set": CUE_CONFLICT,
                "path": each.path,
                "label": each.category,
                "prediction": said,
                "texture": each.texture,
            }
            for each, said in zip(self._conflicts.values(), decide(logits, self.classes), strict=True)
        ]
        said = [(row["prediction"], row["label"], row["texture"]) for row in rows]
        scores = Scores.of(at_one_setting(rows))
        withhold_guesses(scores, said, len(known_categories(self.classes)))
        return scores, rows

    def _on_retextured(self, network: Pretrained) -> Reading:
        held_out = self._held_out
        answers = held_out.logits(network, self._retextured).argmax(dim=1).tolist()
        columns = zip(held_out.paths, held_out.initial.argmax(dim=1).tolist(), answers, strict=False)
        rows = [{"set": "retextured", "path": path, "label": own, "prediction": said} for path, own, said in columns]
        scores = Scores.of(at_one_setting(rows))
        if read_history(self.task.inputs["encoder"]).saw_retextured:
            scores.flag(RETEXTURED, scores.metrics)
        return scores, rows

    def _logits(self, network: Pretrained, pack: Pack, rows: np.ndarray | None = None) -> Tensor:
        return FrozenModel(OwnHead(network), Transform.of(self.task.settings), self.device).features(pack, rows)

    @cached_property
    def _conflicts(self) -> dict[int, Stimulus]:
        """By their rows in the benchmark's pack."""
        known, folder = known_categories(self.classes), self.task.inputs[BENCHMARK]
        stimuli = enumerate(map(parse_stimulus, read_pack(folder).manifest.paths))
        return {
            row: each
            for row, each in stimuli
            if each.set == CUE_CONFLICT and each.category != each.texture and {each.category, each.texture} <= {*known}
        }

    @cached_property
    def _held_out(self) -> HeldOut:
        pack, aside = read_pack(self.task.inputs["images"]), read_set_aside(self.task.inputs["index"])
        return HeldOut(pack, aside, self.initial, self.task.settings["image_size"], self.device)

    @cached_property
    def _retextured(self) -> Tensor:
        retexture = Retexture(load_features(self.task.inputs.get("texture_features"))).to(self.device)
        views = self._held_out.views[:RETEXTURED_VIEWS].to(self.device)
        parts = (each.split(BATCH_SIZE) for each in (views, views.roll(1, 0), torch.arange(len(views))))
        return torch.cat([retexture(*batch) for batch in zip(*parts, strict=True)])
