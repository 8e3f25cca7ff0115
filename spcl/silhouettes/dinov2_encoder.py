"""Frozen DINOv2-small (Oquab et al., 2023): timm's ViT, loaded from the file of facebook/dinov2-small."""

from pathlib import Path
from typing import cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from spcl.errors import UserError

SIDE = 224
PATCH = 14
WIDTH = 384
DEPTH = 12
LAYERS = (6, 12)  # counted from 1
CHANNELS = WIDTH * len(LAYERS)

# Parts of the hub's key names, and timm's names for them.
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
