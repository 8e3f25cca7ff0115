"""A model's evaluation transform, from a photograph to a square, as timm and torchvision define it."""

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields, replace
from math import floor, nextafter
from typing import Any

import numpy as np
from PIL import Image

from spcl.packs.image_processor import ImageProcessor, load_processor

FILTERS = {name: Image.Resampling[name.upper()] for name in ("bilinear", "bicubic", "nearest", "lanczos")}
BORDER = (128, 128, 128)


def crop_share(side: int, resized: int) -> float:
    """The `centre_crop` that resizes to exactly `resized` before it cuts out `side`."""
    share = min(1, side / resized)
    return nextafter(share, 0) if floor(side / share) < resized else share


@dataclass(frozen=True)
class Transform:
    """Where these four values only come near a model's image processor, that processor follows `crop_mode`, as JSON.

    It then does the work, unless the user has changed one of the other values.
    """

    image_size: int
    centre_crop: float = 1
    interpolation: str = "bilinear"
    crop_mode: str = "center"

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Transform":
        return cls(**{each.name: settings[each.name] for each in fields(cls)})

    def done_by(self, processor: ImageProcessor) -> "Transform":
        saved = processor.saved() | {"view": astuple(self)}
        return replace(self, crop_mode=f"{self.crop_mode} {json.dumps(saved, sort_keys=True)}")

    @property
    def plain(self) -> "Transform":
        return replace(self, crop_mode=self.crop_mode.partition(" ")[0])

    @property
    def processor(self) -> ImageProcessor | None:
        saved = self.crop_mode.partition(" ")[2]
        return load_processor(saved) if saved and tuple(json.loads(saved)["view"]) == astuple(self.plain) else None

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
        if self != self.plain:
            return (self.processor or self.plain)(pixels)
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
