"""Photographs and paintings as the style networks see them: (B, 3, H, W) float32 in [0, 1]."""

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F

from spcl.packs.packed import Pack


def central_squares(pack: Pack, rows: np.ndarray, device: torch.device) -> Tensor:
    """Rows of a pack whose images are already cropped to their central squares."""
    return torch.from_numpy(pack.pixels[rows]).to(device) / 255


def resize(images: Tensor, side: int, antialias: bool = True) -> Tensor:
    """Bicubic, so it can overshoot [0, 1]. `antialias` changes torch's cubic kernel, even when enlarging."""
    return F.interpolate(images, side, mode="bicubic", antialias=antialias)


def square_painting(painting: np.ndarray, side: int) -> Image.Image:
    """The largest central square of an (H, W, 3) uint8 painting, resized to `side`."""
    return ImageOps.fit(Image.fromarray(painting), (side, side), Image.Resampling.LANCZOS)


def painting_view(painting: np.ndarray, side: int, device: torch.device) -> Tensor:
    pixels = torch.from_numpy(np.array(square_painting(painting, side))).to(device)
    return pixels.permute(2, 0, 1)[None] / 255  # (1, 3, side, side)
