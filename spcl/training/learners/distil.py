"""A model learns from a frozen copy of itself. The copy sees a plain image, and it sees another's texture on that."""

import copy
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spcl.augment.crops import crop, draw_boxes
from spcl.augment.views import Views, normalise
from spcl.devices import autocast
from spcl.models.pretrained import Outputs
from spcl.models.stored import start_backbone
from spcl.objectives.distillation import distillation_loss, texture_pull
from spcl.styles.features import load_features
from spcl.styles.retexture import TURNS, Retexture, tile
from spcl.training.learners.base import Learner, Outcome, Row, Step, Targets

PLAIN_WEIGHT, PULL_WEIGHT = 2.5, 6.0  # against the retextured views' loss, which weighs 1


class Crops(Views):
    """Plain crops. Each row of parameters ends in the seed of its retexturing."""

    def draw(self, sizes: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turns = np.arange(len(sizes)) % TURNS  # so that every batch has both kinds of view
        seeds = TURNS * rng.integers(2**21, size=len(sizes)) + turns
        return np.column_stack([draw_boxes(sizes, self.crop_scale, rng), shapes, seeds]).astype(np.float32)


class Distil(Learner):
    view_count = 1

    def build(self) -> None:
        self.student = nn.Sequential(OrderedDict(backbone=start_backbone(self.start)[0]))
        self.teacher = copy.deepcopy(self.student.backbone).requires_grad_(False)
        self.retexture = Retexture(load_features(self.inputs.get("texture_features")))
        self.views = Crops.of(vars(self.settings))

    @property
    def trained(self) -> nn.Module:
        return self.student

    def forward(self, step: Step, targets: Targets) -> Outcome:
        """The student sees each image plain too, so that it keeps what it knew."""
        boxes, shapes, seeds = step.views[0].split([4, 2, 1], dim=1)
        images = crop(step.pixels, boxes, self.settings.image_size, shapes).div_(255)
        mine = self.processes.share(len(images))
        plain, seeds = images[mine], seeds[mine, 0].long()
        textures = tile(images.roll(1, 0)[mine], seeds)
        wanted = self._outputs(self.teacher, plain)
        found = self._outputs(self.student.backbone, self.retexture.paint(plain, textures, seeds))
        terms = [distillation_loss(each, wanted) for each in (found, self._outputs(self.student.backbone, plain))]
        loss = terms[0] + PLAIN_WEIGHT * terms[1]
        if found.logits is not None and wanted.logits is not None:
            of_textures = self._outputs(self.teacher, textures).logits
            assert of_textures is not None
            loss = loss + PULL_WEIGHT * texture_pull(found.logits, wanted.logits, of_textures)
        return Outcome(loss, torch.stack(terms).detach())

    def _outputs(self, network: Any, images: Tensor) -> Outputs:
        with autocast(images.device, self.dtype):
            maps, features, logits = network.outputs(normalise(images))
        return Outputs(maps.float(), features.float(), None if logits is None else logits.float())

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        return {"retextured_loss": terms[0], "plain_loss": terms[1], "collapsed": False}
