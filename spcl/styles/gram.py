"""A small network, fitted to one painting, that repaints an image in one pass.

The scheme is that of Johnson et al., "Perceptual losses for real-time style transfer and
super-resolution" (2016), with ResNet-18's features in place of VGG's. The constants were set by eye.
"""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.data.packed import Pack
from spcl.errors import UserError
from spcl.files import replacing
from spcl.progress import progress
from spcl.styles.features import Features
from spcl.styles.views import central_squares, painting_view

SEED = 0
BATCH_SIZE = 4
LEARNING_RATE = 1e-2
PAINTING_SCALE = 2  # the painting's side over the images', which sets the size of the strokes
# Against the texture and colour terms, which weigh 1. With these at 1 too, strokes bury the object.
CONTENT_WEIGHT = 2.0
LAYOUT_WEIGHT = 5.0


def normalised_convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, padding_mode="reflect", bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(outputs, outputs))  # each image and channel by itself


class Painter(nn.Module):
    """Maps (B, 3, H, W) images in [0, 1] to repainted ones of the same shape and range."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = normalised_convolution(3, 16)
        self.halve = normalised_convolution(16, 32, kernel=4, stride=2)  # an even kernel shifts nothing
        self.roughen = nn.Conv2d(4, 32, 3, padding=1, padding_mode="reflect", bias=False)
        self.blocks = nn.ModuleList(
            nn.Sequential(normalised_convolution(32, 32), nn.ReLU(), normalised_convolution(32, 32)) for _ in range(2)
        )
        self.narrow = normalised_convolution(32, 16)
        self.leave = nn.Conv2d(16, 3, 3, padding=1, padding_mode="reflect")

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        fine = self.enter(F.pad(images, (0, width % 2, 0, height % 2), mode="replicate")).relu()
        coarse = self.halve(fine).relu()  # (B, 32, H/2, W/2)
        # Strokes need something to start from where an image is flat. All images get the same grain.
        grain = torch.randn(1, 4, *coarse.shape[-2:], generator=torch.Generator().manual_seed(SEED))
        coarse = coarse + self.roughen(grain.to(coarse.device))
        for block in self.blocks:
            coarse = coarse + block(coarse)
        strokes = F.interpolate(self.narrow(coarse).relu(), scale_factor=2, mode="bilinear")
        return self.leave(fine + strokes).sigmoid()[..., :height, :width]


def gram_matrix(maps: Tensor) -> Tensor:
    """The mean over positions of the product of each pair of channels: (B, C, H, W) to (B, C, C)."""
    flat = maps.flatten(2)
    return flat @ flat.mT / flat.shape[-1]


def texture(maps: Tensor) -> Tensor:
    """The Gram matrix of centred maps. Uncentred, the channels' means would outweigh the strokes."""
    return gram_matrix(maps - maps.mean((2, 3), keepdim=True))


def relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    """Squared error as a share of `wanted`'s mean square, so one set of weights suits any features."""
    return (found - wanted).square().mean() / wanted.square().mean().clamp_min(1e-8)


def colour_moments(images: Tensor) -> Tensor:
    """(B, 4, 4): the means of the three colours and of their products, on a scale of -1 to 1."""
    return gram_matrix(torch.cat([2 * images - 1, torch.ones_like(images[:, :1])], dim=1))


def layout_error(painted: Tensor, images: Tensor) -> Tensor:
    """One minus the correlation of the two batches' brightness, averaged over images."""
    first, second = (F.avg_pool2d(batch.mean(1), 2).flatten(1) for batch in (painted, images))
    first, second = first - first.mean(1, keepdim=True), second - second.mean(1, keepdim=True)
    return 1 - F.cosine_similarity(first, second, eps=1e-4).mean()


class PaintingLoss:
    """How far repainted images are from the painting's textures and colours, and from their own content."""

    def __init__(self, features: Features, painting: Tensor) -> None:
        self.features = features
        self.grams = [texture(maps) for maps in features(painting)]
        self.colours = colour_moments(painting)

    def __call__(self, painted: Tensor, images: Tensor) -> Tensor:
        layers = self.features(painted)
        pairs = zip(layers, self.grams, strict=True)
        style = torch.stack([relative_error(texture(maps), gram) for maps, gram in pairs]).sum()
        colour = (colour_moments(painted) - self.colours).square().sum((1, 2)).mean()
        content = relative_error(layers[1], self.features(images)[1])
        return style + colour + CONTENT_WEIGHT * content + LAYOUT_WEIGHT * layout_error(painted, images)


def fit_painter(
    train: Pack, painting: np.ndarray, features: Features, steps: int, device: torch.device, crop: int | None = None
) -> Painter:
    """Fit a `Painter` to an (H, W, 3) uint8 painting, on images drawn from `train` or on patches of side `crop`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(SEED)
        painter = Painter().to(device)
    style = painting_view(painting, PAINTING_SCALE * train.pixels.shape[-1], device)
    painting_loss = PaintingLoss(features.to(device), style)
    optimiser = torch.optim.Adam(painter.parameters())
    rng = np.random.default_rng(SEED)
    batches = rng.integers(len(train), size=(steps, BATCH_SIZE))
    for step, rows in enumerate(progress(batches, "fitting the style")):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / steps))
        images = central_squares(train, rows, device)
        if crop:
            top, left = rng.integers(images.shape[-1] - crop + 1, size=2).tolist()
            images = images[..., top : top + crop, left : left + crop]
        optimiser.zero_grad()
        painting_loss(painter(images), images).backward()
        optimiser.step()
    if not all(weight.isfinite().all() for weight in painter.parameters()):
        raise UserError("Fitting the style gave non-finite weights. Use another painting or gram_features.")
    return painter


def save_painter(painter: Painter, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(save(painter.state_dict()))


def load_painter(path: Path) -> Painter:
    painter = Painter()
    try:
        painter.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete its folder and run again.") from error
    return painter
