"""EfficientNet-B7 (Tan and Le, 2019) as TRACER uses it. Attributes are named as in the checkpoint."""

import math
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

NOMINAL_SIDE = 600  # B7's own input size, for which the checkpoint's padding was fixed
STEM_CHANNELS = 64


class Stage(NamedTuple):
    blocks: int
    channels: int
    kernel: int
    stride: int
    expansion: int
    tapped: bool = False  # whether the decoder reads its output


STAGES = (
    Stage(blocks=4, channels=32, kernel=3, stride=1, expansion=1),
    Stage(blocks=7, channels=48, kernel=3, stride=2, expansion=6, tapped=True),
    Stage(blocks=7, channels=80, kernel=5, stride=2, expansion=6, tapped=True),
    Stage(blocks=10, channels=160, kernel=3, stride=2, expansion=6),
    Stage(blocks=10, channels=224, kernel=5, stride=1, expansion=6, tapped=True),
    Stage(blocks=13, channels=384, kernel=5, stride=2, expansion=6),
    Stage(blocks=4, channels=640, kernel=3, stride=1, expansion=6, tapped=True),
)


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3)


class SameConv(nn.Conv2d):
    """TensorFlow's "same" padding for an input of `nominal_side`, whatever size the input really has.

    At 600 px one strided layer meets an odd side, 75, and pads both edges. Padding worked out for the
    real 640 px would shift all that follows by a pixel.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, nominal_side: int, groups: int = 1) -> None:
        total = (math.ceil(nominal_side / stride) - 1) * stride + kernel - nominal_side
        super().__init__(inputs, outputs, kernel, stride, total // 2, groups=groups, bias=False)
        self.uneven = total % 2 == 1

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.pad(x, (0, 1, 0, 1)) if self.uneven else x)


class InvertedBottleneck(nn.Module):
    def __init__(self, inputs: int, stage: Stage, stride: int, nominal_side: int) -> None:
        super().__init__()
        wide = inputs * stage.expansion
        self.expands = stage.expansion > 1
        self.residual = stride == 1 and inputs == stage.channels
        if self.expands:
            self._expand_conv = nn.Conv2d(inputs, wide, 1, bias=False)
            self._bn0 = batch_norm(wide)
        self._depthwise_conv = SameConv(wide, wide, stage.kernel, stride, nominal_side, groups=wide)
        self._bn1 = batch_norm(wide)
        self._se_reduce = nn.Conv2d(wide, inputs // 4, 1)
        self._se_expand = nn.Conv2d(inputs // 4, wide, 1)
        self._project_conv = nn.Conv2d(wide, stage.channels, 1, bias=False)
        self._bn2 = batch_norm(stage.channels)

    def forward(self, x: Tensor) -> Tensor:
        wide = F.silu(self._bn0(self._expand_conv(x))) if self.expands else x
        wide = F.silu(self._bn1(self._depthwise_conv(wide)))
        gates = self._se_expand(F.silu(self._se_reduce(wide.mean((2, 3), keepdim=True)))).sigmoid()
        narrow = self._bn2(self._project_conv(wide * gates))
        return narrow + x if self.residual else narrow


class EfficientNetB7(nn.Module):
    """(B, 3, H, W) to four maps: 48, 80, 224 and 640 channels, at strides 4, 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self._conv_stem = SameConv(3, STEM_CHANNELS, 3, 2, NOMINAL_SIDE)
        self._bn0 = batch_norm(STEM_CHANNELS)
        self._blocks = nn.ModuleList()
        self.taps: list[int] = []
        channels, side = STEM_CHANNELS, NOMINAL_SIDE // 2
        for stage in STAGES:
            for stride in [stage.stride] + [1] * (stage.blocks - 1):
                self._blocks.append(InvertedBottleneck(channels, stage, stride, side))
                channels, side = stage.channels, math.ceil(side / stride)
            if stage.tapped:
                self.taps.append(len(self._blocks) - 1)

    def forward(self, images: Tensor) -> list[Tensor]:
        x = F.silu(self._bn0(self._conv_stem(images)))
        maps = []
        for index, block in enumerate(self._blocks):
            x = block(x)
            if index in self.taps:
                maps.append(x)
        return maps
