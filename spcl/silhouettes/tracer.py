"""Silhouettes from TRACER-B7, the model that the S-PCL paper uses, with CarveKit's weights and processing."""

import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from spcl.errors import UserError
from spcl.silhouettes.inference import predict
from spcl.silhouettes.tracer_encoder import timm_name
from spcl.silhouettes.tracer_network import TracerNetwork

SIDE = 640
EDGE_MODULE = "Frequency_Edge_Module"  # the official network's name for the part that CarveKit leaves out
WAY_OUT = "Fetch tracer_b7.pth again, or use the dinov2 or grabcut backend."


class Tracer:
    """A backend whose masks are soft: the object's probability, from 0 to 255."""

    def __init__(self, file: Path, device: torch.device, side: int = SIDE) -> None:
        with torch.device("meta"):  # skips drawing 66 million weights that the file replaces
            network = TracerNetwork()
        load_checkpoint(network, file)
        self.network = network.to(device, torch.float32).eval()
        self.device = device
        self.side = side

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        outputs = predict(self.network, images, self.side, self.device)
        return [to_mask(output, *image.shape[:2]) for output, image in zip(outputs, images, strict=True)]


def load_checkpoint(network: nn.Module, file: Path) -> None:
    """No key may be missing, and only the edge module's may be left over."""
    try:
        saved = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError, KeyError, RuntimeError) as error:
        raise UserError(f"{file} is damaged, or holds more than tensors. {WAY_OUT}") from error
    state = {timm_name(key): value for key, value in saved.items() if EDGE_MODULE not in key}
    expected = network.state_dict()
    faults = {
        "missing": [key for key in expected if key not in state],
        "unknown": [key for key in state if key not in expected],
        "misshapen": [key for key in expected if key in state and state[key].shape != expected[key].shape],
    }
    if found := [f"{len(keys)} {fault} (first: {keys[0]})" for fault, keys in faults.items() if keys]:
        raise UserError(f"The tensors of {file} are not TRACER-B7's: {', '.join(found)}. {WAY_OUT}")
    network.load_state_dict(state, assign=True)


def to_mask(probabilities: Tensor, height: int, width: int) -> np.ndarray:
    """Truncated to uint8 and then resized, with no threshold and no rescaling."""
    levels = (probabilities[0] * 255).to(torch.uint8).numpy()
    return np.array(Image.fromarray(levels).resize((width, height), Image.Resampling.BILINEAR))
