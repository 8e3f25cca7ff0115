"""`spcl embed`: a model's features of a folder of images."""

from pathlib import Path

import numpy as np
import torch

from spcl import hardware
from spcl.commands.export import check_target
from spcl.config.keys import Keys, to_settings
from spcl.config.settings import AUTO
from spcl.devices import choose_dtype, claim_device, forbid_tf32
from spcl.errors import UserError
from spcl.files import replacing
from spcl.images.listing import IMAGE_SUFFIXES, list_images
from spcl.models.frozen_encoder import FrozenEncoder
from spcl.models.inference import use_onednn
from spcl.models.model import Model
from spcl.models.pretrained import OwnHead
from spcl.models.reading import load_model
from spcl.packs.transform import Transform
from spcl.paths import require_folder

RUN_KEYS = ("device", "threads", "precision", "pixel_range")


def embed(argument: str, images: Path, file: Path, keys: Keys, force: bool) -> tuple[int, ...]:
    """Returns the features' shape."""
    check_target(file, ".npz", force)
    folder, paths = find_images(images)
    encoder = on_device(load_model(argument, keys, RUN_KEYS), keys)
    features = encoder.embed([folder / path for path in paths])
    with replacing(file) as scratch:
        np.savez(scratch, features=features, paths=np.array(paths))
    return features.shape


def find_images(images: Path) -> tuple[Path, list[str]]:
    """A folder, and the sorted paths within it. `images` is that folder, or one image."""
    if images.is_file() and images.name.lower().endswith(IMAGE_SUFFIXES):
        return images.parent, [images.name]
    require_folder(images.absolute(), "IMAGES")
    if not (paths := list_images(images)):
        raise UserError(f"{images} holds no images. Name the folder that does.")
    return images, paths


def on_device(model: Model, keys: Keys, with_head: bool = False) -> FrozenEncoder:
    """Set up by those of `keys` that are RUN_KEYS. It gives features, or logits `with_head`."""
    settings = to_settings({"threads": hardware.cores()} | {key: keys[key] for key in RUN_KEYS if key in keys})
    forbid_tf32()
    device = claim_device(settings.device, settings.threads)
    network = model.build().place(device)
    dtype = choose_dtype("fp32" if settings.precision == AUTO else settings.precision, device)  # as in scoring
    if device.type == "cpu" and dtype == torch.float32:
        use_onednn(network)
    view, pixel_range = Transform.of(model.view), settings.pixel_range or model.pixel_range
    return FrozenEncoder(OwnHead(network) if with_head else network, view, pixel_range, dtype)
