"""TRACER-B7 (Lee, Shin and Han, arXiv:2112.07380) as CarveKit runs it: inference, with no edge module.

The encoder is timm's EfficientNet-B7 (Tan and Le, 2019). The decoder's attributes are named as in the checkpoint.
"""

import math
from collections import OrderedDict
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

NOMINAL_SIDE = 600  # B7's own input size, for which the checkpoint's padding was fixed
DROPPED_CHANNELS = 0.1  # the share, least confident first, that spatial attention ignores
SURE_BACKGROUND = 0.93  # above this probability, object attention takes a pixel's features for noise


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


def unit(inputs: int, outputs: int, kernel: int | tuple[int, int] = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding="same", dilation=dilation, bias=False)
    return nn.Sequential(OrderedDict(conv=convolution, bn=nn.BatchNorm2d(outputs), selu=nn.SELU()))


def depthwise_unit(channels: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, channels, kernel, padding="same", dilation=dilation, groups=channels, bias=False)
    return nn.Sequential(OrderedDict(DWConv=convolution, bn=nn.BatchNorm2d(channels), selu=nn.SELU()))


def separable_unit(inputs: int, outputs: int) -> nn.Sequential:
    layers = depthwise_unit(inputs, 3)
    layers.add_module("PWConv", nn.Conv2d(inputs, outputs, 1, bias=False))
    layers.add_module("bn2", nn.BatchNorm2d(outputs))
    layers.add_module("selu2", nn.SELU())
    return layers


def enlarge(x: Tensor, factor: int, align_corners: bool = False) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=align_corners)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Unscaled attention among the rows of (B, R, C) tensors."""
    return (query @ key.mT).softmax(-1) @ value


class ReceptiveFields(nn.Module):
    """Branches with growing receptive fields, merged into fewer channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch0 = nn.Sequential(unit(inputs, outputs))
        self.branch1, self.branch2, self.branch3 = (
            nn.Sequential(
                unit(inputs, outputs),
                unit(outputs, outputs, (1, reach)),
                unit(outputs, outputs, (reach, 1)),
                unit(outputs, outputs, 3, dilation=reach),
            )
            for reach in (3, 5, 7)
        )
        self.conv_cat = unit(4 * outputs, outputs, 3)
        self.conv_res = unit(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        branches = [branch(x) for branch in (self.branch0, self.branch1, self.branch2, self.branch3)]
        return F.relu(self.conv_cat(torch.cat(branches, 1)) + self.conv_res(x))


class UnionAttention(nn.Module):
    """(B, C, H, W) to (B, 1, H, W) logits, by attention among channels and then among rows."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bn = nn.BatchNorm2d(channels)
        self.norm = nn.Sequential(nn.BatchNorm2d(channels))
        self.channel_q, self.channel_k, self.channel_v, self.fc = (
            nn.Conv2d(channels, channels, 1, bias=False) for _ in range(4)
        )
        self.spatial_q, self.spatial_k, self.spatial_v = (nn.Conv2d(channels, 1, 1, bias=False) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.norm(x.mean((2, 3), keepdim=True))  # (B, C, 1, 1)
        query, key, value = (layer(pooled)[..., 0] for layer in (self.channel_q, self.channel_k, self.channel_v))
        confidence = self.fc(attend(query, key, value)[..., None]).sigmoid()  # (B, C, 1, 1)
        kept = confidence > confidence.quantile(DROPPED_CHANNELS, dim=1, keepdim=True)
        x = self.bn(x * confidence + x) * (confidence * kept)

        query, key, value = (layer(x)[:, 0] for layer in (self.spatial_q, self.spatial_k, self.spatial_v))
        return (attend(query, key, value) + value)[:, None]


class Aggregation(nn.Module):
    """Maps at strides 8, 16 and 32 to the first logits, at stride 8."""

    def __init__(self, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.conv_upsample1 = unit(coarse, middle, 3)
        self.conv_upsample2 = unit(coarse, fine, 3)
        self.conv_upsample3 = unit(middle, fine, 3)
        self.conv_upsample4 = unit(coarse, coarse, 3)
        self.conv_upsample5 = unit(coarse + middle, coarse + middle, 3)
        self.conv_concat2 = unit(coarse + middle, coarse + middle, 3)
        self.conv_concat3 = unit(coarse + middle + fine, coarse + middle + fine, 3)
        self.UAM = UnionAttention(coarse + middle + fine)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        def double(x: Tensor) -> Tensor:
            return enlarge(x, 2, align_corners=True)

        coarse = double(coarse)
        fine = self.conv_upsample2(double(coarse)) * self.conv_upsample3(double(middle)) * fine
        middle = self.conv_upsample1(coarse) * middle
        merged = self.conv_concat2(torch.cat([middle, self.conv_upsample4(coarse)], 1))
        merged = self.conv_concat3(torch.cat([fine, self.conv_upsample5(double(merged))], 1))
        return self.UAM(merged)


class ObjectAttention(nn.Module):
    """Adds to (B, 1, H, W) logits what the encoder's (B, C, H, W) features show on and near the object."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.DWSConv = separable_unit(channels, half)
        self.DWConv1, self.DWConv2, self.DWConv3, self.DWConv4 = (
            nn.Sequential(depthwise_unit(half, kernel, dilation), unit(half, half // 4))
            for kernel, dilation in ((1, 1), (3, 1), (3, 3), (3, 5))
        )
        self.conv1 = unit(half, 1)

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        on_object = logits.sigmoid()
        background = 1 - on_object
        x = self.DWSConv(features * (on_object + background * (background <= SURE_BACKGROUND)))
        branches = [branch(x) for branch in (self.DWConv1, self.DWConv2, self.DWConv3, self.DWConv4)]
        return logits + F.relu(self.conv1(torch.cat(branches, 1) + x))


class TracerNetwork(nn.Module):
    """(B, 3, H, W) normalised images, with sides a multiple of 32, to (B, 1, H, W) probabilities."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = build_encoder()
        self.rfb2 = ReceptiveFields(80, 32)
        self.rfb3 = ReceptiveFields(224, 64)
        self.rfb4 = ReceptiveFields(640, 128)
        self.agg = Aggregation(32, 64, 128)
        self.ObjectAttention2 = ObjectAttention(80)
        self.ObjectAttention1 = ObjectAttention(48)

    def forward(self, images: Tensor) -> Tensor:
        stride4, stride8, stride16, stride32 = (features.float() for features in self.encoder(images))
        # The decoder multiplies three maps and leaves its attention unscaled, which can overflow float16.
        with torch.autocast(images.device.type, enabled=False):
            first = self.agg(self.rfb2(stride8), self.rfb3(stride16), self.rfb4(stride32))
            second = self.ObjectAttention2(first, stride8)
            third = self.ObjectAttention1(enlarge(second, 2), stride4)
            return ((enlarge(third, 4) + enlarge(second, 8) + enlarge(first, 8)) / 3).sigmoid()
