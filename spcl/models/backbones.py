"""Networks that are trained from nothing, from images (B, 3, H, W) to pooled features (B, width)."""

from collections import OrderedDict
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from spcl.config.backbones import SIZES, TIMM, Architecture

SMALL_WIDTHS = (16, 32, 64, 128)


def build_backbone(architecture: str | Architecture) -> tuple[nn.Module, int]:
    """An untrained backbone and its width. A torchvision or timm network keeps its key names."""
    architecture = Architecture(architecture) if isinstance(architecture, str) else architecture
    name = architecture.name
    if name == "small":
        return _small_resnet(), SMALL_WIDTHS[-1]
    if name.startswith(TIMM):
        from spcl.models.sources import from_timm  # timm and torchvision take seconds to import

        return from_timm.build_untrained(architecture)
    import torchvision

    network = torchvision.models.get_model(name)
    network.fc = nn.Identity()
    return network, SIZES[name].width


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
