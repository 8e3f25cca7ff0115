"""The frozen first half of a ResNet-18, whose features give `gram` its loss."""

import copy
import hashlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from spcl.augment.views import MEAN, STD
from spcl.errors import UserError

UNUSED_PREFIXES = ("layer3.", "layer4.", "fc.")


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        return (change + self.downsample(maps)).relu()


class Features(nn.Module):
    """Has timm's key names. It is written out because importing timm takes longer than a small fit."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128, stride=2), Block(128, 128))
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor, depth: int = 3) -> list[Tensor]:
        """The first `depth` of the maps at 1/2, 1/4 and 1/8 of the size of `images`, (B, 3, H, W) in [0, 1]."""
        mean, std = images.new_tensor([MEAN, STD]).view(2, 3, 1, 1)
        stem = self.bn1(self.conv1((images - mean) / std)).relu()
        first = self.layer1(self.maxpool(stem))
        return [stem, first, self.layer2(first)] if depth == 3 else [stem, first][:depth]

    def folded(self) -> "Features":
        """A quicker copy, with batch norm folded into the convolutions."""
        copied = copy.deepcopy(self)
        for part in (copied, *copied.layer1):
            for convolution, norm in (("conv1", "bn1"), ("conv2", "bn2")):
                if hasattr(part, norm):
                    setattr(part, convolution, fuse_conv_bn_eval(getattr(part, convolution), getattr(part, norm)))
                    setattr(part, norm, nn.Identity())
        return copied.requires_grad_(False)


def digest_of_stem(network: nn.Module) -> str:
    """A hash of the first layer's weights, which identifies a network whatever it is called."""
    return hashlib.sha256(next(network.parameters()).detach().cpu().numpy().tobytes()).hexdigest()[:20]


def untrained_features() -> Features:
    """Random filters, always the same ones."""
    features = Features()
    generator = torch.Generator().manual_seed(0)
    for module in features.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu", generator=generator)
    return features


def imagenet_features(path: Path) -> Features:
    """Load the features from the safetensors file of a whole ResNet-18."""
    features = Features()
    try:
        saved = load_file(path)
        features.load_state_dict({key: saved[key] for key in saved if not key.startswith(UNUSED_PREFIXES)})
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(
            f"{path} does not hold a ResNet-18 ({error}). Delete its folder to download it again, "
            "or set gram_features=untrained."
        ) from error
    return features


def load_features(download: Path | None) -> Features:
    """From the store's folder of the download, which `gram_features=untrained` does without."""
    return imagenet_features(download / "model.safetensors") if download else untrained_features()
