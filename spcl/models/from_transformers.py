"""The vision models of Hugging Face's transformers: their weights, classes and preprocessing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import nn

from spcl.config.backbones import HF
from spcl.data.transform import FILTERS, Transform
from spcl.datasets.categories import wnid_of, wnids
from spcl.errors import UserError, some

try:
    import transformers
except ImportError as error:
    raise UserError(f"{HF}NAME needs transformers. Install it with: pip install 'spcl[hf]'") from error

MOST_LEVELS_APART = 1.0  # on average, between our view of a test picture and the image processor's


class Downloaded(NamedTuple):
    model: Any
    classifies: bool
    processor: Any


def download(name: str) -> Downloaded:
    """From the hub or a folder. No code that comes with a model is run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        classifies = any("ForImageClassification" in each for each in config.architectures or ())
        model, loading = _auto_class(classifies).from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
    except Exception as error:  # the hub's errors and those of transformers share no base
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot get the vision model {HF}{name} ({reason}). Check the name and the network, or give a folder "
            "that save_pretrained wrote, with its image processor."
        ) from error
    if missing := sorted(loading["missing_keys"]):
        raise UserError(f"{HF}{name} has no weights for {some(missing)}, so nothing was scored. Choose a whole model.")
    return Downloaded(model.eval(), classifies, processor)


def build(config: Mapping[str, Any], classifies: bool) -> nn.Module:
    return _auto_class(classifies).from_config(transformers.AutoConfig.for_model(**config), dtype=torch.float32)


def _auto_class(classifies: bool) -> Any:
    return transformers.AutoModelForImageClassification if classifies else transformers.AutoModel


def read_classes(config: Any) -> list[str]:
    """The head's classes. ImageNet's are given by WordNet id, since their names are spelt in many ways."""
    labels = [config.id2label[index] for index in range(config.num_labels)]
    others, last = labels[: -len(wnids())], labels[-len(wnids()) :]  # some have a class for the background first
    agreeing = sum(wnid_of(label.partition(",")[0]) == wnid for label, wnid in zip(last, wnids(), strict=False))
    if agreeing > 0.9 * len(wnids()):
        return others + wnids()
    return [(wnid_of(label.partition(",")[0]) or label) if "," in label else label for label in labels]


def read_preprocessing(name: str, processor: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """An image processor as spcl's settings of the view, and its `mean` and `std`. It is checked on a picture."""
    about = processor.to_dict()
    noise = np.random.default_rng(0).integers(256, size=(15, 20, 3), dtype=np.uint8)
    picture = Image.fromarray(noise).resize((640, 480), Image.Resampling.BICUBIC)
    expected = processor(picture, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    mean, std = (about["image_mean"], about["image_std"]) if about.get("do_normalize") else (0, 1)
    mean, std = np.broadcast_to(mean, 3), np.broadcast_to(std, 3)

    side, size = len(expected), about.get("size") or {}
    resized = size.get("shortest_edge") or size.get("height") or side
    filters = [key for key, value in FILTERS.items() if value == about.get("resample")]
    for interpolation in filters if expected.shape == (side, side, 3) else ():
        for centre_crop in (min(1, side / resized), about.get("crop_pct") or 1):
            for crop_mode in ("center", "squash"):
                transform = Transform(side, centre_crop, interpolation, crop_mode)
                if np.abs(transform(np.asarray(picture)) - 255 * (expected * std + mean)).mean() < MOST_LEVELS_APART:
                    return vars(transform), {"mean": mean.tolist(), "std": std.tolist()}
    raise UserError(
        f"spcl cannot show images as the {type(processor).__name__} of {HF}{name} does. Give the model to "
        "spcl.api.evaluate as a module, with the nearest image_size, centre_crop, mean and std."
    )
