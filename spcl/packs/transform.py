"""A model's evaluation transform, from a photograph to a square, as timm and torchvision define it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import floor
from typing import Any

import numpy as np
from PIL import Image

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
BORDER = (128, 128, 128)


@dataclass(frozen=True)
class Transform:
    image_size: int
    centre_crop: float = 1
    interpolation: str = "bilinear"
    crop_mode: str = "center"

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Transform":
        return cls(**{each.name: settings[each.name] for each in fields(cls)})

    @property
    def scaled_side(self) -> int:
        """What a square is resized to, before it is cropped."""
        return floor(self.image_size / self.centre_crop)

    def margin(self, length: int) -> int:
        """The centre crop's offset along a side of this length. A negative offset is padding."""
        spare = length - self.image_size
        return round(spare / 2) if spare >= 0 else -(-spare // 2)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """From (H, W, 3) uint8 to (image_size, image_size, 3)."""
        scaled = Image.fromarray(pixels).resize(self._scaled_size(*pixels.shape[1::-1]), FILTERS[self.interpolation])
        view = Image.new("RGB", (self.image_size, self.image_size), BORDER if self.crop_mode == "border" else 0)
        view.paste(scaled, (-self.margin(scaled.width), -self.margin(scaled.height)))
        return np.array(view)

    def _scaled_size(self, width: int, height: int) -> tuple[int, int]:
        side = self.scaled_side
        if self.crop_mode == "squash":
            return side, side
        if self.crop_mode == "border":
            ratio = max(width, height) / side
            return max(1, round(width / ratio)), max(1, round(height / ratio))
        return side * width // min(width, height), side * height // min(width, height)
