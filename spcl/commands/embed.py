"""`spcl embed`: a cell's features of a folder of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spcl import hardware
from spcl.commands.export import check_target
from spcl.config.keys import parse_pairs, to_settings
from spcl.devices import claim_device
from spcl.errors import UserError
from spcl.files import replacing
from spcl.images.listing import list_images
from spcl.models.frozen_encoder import load_encoder
from spcl.paths import require_folder


def embed(cell: Path, images: Path, file: Path, pairs: Sequence[str], replace: bool) -> tuple[int, ...]:
    """Returns the features' shape."""
    check_target(file, ".npz", replace)
    keys = parse_pairs(pairs)
    if unread := [key for key in keys if key not in ("device", "threads", "pixel_range")]:
        raise UserError(f"spcl embed takes device=, threads= and pixel_range=, and not {', '.join(unread)}.")
    settings, encoder = to_settings({"threads": hardware.cores()} | keys), load_encoder(cell)
    require_folder(images.absolute(), "IMAGES")
    if not (paths := list_images(images)):
        raise UserError(f"{images} holds no images. Name the folder that does.")
    encoder.backbone.to(claim_device(settings.device, settings.threads))
    features = encoder.embed([images / path for path in paths], settings.pixel_range)
    with replacing(file) as scratch:
        np.savez(scratch, features=features, paths=np.array(paths))
    return features.shape
