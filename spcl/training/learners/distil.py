"""A model learns from a frozen copy of itself. The copy sees a plain image, and it sees that retextured or drawn."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.appearance import Strengths, sharpen
from spcl.augment.crops import crop, draw_boxes
from spcl.augment.drawings import Dice, cut_out, draw_images
from spcl.augment.views import Views
from spcl.config.methods import DRAWN, RETEXTURED
from spcl.config.settings import Settings
from spcl.models.pretrained import Outputs
from spcl.models.stored import start_backbone
from spcl.objectives.distillation import distillation_loss, extrapolate, texture_pull
from spcl.styles.features import load_features
from spcl.styles.retexture import TURNS, Retexture, tile
from spcl.training.learners.base import Learner, Outcome, Row, Step, Targets

PLAIN = "plain"
WEIGHTS, WEIGHTS_WITHOUT_DRAWINGS = {RETEXTURED: 0.7, DRAWN: 1, PLAIN: 4}, {RETEXTURED: 1, PLAIN: 2.5}
PULL_WEIGHT, OVERSHOOT = 6.0, 0.3
SHARPENING = (-0.5, 1.2)  # of mosaics, where it is above 0. Most of the accuracy that is lost rests on fine detail
PIECE_COLOURS = Strengths(0.2, 0.05, jitter_probability=0.8, grey_probability=0.05, blur_probability=0)
BORDER_GRID, BORDER_SHARPNESS = 3, 20


class Crops(Views):
    """Each row of parameters has a plain crop and the seed of its retexturing, and then a mosaic."""

    piece_scale: ClassVar[float] = 0.3

    @property
    def pieces(self) -> Views:
        return Views(self.size, self.piece_scale, PIECE_COLOURS, self.flip)

    def draw(self, sizes: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turns = np.arange(len(sizes)) % TURNS  # so that every batch has both kinds of view
        seeds = TURNS * rng.integers(2**21, size=len(sizes)) + turns
        border = rng.standard_normal((len(sizes), BORDER_GRID**2))
        pieces = [self.pieces.draw(sizes, shapes, rng) for _ in range(2)]
        boxes = draw_boxes(sizes, self.crop_scale, rng, self.flip)
        return np.column_stack([boxes, shapes, seeds, border, *pieces]).astype(np.float32)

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


class CropsBesideDrawings(Crops):
    piece_scale = 0.6  # larger pieces keep more fine detail


def crops_for(kinds: Sequence[str], settings: Settings) -> Crops:
    return (CropsBesideDrawings if DRAWN in kinds else Crops).of(vars(settings))


@dataclass(frozen=True)
class Distillation:
    """The loss of a step. Each network takes images in [0, 1]."""

    views: Crops
    retexture: Retexture | None
    teacher: Callable[[Tensor], Outputs]
    student: Callable[[Tensor], Outputs]
    learn_from: Callable[[Tensor], Outputs]  # the student, on the views to which other terms may be added

    def __call__(
        self, pixels: Tensor, parameters: Tensor, masks: Tensor | None, drawing_seeds: Tensor | None, mine: slice
    ) -> Outcome:
        """The student also sees mosaics, just as the teacher does, so that it keeps what it knew."""
        images, seeds = self.views.plain(pixels, parameters)
        shown, mosaics = images[mine], self.views.mosaics(pixels, parameters)[mine]
        if drawing_seeds is not None:
            masks, dice = self.views.masks(masks, parameters)[mine], Dice(drawing_seeds[mine] + 1)
            drawings = draw_images(shown, masks, drawing_seeds[mine])
            mosaics = sharpen(mosaics, dice.between(*SHARPENING).clamp(min=0))
            if self.retexture:  # no view could match an answer that rests on the background
                shown = cut_out(shown, masks, dice)
        wanted, losses = self.teacher(shown), {}
        if self.retexture:
            textures = tile(images.roll(1, 0)[mine], seeds[mine])
            painted = self.retexture.paint(shown, textures, seeds[mine])
            losses[RETEXTURED], pull = self._retextured_losses(painted, textures, wanted)
        if drawing_seeds is not None:
            losses[DRAWN] = self._drawn_loss(drawings, wanted)
        losses[PLAIN] = distillation_loss(self.student(mosaics), self.teacher(mosaics))
        weights = WEIGHTS if DRAWN in losses else WEIGHTS_WITHOUT_DRAWINGS
        loss = torch.stack([weights[name] * each for name, each in losses.items()]).sum()
        if self.retexture:
            loss = loss + PULL_WEIGHT * pull
        return Outcome(loss, torch.stack(list(losses.values())).detach())

    def _retextured_losses(self, views: Tensor, textures: Tensor, wanted: Outputs) -> tuple[Tensor, Tensor]:
        """The distillation loss and, with a head, the pull of the textures."""
        found = self.learn_from(views)
        loss = distillation_loss(found, wanted)
        if found.logits is None or wanted.logits is None:
            return loss, loss.new_zeros(())
        of_textures = self.teacher(textures).logits
        assert of_textures is not None
        return loss, texture_pull(found.logits, wanted.logits, of_textures)

    def _drawn_loss(self, drawings: Tensor, wanted: Outputs) -> Tensor:
        """The target lies beyond the photograph's, since people's drawings are further from photographs than these."""
        beyond = extrapolate(wanted, self.teacher(drawings), OVERSHOOT)
        return distillation_loss(self.learn_from(drawings), beyond)


class Distil(Learner):
    view_count = 1
    views: Crops

    def build(self) -> None:
        self.student = nn.Sequential(OrderedDict(backbone=start_backbone(self.start)[0]))
        self.teacher = copy.deepcopy(self.student.backbone).requires_grad_(False)
        self.kinds, self.retexture = self.phase.views(self.settings), None
        if RETEXTURED in self.kinds:
            self.retexture = Retexture(load_features(self.inputs.get("texture_features")), self.dtype == torch.bfloat16)
        self.views = crops_for(self.kinds, self.settings)

    @property
    def trained(self) -> nn.Module:
        return self.student

    def forward(self, step: Step, targets: Targets) -> Outcome:
        mine = self.processes.share(len(step.rows))
        teacher, student = partial(self.outputs, self.teacher), partial(self.outputs, self.student.backbone)
        loss = Distillation(self.views, self.retexture, teacher, student, partial(self.learn_from, which=mine))
        return loss(step.pixels, step.views[0], step.masks, step.drawings, mine)

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        names = [name for name in (RETEXTURED, DRAWN) if name in self.kinds] + [PLAIN]
        return {f"{name}_loss": term for name, term in zip(names, terms, strict=True)} | {"collapsed": False}
