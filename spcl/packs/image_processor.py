"""An image processor of transformers, split into what it does to an image's geometry and to its colours."""

import json
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from spcl.errors import UserError

SOLID_COLOURS = ("black", "red", "lime", "blue")


def import_transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise UserError("hf:NAME needs transformers. Install it with: pip install 'spcl[hf]'") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


class ImageProcessor:
    """Processors rescale and normalise in many ways, so `mean` and `std` are measured, for red, green and blue."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor
        solids = [self._run(Image.new("RGB", (64, 64), colour)) for colour in SOLID_COLOURS]
        black, *primaries = (each[len(each) // 2, each.shape[1] // 2].astype(float) for each in solids)
        gains = np.array(primaries) - black  # from each colour to each channel
        self.channels = np.abs(gains).argmax(axis=1).tolist()  # where red, green and blue go
        self.std = 1 / gains[range(3), self.channels]
        self.mean = -black[self.channels] * self.std

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """From (H, W, 3) uint8 RGB to the same, as the processor resizes and crops it."""
        colours = self._run(Image.fromarray(pixels))[..., self.channels] * self.std + self.mean
        return np.rint(255 * colours).clip(0, 255).astype(np.uint8)

    def _run(self, image: Image.Image) -> np.ndarray:
        return self.processor(image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()

    def saved(self) -> dict[str, Any]:
        return {"class": type(self.processor).__name__, "config": json.loads(self.processor.to_json_string())}


@cache
def load_processor(text: str) -> ImageProcessor:
    """From JSON that holds what `ImageProcessor.saved` gives."""
    saved = json.loads(text)
    if "ImageProcessor" not in saved["class"] or not (kind := getattr(import_transformers(), saved["class"], None)):
        raise UserError(f"transformers has no {saved['class']}. Use the version of it that read this model.")
    return ImageProcessor(kind.from_dict(saved["config"]))
