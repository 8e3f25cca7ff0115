"""A model learns from a frozen copy of itself. The copy sees a plain image, and it sees another's texture on that."""

import copy
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.appearance import Strengths
from spcl.augment.crops import crop, draw_boxes
from spcl.augment.views import Views, normalise
from spcl.devices import autocast
from spcl.models.pretrained import Outputs
from spcl.models.stored import start_backbone
from spcl.objectives.distillation import distillation_loss, texture_pull
from spcl.styles.features import load_features
from spcl.styles.retexture import TURNS, Retexture, tile
from spcl.training.learners.base import Learner, Outcome, Row, Seen, Step, Targets

PLAIN_WEIGHT, PULL_WEIGHT = 2.5, 6.0  # against the retextured views' loss, which weighs 1
PIECE_SCALE, PIECE_COLOURS = (
    0.3,
    Strengths(0.2, 0.05, jitter_probability=0.8, grey_probability=0.05, blur_probability=0),
)
BORDER_GRID, BORDER_SHARPNESS = 3, 20


class Crops(Views):
    """Each row of parameters has a plain crop and the seed of its retexturing, and then a mosaic."""

    @property
    def pieces(self) -> Views:
        return Views(self.size, PIECE_SCALE, PIECE_COLOURS)

    def draw(self, sizes: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turns = np.arange(len(sizes)) % TURNS  # so that every batch has both kinds of view
        seeds = TURNS * rng.integers(2**21, size=len(sizes)) + turns
        border = rng.standard_normal((len(sizes), BORDER_GRID**2))
        pieces = [self.pieces.draw(sizes, shapes, rng) for _ in range(2)]
        return np.column_stack([draw_boxes(sizes, self.crop_scale, rng), shapes, seeds, border, *pieces]).astype(
            np.float32
        )

    def plain(self, pixels: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """The crops, in [0, 1], and their seeds."""
        boxes, shapes, seeds = parameters[:, :7].split([4, 2, 1], dim=1)
        return crop(pixels, boxes, self.size, shapes).div_(255), seeds[:, 0].long()

    def mosaics(self, pixels: Tensor, parameters: Tensor) -> Tensor:
        """Crops of two images, joined along a random curve. A model soon learns a few whole images by heart."""
        border, pieces = parameters[:, 7:].tensor_split([BORDER_GRID**2], dim=1)
        first, second = (self.pieces.pictures(pixels, each) for each in pieces.chunk(2, dim=1))
        field = F.interpolate(border.reshape(-1, 1, BORDER_GRID, BORDER_GRID), self.size, mode="bicubic")
        return first.lerp_(second.roll(2, 0), (BORDER_SHARPNESS * field).sigmoid())


class Distil(Learner):
    view_count = 1
    views: Crops

    def build(self) -> None:
        self.student = nn.Sequential(OrderedDict(backbone=start_backbone(self.start)[0]))
        self.teacher = copy.deepcopy(self.student.backbone).requires_grad_(False)
        self.retexture = Retexture(load_features(self.inputs.get("texture_features")), self.dtype == torch.bfloat16)
        self.views = Crops.of(vars(self.settings))

    @property
    def trained(self) -> nn.Module:
        return self.student

    def forward(self, step: Step, targets: Targets) -> Outcome:
        """The student also sees mosaics, just as the teacher does, so that it keeps what it knew."""
        images, seeds = self.views.plain(step.pixels, step.views[0])
        mine = self.processes.share(len(images))
        plain, seeds, mosaics = images[mine], seeds[mine], self.views.mosaics(step.pixels, step.views[0])[mine]
        textures = tile(images.roll(1, 0)[mine], seeds)
        wanted = self._outputs(self.teacher, plain)
        painted = self.retexture.paint(plain, textures, seeds)
        found = self._outputs(self.student.backbone, painted)
        self.seen.append(Seen(0, mine, normalise(painted), found.features, found.maps))
        kept = distillation_loss(self._outputs(self.student.backbone, mosaics), self._outputs(self.teacher, mosaics))
        terms = [distillation_loss(found, wanted), kept]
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
