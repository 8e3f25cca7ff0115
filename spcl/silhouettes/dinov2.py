"""Silhouettes from frozen DINOv2-small (Oquab et al., 2023) and a small head, which `fit_head` fitted on ECSSD."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers import Attention, resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.devices import choose_dtype
from spcl.errors import UserError
from spcl.silhouettes.backends import predict

HEAD_FILE = Path(__file__).with_name("dinov2_head.safetensors")
SIDE = 224
PATCH = 14
WIDTH = 384
DEPTH = 12
LAYERS = (6, 12)  # counted from 1
CHANNELS = WIDTH * len(LAYERS)

# Parts of the key names in the file of facebook/dinov2-small, and timm's names for them.
RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


class Dinov2Encoder(nn.Module):
    """(B, 3, 224, 224) normalised images to (B, 768, 16, 16): the patch tokens of `LAYERS`, layer-normed."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.vit = VisionTransformer(
            SIDE, PATCH, num_classes=0, embed_dim=WIDTH, depth=DEPTH, num_heads=6, init_values=1.0
        )
        try:
            self.vit.load_state_dict(to_timm(load_file(file)), strict=True)
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise UserError(
                f"{file} does not hold facebook/dinov2-small ({error}). Delete it and fetch it again."
            ) from error
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> Tensor:
        indices = [layer - 1 for layer in LAYERS]
        maps = self.vit.forward_intermediates(images, indices, norm=True, intermediates_only=True)
        return torch.cat(cast(list[Tensor], maps), dim=1)


def to_timm(hub: dict[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for key, value in hub.items():
        for old, new in RENAMED.items():
            key = key.replace(old, new)
        state[key] = value
    del state["embeddings.mask_token"]  # only pretraining hides patches
    for block in range(DEPTH):
        for kind in ("weight", "bias"):
            parts = [state.pop(f"blocks.{block}.attn.{part}.{kind}") for part in ("query", "key", "value")]
            state[f"blocks.{block}.attn.qkv.{kind}"] = torch.cat(parts)
    # From 37 × 37 positions, bicubically and without antialiasing, as transformers does.
    state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], [SIDE // PATCH] * 2, antialias=False)
    return state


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

    def __init__(self, file: Path, device: torch.device, head_file: Path = HEAD_FILE, precision: str = "auto") -> None:
        head = build_head()
        head.load_state_dict(load_file(head_file))
        encoder = Dinov2Encoder(file)
        self.network, self.device = nn.Sequential(encoder, head).to(device).eval(), device
        in_bf16 = device.type == "cpu" and choose_dtype(precision, device) == torch.bfloat16
        self.dtype, self.batch_size = (torch.bfloat16, 8) if in_bf16 else (torch.float32, 4)
        for part in encoder.modules():
            if in_bf16 and isinstance(part, Attention):
                part.fused_attn = False  # type: ignore[misc]  # in bf16, a CPU's fused kernel is the slower one

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        outputs = predict(self.network, images, SIDE, self.device, self.dtype, self.batch_size)
        return [to_mask(logits, *image.shape[:2]) for logits, image in zip(outputs, images, strict=True)]


def to_mask(logits: Tensor, height: int, width: int) -> np.ndarray:
    """Thresholding after the resize keeps the outline smooth at any size."""
    resized = F.interpolate(logits[None], (height, width), mode="bilinear", antialias=True)[0, 0]
    return (resized > 0).numpy().astype(np.uint8) * 255
