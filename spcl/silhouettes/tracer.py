"""Silhouettes from TRACER-B7, the model that the S-PCL paper uses, with CarveKit's weights and processing."""

import pickle
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from spcl.errors import UserError
from spcl.silhouettes.backends import predict
from spcl.silhouettes.tracer_network import TracerNetwork

SIDE = 640
EDGE_MODULE = "Frequency_Edge_Module"  # the official network's name for the part that CarveKit leaves out
WAY_OUT = "Fetch tracer_b7.pth again, or use the dinov2 or grabcut backend."
BLOCKS = [f"{stage}.{block}" for stage, count in enumerate((4, 7, 7, 10, 10, 13, 4)) for block in range(count)]
# A block's layers in the checkpoint, and in timm. The first stage does not expand, so timm counts from the next layer.
LAYERS = ("_expand_conv", "_bn0", "_depthwise_conv", "_bn1", "_se_reduce", "_se_expand", "_project_conv", "_bn2")
TIMM_LAYERS = ("conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3")
TIMM_FIRST_LAYERS = ("", "", "conv_dw", "bn1", "se.conv_reduce", "se.conv_expand", "conv_pw", "bn2")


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


def timm_name(key: str) -> str:
    """For a key of the checkpoint. Any that is not the encoder's stays as it is."""
    found = re.fullmatch(r"encoder\._blocks\.(\d+)\.(\w+)\.(\w+)", key)
    if not (found and int(found[1]) < len(BLOCKS) and found[2] in LAYERS):
        return key.replace("encoder._conv_stem", "encoder.conv_stem").replace("encoder._bn0", "encoder.bn1")
    block = BLOCKS[int(found[1])]
    layers = TIMM_FIRST_LAYERS if block.startswith("0.") else TIMM_LAYERS
    return f"encoder.blocks.{block}.{layers[LAYERS.index(found[2])]}.{found[3]}"


def to_mask(probabilities: Tensor, height: int, width: int) -> np.ndarray:
    """Truncated to uint8 and then resized, with no threshold and no rescaling."""
    levels = (probabilities[0] * 255).to(torch.uint8).numpy()
    return np.array(Image.fromarray(levels).resize((width, height), Image.Resampling.BILINEAR))
