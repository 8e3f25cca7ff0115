"""Networks that are trained from nothing, from images (B, 3, H, W) to pooled features (B, width)."""

from collections import OrderedDict
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.config.backbones import SIZES, TIMM, Architecture
from spcl.models.pretrained import RUN_ERRORS

SMALL_WIDTHS = (16, 32, 64, 128)


def build_backbone(architecture: str | Architecture) -> tuple[nn.Module, int]:
    """An untrained backbone and its width. A torchvision or timm network keeps its key names."""
    architecture = Architecture(architecture) if isinstance(architecture, str) else architecture
    name = architecture.name
    if name == "small":
        return _small_resnet(), SMALL_WIDTHS[-1]
    import torchvision  # it and timm take seconds to import

    if name in SIZES:
        network = torchvision.models.get_model(name)
        network.fc = nn.Identity()
        return network, SIZES[name].width
    from timm.layers import DropPath

    from spcl.models.sources import from_timm, from_torchvision

    if name.startswith(TIMM):
        network = from_timm.create(name, {"num_classes": 0, **from_timm.options_for(architecture)})
    else:
        network = from_torchvision.create(name)
    for module in network.modules():
        # Dropout's draws would not derive from the seed, so no run could resume exactly.
        if isinstance(module, DropPath):
            module.drop_prob = 0
        elif isinstance(module, nn.Dropout | torchvision.ops.StochasticDepth):
            module.p = 0
        elif isinstance(module, nn.AvgPool2d) and not module.padding:
            module.count_include_pad = False  # see `ResidualBlock`
    with torch.no_grad():
        side = architecture.side or (network.pretrained_cfg["input_size"][-1] if name.startswith(TIMM) else 224)
        width = network.eval()(torch.zeros(1, 3, side, side)).shape[1]
    return network.train(), width


@cache
def can_run(architecture: Architecture) -> bool:
    try:
        build_backbone(architecture)
    except RUN_ERRORS:
        return False
    return True


@cache
def is_transformer(name: str) -> bool:
    """Whether it has attention, and no batch norm."""
    from spcl.models.sources.state_dicts import outline

    kinds = {type(module).__name__ for module in outline(name, "{}", 1000).modules()}
    return any("Attention" in kind for kind in kinds) and not any("BatchNorm" in kind for kind in kinds)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _normalised_convolution(inputs, outputs, 3, stride)
        self.second = _normalised_convolution(outputs, outputs, 3, 1)
        # A strided 1×1 convolution would see one pixel in four, and in so shallow a network that grid
        # dominates both features and sensitivity maps. So the shortcut pools first, as in ResNet-D.
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            # There is no padding, but with count_include_pad inductor gets the gradient of an odd-sized map wrong.
            pool = nn.AvgPool2d(stride, ceil_mode=True, count_include_pad=False)
            self.shortcut = nn.Sequential(pool, _normalised_convolution(inputs, outputs, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        return F.relu_(self.second(F.relu_(self.first(features))).add_(self.shortcut(features)))


def _normalised_convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


def _small_resnet() -> nn.Sequential:
    first = SMALL_WIDTHS[0]
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        stem=_normalised_convolution(3, first, 3, 2), relu=nn.ReLU(inplace=True), layer1=ResidualBlock(first, first, 1)
    )
    for number, (inputs, outputs) in enumerate(pairwise(SMALL_WIDTHS), 2):
        layers[f"layer{number}"] = ResidualBlock(inputs, outputs, 2)
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers)
