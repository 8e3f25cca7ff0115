"""Chooses the fastest way to make a 3 × 3 convolution on a CPU."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.models import winograd

# With fewer, torch's own is as fast
FEWEST_CHANNELS = 64
FEWEST_TILES: dict[tuple[int, ...], int] = {(1, 1): 32, (2, 2): 128}  # by stride


def use_fast_convolutions(network: nn.Module) -> None:
    """Change the class of each convolution that may gain. ARM is not measured, and keeps torch's own."""
    for module in network.modules() if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") else ():
        if type(module) is nn.Conv2d and module.in_channels >= FEWEST_CHANNELS:
            is_plain = (module.groups, module.dilation, module.padding_mode) == (1, (1, 1), "zeros")
            if is_plain and (module.kernel_size, module.padding) == ((3, 3), (1, 1)) and module.stride in FEWEST_TILES:
                module.__class__ = FastConv2d


class FastConv2d(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
        if is_traced or not (maps.is_cpu and maps.dim() == 4):
            return super().forward(maps)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else maps.dtype
        if dtype == torch.bfloat16 and max(maps.shape[2:]) <= 2:
            outputs = convolve_densely(maps, self.weight.to(dtype), self.stride[0])
        elif dtype == torch.float32 and self._gains_by_winograd(maps):
            outputs = winograd.convolve(maps, self.weight, self.stride)
        else:
            return super().forward(maps)
        return outputs if self.bias is None else outputs.add_(self.bias[:, None, None])

    def _gains_by_winograd(self, maps: Tensor) -> bool:
        """With AVX-512 it gained on the smallest maps, and lost on others."""
        tiles = len(maps) * math.prod(math.ceil(side / winograd.TILE / self.stride[0]) for side in maps.shape[2:])
        return tiles >= FEWEST_TILES[self.stride] and torch.backends.cpu.get_cpu_capability() == "AVX2"


def convolve_densely(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """`F.conv2d` with a padding of 1 as one linear layer, for maps of up to 2 × 2, where most taps meet padding.

    In bf16 on one pixel with a stride of 2, torch 2.14's own also gives those taps a wrong gradient.
    """
    height, width = maps.shape[2:]
    rows, columns = range(0, height, stride), range(0, width, stride)
    taps = weight.permute(0, 2, 3, 1)  # (K, 3, 3, C)
    seen = [taps[:, 1 - y : 1 - y + height, 1 - x : 1 - x + width] for y in rows for x in columns]
    outputs = F.linear(maps.permute(0, 2, 3, 1).flatten(1), torch.cat(seen).flatten(1))
    return outputs.unflatten(1, (len(rows), len(columns), -1)).permute(0, 3, 1, 2)
