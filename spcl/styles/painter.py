"""The network that `gram` fits to one painting, and that repaints an image in one pass.

Large images take two brushes: a broad one lays strokes on a shrunken copy, and a fine one sharpens them at full size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.styles.views import resize

SEED = 0
STROKE_SIDE = 72  # larger images get their strokes at this side, so that a stroke covers the same share of each


def normalised_convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, padding_mode="reflect", bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(outputs, outputs))  # each image and channel by itself


def resize_in_range(images: Tensor, side: int) -> Tensor:
    if images.shape[-1] == side:
        return images
    return resize(images, side, antialias=side < images.shape[-1]).clamp(0, 1)


def shrink(images: Tensor) -> Tensor:
    return resize_in_range(images, min(images.shape[-1], STROKE_SIDE))


class Brush(nn.Module):
    """Maps (B, inputs, H, W) to the logits of (B, 3, H, W) colours. Its marks have a fixed size in pixels."""

    def __init__(self, inputs: int, width: int, blocks: int, grainy: bool) -> None:
        super().__init__()
        wide = 2 * width
        self.enter = normalised_convolution(inputs, width)
        self.halve = normalised_convolution(width, wide, kernel=4, stride=2)  # an even kernel shifts nothing
        self.roughen = nn.Conv2d(4, wide, 3, padding=1, padding_mode="reflect", bias=False) if grainy else None
        self.blocks = nn.ModuleList(
            nn.Sequential(normalised_convolution(wide, wide), nn.ReLU(), normalised_convolution(wide, wide))
            for _ in range(blocks)
        )
        self.narrow = normalised_convolution(wide, width)
        self.leave = nn.Conv2d(width, 3, 3, padding=1, padding_mode="reflect")

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        fine = self.enter(F.pad(images, (0, width % 2, 0, height % 2), mode="replicate")).relu()
        coarse = self.halve(fine).relu()  # (B, wide, H/2, W/2)
        if self.roughen is not None:
            # Strokes need something to start from where an image is flat. All images get the same grain.
            grain = torch.randn(1, 4, *coarse.shape[-2:], generator=torch.Generator().manual_seed(SEED))
            coarse = coarse + self.roughen(grain.to(coarse.device))
        for block in self.blocks:
            coarse = coarse + block(coarse)
        strokes = F.interpolate(self.narrow(coarse).relu(), scale_factor=2, mode="bilinear")
        return self.leave(fine + strokes)[..., :height, :width]


class Painter(nn.Module):
    """Maps (B, 3, S, S) images in [0, 1] to repainted ones of the same shape and range."""

    def __init__(self) -> None:
        super().__init__()
        self.broad = Brush(3, width=16, blocks=2, grainy=True)
        self.fine = Brush(6, width=8, blocks=1, grainy=False)  # with grain it adds speckle, not edges
        for weight in self.fine.leave.parameters():
            nn.init.zeros_(weight)  # the fit starts from the strokes as they are

    def forward(self, images: Tensor) -> Tensor:
        strokes = self.lay_strokes(images)
        return self.add_detail(strokes, images) if images.shape[-1] > STROKE_SIDE else strokes

    def lay_strokes(self, images: Tensor) -> Tensor:
        """A painting of the images' size, made at no more than `STROKE_SIDE` and so blurred above it."""
        return resize_in_range(self.broad(shrink(images)).sigmoid(), images.shape[-1])

    def add_detail(self, strokes: Tensor, images: Tensor) -> Tensor:
        """Sharpen enlarged strokes, with the images' outlines and the painting's brushwork."""
        return (strokes.logit(eps=0.01) + self.fine(torch.cat([strokes, images], dim=1))).sigmoid()
