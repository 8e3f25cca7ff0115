"""What the network sees: MoCo v2's random views, and the plain central one."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spcl.augment.appearance import Strengths, blur, draw_appearance, recolour
from spcl.augment.crops import crop, draw_boxes

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def normalise(images: Tensor) -> Tensor:
    """From (B, 1 or 3, H, W) in [0, 1] to the network's input: three channels, last in memory."""
    channels = images.expand(-1, 3, -1, -1).unbind(1)
    scaled = [(channel - mean).div_(std) for channel, mean, std in zip(channels, MEAN, STD, strict=True)]
    return torch.stack(scaled, dim=3).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Views:
    """Drawing a view's parameters is apart from making it, so a step needs no random generator."""

    size: int
    crop_scale: float
    strengths: Strengths

    def draw(self, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One row of parameters for each original of `sizes` (N, 2)."""
        boxes = draw_boxes(sizes, self.crop_scale, rng)
        return np.column_stack([boxes, draw_appearance(len(sizes), self.strengths, rng).table()])

    def make(self, pixels: Tensor, parameters: Tensor) -> Tensor:
        """Normalised views of `pixels` (B, 3, S, S) uint8."""
        boxes, appearance = parameters[:, :4], parameters[:, 4:]
        images = recolour(crop(pixels, boxes, self.size).div_(255), appearance)
        return normalise(blur(images, appearance) if self.strengths.blur_probability else images)
