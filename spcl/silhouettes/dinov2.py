"""Silhouettes from frozen DINOv2-small and a small head, which `fit_head` fitted on ECSSD."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.silhouettes.dinov2_encoder import CHANNELS, SIDE, Dinov2Encoder
from spcl.silhouettes.inference import predict

HEAD_FILE = Path(__file__).with_name("dinov2_head.safetensors")


def build_head() -> nn.Sequential:
    """(B, 768, 16, 16) features to (B, 1, 64, 64) logits. The wide layers stay at the patches' resolution."""

    def layer(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
        convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        nn.Dropout2d(0.1),
        layer(CHANNELS, 128, 1),
        layer(128, 128, 3),
        nn.PixelShuffle(2),  # (B, 32, 32, 32)
        layer(32, 32, 3),
        nn.Conv2d(32, 4, 3, padding=1),
        nn.PixelShuffle(2),
    )


class Dinov2:
    """A backend whose masks hold only 0 and 255."""

    def __init__(self, file: Path, device: torch.device, head_file: Path = HEAD_FILE) -> None:
        head = build_head()
        head.load_state_dict(load_file(head_file))
        self.network = nn.Sequential(Dinov2Encoder(file), head).to(device).eval()
        self.device = device

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        outputs = predict(self.network, images, SIDE, self.device)
        return [to_mask(logits, *image.shape[:2]) for logits, image in zip(outputs, images, strict=True)]


def to_mask(logits: Tensor, height: int, width: int) -> np.ndarray:
    """Thresholding after the resize keeps the outline smooth at any size."""
    resized = F.interpolate(logits[None], (height, width), mode="bilinear", antialias=True)[0, 0]
    return (resized > 0).numpy().astype(np.uint8) * 255
