"""What the network sees: random views, plain, shape-focused or drawn, normalised."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from spcl.augment.appearance import COLUMNS, Strengths, blur, draw_appearance, recolour
from spcl.augment.crops import crop, draw_boxes
from spcl.augment.drawings import draw_images

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
DRAWN_ONE_IN = 2  # of the first views of a -drawn method


def normalise(images: Tensor) -> Tensor:
    """From (B, 1 or 3, H, W) in [0, 1] to the network's input: three channels, last in memory."""
    channels = images.expand(-1, 3, -1, -1).unbind(1)
    scaled = [(channel - mean).div_(std) for channel, mean, std in zip(channels, MEAN, STD, strict=True)]
    return torch.stack(scaled, dim=3).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Views:
    """Random views. Their parameters are drawn beforehand, so a training step needs no random generator."""

    size: int
    crop_scale: float
    strengths: Strengths
    flip: bool = True

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        strengths = Strengths(**{key: settings[key] for key in Strengths.__annotations__})
        return cls(settings["image_size"], settings["crop_scale"], strengths, settings["flip"])

    def draw(self, sizes: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One row of parameters for each image, given its original size and its stored shape, both (N, 2)."""
        boxes = draw_boxes(sizes, self.crop_scale, rng, self.flip)
        appearance = draw_appearance(len(sizes), self.strengths, rng)
        return np.column_stack([boxes, shapes.astype(np.float32), appearance.table()])

    def add_background(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Make these views shape-focused: the background gets an appearance of its own."""
        return np.column_stack([parameters, draw_appearance(len(parameters), self.strengths, rng).table()])

    def make(
        self, pixels: Tensor, parameters: Tensor, masks: Tensor | None = None, drawings: Tensor | None = None
    ) -> Tensor:
        """Normalised views of rows of a pack. With seeds (B,) in `drawings`, some are drawn.

        Those and shape-focused ones need `masks` (B, 1, S, S) uint8.
        """
        pictures = self.pictures(pixels, parameters, masks)
        if drawings is not None:
            is_drawn = (drawings % DRAWN_ONE_IN == 0)[:, None, None, None]
            pictures = draw_images(pictures, self.masks(masks, parameters), drawings).where(is_drawn, pictures)
        return normalise(pictures)

    def masks(self, masks: Tensor | None, parameters: Tensor) -> Tensor:
        """Each view's part of its mask, in [0, 1]."""
        assert masks is not None
        return crop(masks, parameters[:, :4], self.size).div_(255)

    def pictures(self, pixels: Tensor, parameters: Tensor, masks: Tensor | None = None) -> Tensor:
        """The views in [0, 1]. A shape-focused one is m·A₁(x) + (1 − m)·A₂(x), with x and m cut by the same box."""
        boxes, shapes = parameters[:, :4], parameters[:, 4:6]
        appearance, *background = parameters[:, 6:].split(COLUMNS, dim=1)
        images = crop(pixels, boxes, self.size, shapes).div_(255)
        if not background:
            return self._change(images, appearance)
        ground = self._change(images.clone(), background[0])
        return ground.lerp_(self._change(images, appearance), self.masks(masks, parameters))

    def _change(self, images: Tensor, appearance: Tensor) -> Tensor:
        images = recolour(images, appearance)
        return blur(images, appearance) if self.strengths.blur_probability else images
