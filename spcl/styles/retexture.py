"""The views of `distil`: an image's light and dark, under the colours and texture of another.

Most of them get that texture by a few steps of style transfer (Gatys et al. 2016), which bends it along the image's
contours. The others have it laid on top, which costs nothing and keeps its pattern whole.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.appearance import LUMA, smooth
from spcl.devices import autocast
from spcl.styles.features import Features
from spcl.styles.gram import texture

# Lengths are in pixels. The ranges are drawn from evenly.
TILE_SIDE, TILE_SHIFT, TILE_ZOOM, TILE_TURN = (32, 102), (-0.15, 0.15), (0.65, 1.3), (-0.5, 0.5)
LEAST_CONTRAST, MID_TONES = 0.12, (0.25, 0.75)  # so that a plain or dark texture does not hide the image
GRAIN_SIGMA, GRAIN_CONTRAST, GRAIN_STRENGTH = 4, (0.04, 0.14), (0.5, 1.3)
TRANSFER_STEPS, TRANSFER_RATE, TRANSFER_NOISE, LAYOUT_WEIGHT = 6, 0.05, 0.02, 50
TRANSFERRED, TURNS = 3, 4  # so many views, of every so many
STYLE_SIDE = 128  # of the part of a texture that its statistics are taken from


class Retexture(nn.Module):
    def __init__(self, features: Features, in_bf16: bool = False) -> None:
        super().__init__()
        self.features, self.dtype = features.folded(), torch.bfloat16 if in_bf16 else torch.float32

    @torch.no_grad()
    def forward(self, images: Tensor, donors: Tensor | None = None, seeds: Tensor | None = None) -> Tensor:
        """`images` (B, 3, H, W) in [0, 1], each with the texture of its `donor`: by default the image before it.

        `seeds` (B,) are whole numbers that decide each view. By default they are drawn from torch's generator.
        """
        seeds = torch.randint(2**24, (len(images),)) if seeds is None else seeds
        return self.paint(images, tile(images.roll(1, 0) if donors is None else donors, seeds), seeds)

    @torch.no_grad()
    def paint(self, images: Tensor, textures: Tensor, seeds: Tensor) -> Tensor:
        """An image's seed also decides whether it gets style transfer."""
        views = overlay(images, textures, _between(GRAIN_STRENGTH, _draw(seeds + 1, 1).to(images)))
        if (chosen := (seeds.cpu() % TURNS < TRANSFERRED).nonzero()[:, 0]).numel():
            noise = _draw(seeds.cpu()[chosen] + 2, *images.shape[1:]).to(images)
            views[chosen] = self._transfer(images[chosen], textures[chosen], (2 * noise - 1) * 3**0.5 * TRANSFER_NOISE)
        return views.clamp_(0, 1)

    def _transfer(self, images: Tensor, textures: Tensor, noise: Tensor) -> Tensor:
        wanted = self._statistics(textures[..., :STYLE_SIDE, :STYLE_SIDE])
        recoloured = match_colours(images, textures)
        views = (recoloured + noise).requires_grad_()
        optimiser = torch.optim.Adam([views], TRANSFER_RATE, (0.6, 0.9))
        for _ in range(TRANSFER_STEPS):
            with torch.enable_grad():
                pairs = zip(self._statistics(views), wanted, strict=True)
                loss = sum(((a - b).square().sum(1) / b.square().sum(1).clamp(min=1e-8)).sum() for a, b in pairs)
                moved = smooth((views - recoloured).to(self.dtype), 3).float()
                loss += LAYOUT_WEIGHT * moved.square().mean((1, 2, 3)).sum()
                (gradient,) = torch.autograd.grad(loss, views)
            # Or the first steps would add only the finest grain.
            views.grad = gradient + 2 * smooth(gradient.to(self.dtype), 1)
            optimiser.step()
        return views.detach()

    def _statistics(self, images: Tensor) -> list[Tensor]:
        """Each (B, …): the means and covariances of the first two layers' channels."""
        with autocast(images.device, self.dtype):
            layers = self.features(images.contiguous(memory_format=torch.channels_last), depth=2)
            return [each.flatten(1).float() for maps in layers for each in _moments(maps)]


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The channels' means and covariances. Channels stay last in memory, which halves the time of a transfer."""
    places = maps.permute(0, 2, 3, 1).flatten(1, 2)
    mean = places.mean(dim=1, keepdim=True)
    centred = places - mean
    return mean, (centred.mT @ centred).float() / places.shape[1]


def tile(images: Tensor, seeds: Tensor) -> Tensor:
    """A piece from near the middle of each image, mirrored to fill the frame, so that none of its shape is left."""
    height, width = images.shape[-2:]
    side, zoom, turn, *places = _draw(seeds, 7).to(images).T[..., None, None]
    side, zoom, turn = _between(TILE_SIDE, side), _between(TILE_ZOOM, zoom), _between(TILE_TURN, turn)
    down, across = torch.arange(height, device=images.device)[:, None], torch.arange(width, device=images.device)
    turned = (across * turn.cos() + down * turn.sin(), down * turn.cos() - across * turn.sin())
    grid = [
        2 * (((axis * zoom + 2 * side * phase) % (2 * side) - side).abs() - side / 2) / length
        + 2 * _between(TILE_SHIFT, shift)
        for axis, length, phase, shift in zip(turned, (width, height), places[:2], places[2:], strict=True)
    ]
    return F.grid_sample(images, torch.stack(grid, dim=-1), padding_mode="reflection", align_corners=False)


def overlay(images: Tensor, textures: Tensor, strengths: Tensor) -> Tensor:
    """The fine grain of `textures`, on `images` without their own. `strengths` is (B, 1)."""
    grain = textures - smooth(textures, GRAIN_SIGMA)
    contrast = grain.std((1, 2, 3), keepdim=True)
    grain *= strengths[..., None, None] * contrast.clamp(*GRAIN_CONTRAST) / (contrast + 1e-3)
    return match_colours(remove_grain(images), textures) + grain


def match_colours(images: Tensor, textures: Tensor) -> Tensor:
    """Give each image's pixels the mean and the covariance of its texture's."""
    identity = torch.eye(3, device=images.device)
    own, wanted = texture(images) + 2e-3 * identity, texture(textures) + 1e-4 * identity
    wanted += (LEAST_CONTRAST**2 - wanted.mean((1, 2), keepdim=True)).clamp(min=0)
    centred = (images - images.mean((2, 3), keepdim=True)).flatten(2)
    matched = (_power(wanted, 0.5) @ _power(own, -0.5) @ centred).view(images.shape)
    return matched + textures.mean((2, 3), keepdim=True).clamp(*MID_TONES)


def remove_grain(images: Tensor, sigma: float = 2, least_variance: float = 0.01) -> Tensor:
    """The guided filter of He et al. (2010), which smooths all but strong edges."""
    grey = (images * images.new_tensor(LUMA)[:, None, None]).sum(dim=1, keepdim=True)
    mean_grey, mean = smooth(grey, sigma), smooth(images, sigma)
    variance = smooth(grey.square(), sigma) - mean_grey.square()
    slope = (smooth(grey * images, sigma) - mean_grey * mean) / (variance + least_variance)
    return smooth(slope, sigma / 2) * grey + smooth(mean - slope * mean_grey, sigma / 2)


def _power(covariances: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(covariances)
    return vectors * values.clamp(min=1e-9)[:, None] ** exponent @ vectors.mT


def _draw(seeds: Tensor, *shape: int) -> Tensor:
    """(B, *shape) in [0, 1). Each image has its own generator, so its view does not depend on its batch."""
    return torch.stack(
        [torch.rand(shape, generator=torch.Generator().manual_seed(int(seed))) for seed in seeds.tolist()]
    )


def _between(limits: tuple[float, float], shares: Tensor) -> Tensor:
    return limits[0] + (limits[1] - limits[0]) * shares
