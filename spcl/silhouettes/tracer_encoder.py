"""TRACER's encoder: timm's EfficientNet-B7 (Tan and Le, 2019), with the checkpoint's padding and key names."""

import math
import re
from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional as F

NOMINAL_SIDE = 600  # B7's own input size, for which the checkpoint's padding was fixed
BLOCKS = [f"{stage}.{block}" for stage, count in enumerate((4, 7, 7, 10, 10, 13, 4)) for block in range(count)]
# A block's layers in the checkpoint, and in timm. The first stage does not expand, so timm counts from the next layer.
LAYERS = ("_expand_conv", "_bn0", "_depthwise_conv", "_bn1", "_se_reduce", "_se_expand", "_project_conv", "_bn2")
TIMM_LAYERS = ("conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3")
TIMM_FIRST_LAYERS = ("", "", "conv_dw", "bn1", "se.conv_reduce", "se.conv_expand", "conv_pw", "bn2")


def build_encoder() -> nn.Module:
    """(B, 3, H, W) to four maps: 48, 80, 224 and 640 channels, at strides 4, 8, 16 and 32.

    Padding is TensorFlow's "same" for 600 px, whatever size the input has. There one strided layer meets an odd
    side, 75, and pads both edges. Padding worked out for the real 640 px would shift all that follows by a pixel.
    """
    encoder = timm.create_model("efficientnet_b7", features_only=True, out_indices=(1, 2, 3, 4), bn_eps=1e-3)
    side = NOMINAL_SIDE
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2):
            total = layer.kernel_size[0] - 2 + side % 2
            layer.padding, side = (total // 2, total // 2), math.ceil(side / 2)
            if total % 2:
                layer.register_forward_pre_hook(_pad_far_edges)
    return encoder


def _pad_far_edges(layer: Any, inputs: tuple[Tensor]) -> Tensor:
    return F.pad(inputs[0], (0, 1, 0, 1))


def timm_name(key: str) -> str:
    """For a key of the checkpoint. Any that is not the encoder's stays as it is."""
    found = re.fullmatch(r"encoder\._blocks\.(\d+)\.(\w+)\.(\w+)", key)
    if not (found and int(found[1]) < len(BLOCKS) and found[2] in LAYERS):
        return key.replace("encoder._conv_stem", "encoder.conv_stem").replace("encoder._bn0", "encoder.bn1")
    block = BLOCKS[int(found[1])]
    layers = TIMM_FIRST_LAYERS if block.startswith("0.") else TIMM_LAYERS
    return f"encoder.blocks.{block}.{layers[LAYERS.index(found[2])]}.{found[3]}"
