"""Huang and Belongie, "Arbitrary style transfer in real-time with adaptive instance normalization" (2017).

The two networks are flat sequences, numbered as in the weights published with naoto0804/pytorch-AdaIN.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from spcl.config.backends import ADAIN_SIDE
from spcl.errors import UserError
from spcl.packs.packed import read_pack
from spcl.store.tasks import Task
from spcl.styles.repaint import Stylist
from spcl.styles.views import painting_view, resize

MODULES_TO_RELU4_1 = 31
VARIANCE_EPSILON = 1e-5
ENLARGED_BATCH_SIZE = 4


def convolutions(*widths: int) -> list[nn.Module]:
    """Padding, a 3×3 convolution and a ReLU, from each width to the next."""
    modules: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        modules += [nn.ReflectionPad2d(1), nn.Conv2d(inputs, outputs, 3), nn.ReLU()]
    return modules


def build_encoder() -> nn.Sequential:
    """All of VGG-19's convolutions, so that loading can be strict, after one that rescales the colours."""
    pool = nn.MaxPool2d(2, ceil_mode=True)
    return nn.Sequential(
        nn.Conv2d(3, 3, 1),
        *convolutions(3, 64, 64),
        pool,
        *convolutions(64, 128, 128),
        pool,
        *convolutions(128, 256, 256, 256, 256),
        pool,
        *convolutions(256, 512, 512, 512, 512),
        pool,
        *convolutions(512, 512, 512, 512, 512),
    )


def build_decoder() -> nn.Sequential:
    upsample = nn.Upsample(scale_factor=2, mode="nearest")
    return nn.Sequential(
        *convolutions(512, 256),
        upsample,
        *convolutions(256, 256, 256, 256, 128),
        upsample,
        *convolutions(128, 128, 64),
        upsample,
        *convolutions(64, 64, 3)[:-1],  # pixels pass through no ReLU
    )


def load_strictly(network: nn.Sequential, path: Path) -> nn.Sequential:
    way_out = "Set adain_weights to a folder with the published files, or set style_transfer=gram."
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(
            f"{path} is missing, damaged or holds more than tensors ({type(error).__name__}). {way_out}"
        ) from error
    try:
        network.load_state_dict(weights, strict=True)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"{path} does not fit AdaIN's network. {error}\n{way_out}") from error
    return network.eval().requires_grad_(False)


def channel_statistics(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's and channel's mean and standard deviation: (B, C, H, W) to (B, C, 1, 1) twice."""
    variance, mean = torch.var_mean(maps, dim=(2, 3), correction=1, keepdim=True)
    return mean, (variance + VARIANCE_EPSILON).sqrt()


def adaptive_instance_norm(content: Tensor, style: Tensor) -> Tensor:
    """`content`'s maps, with the mean and standard deviation that each channel has in `style`."""
    content_mean, content_std = channel_statistics(content)
    style_mean, style_std = channel_statistics(style)
    return (content - content_mean) / content_std * style_std + style_mean


def working_side(side: int) -> int:
    return max(side, ADAIN_SIDE)


class AdaIN:
    """Repaints at full strength (α = 1). `painting` is (1, 3, H, W) in [0, 1], on the device to run on."""

    def __init__(self, weights: Path, painting: Tensor) -> None:
        encoder = load_strictly(build_encoder(), weights / "vgg_normalised.pth")
        self.encoder = encoder[:MODULES_TO_RELU4_1].to(painting.device)
        self.decoder = load_strictly(build_decoder(), weights / "decoder.pth").to(painting.device)
        self.style = self.encoder(painting)

    def __call__(self, images: Tensor) -> Tensor:
        """(B, 3, S, S) in [0, 1] to the same shape. Not clamped, which would hide an overflow."""
        side = images.shape[-1]
        if side == working_side(side):
            return self.transfer(images)
        # A few at a time: a batch that was sized for small images can take gigabytes once enlarged.
        parts = images.split(ENLARGED_BATCH_SIZE)
        return torch.cat([resize(self.transfer(resize(part, working_side(side))), side) for part in parts])

    def transfer(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        painted = self.decoder(adaptive_instance_norm(self.encoder(images), self.style))
        return painted[..., :height, :width]  # pooling rounds up, at the bottom and the right


def load(task: Task, painting: np.ndarray, device: torch.device) -> Stylist:
    side = working_side(read_pack(task.inputs["val"]).side)
    return Stylist(AdaIN(task.inputs["weights"], painting_view(painting, side, device)))
