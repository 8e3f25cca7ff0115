"""Drawn views of photographs: line drawings, filled silhouettes and flat-coloured cartoons.

Every image takes the same steps, and its seed decides what each contributes. So a view does not depend on its
batch, and the device never waits for the host. Images are (B, 3, S, S) and masks (B, 1, S, S), both in [0, 1].
"""

from math import pi, sqrt

import torch
from torch import Tensor
from torch.nn import functional as F

from spcl.augment.appearance import blur, smooth
from spcl.errors import UserError

SILHOUETTES, CARTOONS = 0.15, 0.35  # shares of the views. The rest are line drawings
USABLE_COVER = (0.03, 0.8)  # of the frame. Any other mask is unlikely to be an object's
CUT_OUT, INVERTED, HATCHED, RETRACED = 0.65, 0.05, 0.15, 0.3  # chances
STRETCH, BEND, WOBBLE = 0.08, 0.015, 0.004  # shares of the side
# The ranges are drawn from evenly. These are in pixels, at a side of 224.
SIDE, DETAIL, PEN, HATCH_SPACING = 224, (0.9, 2.3), (0.5, 1.35), (5, 10)
STROKE_STARTS = (0.01, 0.07)  # the share of the object's pixels that a line starts from
STROKE_STEPS, PAINTS, PALE = 12, 6, 0.7


class Dice:
    """Random numbers that depend only on each image's seed and on how many were taken before. They are hashes."""

    def __init__(self, seeds: Tensor) -> None:
        self.seeds, self.taken = seeds.long(), 0

    def between(self, low: float, high: float, shape: tuple[int, int, int] = (1, 1, 1)) -> Tensor:
        """(B, *shape)."""
        first, self.taken = self.taken, self.taken + shape[0] * shape[1] * shape[2]
        bits = _hash(_hash(self.seeds)[:, None] + torch.arange(first, self.taken, device=self.seeds.device))
        return (low + (high - low) * (bits >> 8) / 2**24).view(-1, *shape)

    def chance(self, probability: float) -> Tensor:
        return self.between(0, 1) < probability

    def field(self, channels: int, knots: int, side: int) -> Tensor:
        """(B, channels, side, side) that varies smoothly, from about −1 to 1."""
        line = torch.eye(knots, device=self.seeds.device)[None, None]
        spline = F.interpolate(line, (side, knots), mode="bicubic", align_corners=True)[0, 0]
        return spline @ self.between(-1, 1, (channels, knots, knots)) @ spline.T


@torch.no_grad()
def draw_images(images: Tensor, masks: Tensor | None = None, seeds: Tensor | None = None) -> Tensor:
    """A drawing of each image. Without a usable mask it shows the whole scene, and is never a silhouette.

    `seeds` (B,) are whole numbers that decide each drawing. By default they come from torch's generator.
    """
    side = images.shape[-1]
    if images.shape[1:] != (3, side, side) or (masks is not None and masks.shape != (len(images), 1, side, side)):
        raise UserError("To be drawn, images must be (B, 3, S, S), and any masks (B, 1, S, S).")
    dice = Dice(
        torch.randint(2**31, (len(images),), device=images.device) if seeds is None else seeds.to(images.device)
    )
    masks = torch.zeros_like(images[:, :1]) if masks is None else masks.float()
    kind, is_usable = dice.between(0, 1), usable(masks)
    is_silhouette, is_cartoon = (kind < SILHOUETTES) & is_usable, kind > 1 - CARTOONS
    is_cut_out = (dice.chance(CUT_OUT) & is_usable) | is_silhouette

    # People get proportions wrong, and cartoonists change them.
    places = pixel_places(images) * dice.between(1 - STRETCH, 1 + STRETCH, (2, 1, 1))
    places = places + 2 * BEND * dice.field(2, 4, side) + 2 * WOBBLE * dice.field(2, 16, side)
    images, masks = sample_at(images, places, "border"), smooth(sample_at(masks, places, "zeros"), 1)
    figure = ((masks - 0.5) * 4 + 0.5).clamp(0, 1).where(is_cut_out, 1)

    softened = soften(images, dice.between(*DETAIL))
    outline = ((masks > 0.5) & (_neighbours((masks > 0.5).float()) < 8) & is_usable).float()
    inside = (smooth(figure, 2) > 0.9).float()
    lines = torch.maximum(_strokes(softened, inside, dice), outline)
    ink = torch.maximum(_pen(lines, dice), _dark_spots(softened, dice) * inside)
    ink = torch.maximum(ink, _hatching(softened, figure, dice) * ~is_cartoon)
    ink = figure.where(is_silhouette, ink * ~(is_cartoon & dice.chance(0.25)))

    is_tinted = dice.between(0, 1) < 0.1 + 0.25 * is_cartoon
    paper = 1 - is_tinted * dice.between(0, 1, (3, 1, 1)) * (0.25 + 0.35 * is_cartoon)
    views = paper.lerp(_flat_colours(images, figure, dice), figure * is_cartoon)
    views = views.lerp(dice.chance(0.25) * dice.between(0, 0.4, (3, 1, 1)), ink)
    return (1 - views).where(dice.chance(INVERTED) & ~is_cartoon, views)


def cut_out(images: Tensor, masks: Tensor, dice: Dice) -> Tensor:
    """Most objects alone on white, or if they are pale on black. The rest, and any without a usable mask, stay."""
    figure = smooth(masks, 1).where(dice.chance(CUT_OUT) & usable(masks), 1)
    light = (images * figure).mean((1, 2, 3), keepdim=True) / figure.mean((1, 2, 3), keepdim=True)
    return (light < PALE).float().lerp(images, figure)


def _strokes(images: Tensor, inside: Tensor, dice: Dice) -> Tensor:
    """The longest and clearest edges within `inside`, one pixel wide."""
    down, across = torch.gradient(images.clamp(min=0.01).sqrt(), dim=(2, 3))  # the root brings out edges in shadow
    # The structure tensor (Di Zenzo 1986), as its trace and as a vector at twice the gradient's angle.
    energy = (across.square() + down.square()).sum(1, keepdim=True)
    doubled = torch.stack([(across.square() - down.square()).sum(1), 2 * (across * down).sum(1)], dim=1)
    angle = torch.atan2(doubled[:, 1:], doubled[:, :1]) / 2
    step = torch.cat([angle.cos(), angle.sin()], dim=1) * 2 / images.shape[-1]
    ahead, behind = (sample_at(energy, pixel_places(images) + each, "border") for each in (step, -step))
    ridges = ((energy > ahead) & (energy >= behind) & (energy > 1e-5)) * inside
    # Fur and foliage have edges in all directions, and a contour has one.
    coherence = smooth(doubled, 4).square().sum(1, keepdim=True).sqrt() / (smooth(energy, 4) + 1e-8)
    clarity = ridges * energy**0.25 * (0.3 + coherence)
    # Clarity spreads along each ridge and leaks from its ends, so short ones fade.
    share, lasting = ridges / _neighbours(ridges).clamp(min=3), clarity
    for _ in range(STROKE_STEPS):
        lasting = _neighbours(lasting) * share
    wanted = (dice.between(*STROKE_STARTS) * inside.sum((1, 2, 3), keepdim=True)).long()
    best = lasting.flatten(1).topk(int(STROKE_STARTS[1] * inside[0].numel()) + 1).values
    least = best.gather(1, wanted[:, 0, 0])[..., None, None]
    # As in Canny's hysteresis, a stroke starts where the edge is clearest, and follows it while it is fairly clear.
    strokes, paths = (lasting > least).float(), (clarity > 0.45 * least).float()
    for _ in range(2 * STROKE_STEPS):
        strokes = _neighbours(strokes).clamp_(max=1).mul_(paths)
    return strokes


def _pen(lines: Tensor, dice: Dice) -> Tensor:
    """Ink along thin `lines`. The pressure varies, the pen lifts, and some strokes are drawn twice."""
    side = lines.shape[-1]
    again = sample_at(lines, pixel_places(lines) + 0.025 * dice.field(2, 8, side), "zeros")
    lines = torch.maximum(lines, again * (dice.field(1, 5, side) > 0) * dice.chance(RETRACED))
    width = dice.between(*PEN)
    pressure = 1 + dice.between(0, 0.6) * dice.field(1, 10, side)
    nearness = soften(lines, width) * (sqrt(2 * pi) * width * side / SIDE).clamp(min=1)  # 1 on a straight line
    return ((nearness * pressure - 0.55) * 3 * width + 0.5).clamp(0, 1)


def _dark_spots(images: Tensor, dice: Dice) -> Tensor:
    """Small patches that are far darker than their surroundings, such as eyes, which people fill in."""
    grey = images.mean(1, keepdim=True)
    darkness = 1 - (grey + 0.05) / (smooth(grey, 5 * grey.shape[-1] / SIDE) + 0.05)
    return ((darkness - dice.between(0.3, 0.6)) * 20).clamp(0, 1)


def _hatching(images: Tensor, figure: Tensor, dice: Dice) -> Tensor:
    """Parallel strokes over the darker parts of the figure."""
    grey, places, angle = images.mean(1, keepdim=True), pixel_places(images), dice.between(0, pi)
    mean = (grey * figure).sum((2, 3), keepdim=True) / figure.sum((2, 3), keepdim=True).clamp(min=1)
    along = places[:, :1] * angle.cos() + places[:, 1:] * angle.sin() + 0.03 * dice.field(1, 8, grey.shape[-1])
    stripes = (3 * (pi * SIDE * along / dice.between(*HATCH_SPACING)).sin() - 1.5).clamp(0, 1)
    return stripes * figure * (grey < dice.between(0.5, 0.9) * mean) * dice.chance(HATCHED)


def _flat_colours(images: Tensor, figure: Tensor, dice: Dice) -> Tensor:
    """The figure in a few paints, found by k-means, and then made brighter and bolder."""
    images = smooth(images, 1.5 * images.shape[-1] / SIDE)
    pixels, weights = images[..., ::4, ::4].flatten(2), figure[..., ::4, ::4].flatten(2) + 1e-6  # (B, 3 or 1, N)
    mean = (pixels * weights).sum(2, keepdim=True) / weights.sum(2, keepdim=True)
    paints = mean.mT + dice.between(-0.2, 0.2, (1, PAINTS, 1))[:, 0] + dice.between(-0.05, 0.05, (1, PAINTS, 3))[:, 0]
    unused = 10 * (torch.arange(PAINTS, device=images.device)[:, None] > dice.between(2, PAINTS)[:, 0])

    def shares(colours: Tensor) -> Tensor:
        nearness = 2 * paints @ colours - paints.square().sum(2, keepdim=True) - unused
        return (nearness == nearness.amax(1, keepdim=True)).float()

    for _ in range(4):
        members = shares(pixels) * weights
        paints = (members @ pixels.mT + 1e-3 * paints) / (members.sum(2, keepdim=True) + 1e-3)
    grey = paints.mean(2, keepdim=True)
    light = (grey - mean.mean(1, keepdim=True)) * dice.between(0.8, 1.8)[:, 0] + dice.between(0.45, 0.8)[:, 0]
    hues = (paints - grey) * dice.between(1, 3)[:, 0] + dice.between(-0.3, 0.3, (1, 1, 3))[:, 0] * dice.chance(0.5)[
        :, 0
    ]
    hues = hues + dice.between(-0.5, 0.5, (1, PAINTS, 3))[:, 0] * (dice.between(0, 1, (1, PAINTS, 1))[:, 0] < 0.3)
    regions = smooth(shares(images.flatten(2)).unflatten(2, images.shape[2:]), 2 * images.shape[-1] / SIDE)
    flat = ((light + hues).clamp(0, 1).mT @ (30 * regions.flatten(2)).softmax(dim=1)).view(images.shape)
    shading = dice.chance(0.4) * 0.15 * dice.field(1, 6, images.shape[-1])
    return (flat + shading).clamp(0, 1)


def usable(masks: Tensor) -> Tensor:
    cover = masks.mean((1, 2, 3), keepdim=True)
    return (cover > USABLE_COVER[0]) & (cover < USABLE_COVER[1])


def soften(images: Tensor, sigmas: Tensor) -> Tensor:
    return blur(images.contiguous(), sigmas[:, 0, 0] * images.shape[-1] / SIDE)


def _neighbours(maps: Tensor) -> Tensor:
    """The sum over each pixel and the eight around it."""
    padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]


def pixel_places(images: Tensor) -> Tensor:
    """(1, 2, S, S): how far across and down each pixel is, from −1 to 1."""
    axis = (2 * torch.arange(images.shape[-1], device=images.device) + 1) / images.shape[-1] - 1
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy"))[None]


def sample_at(images: Tensor, places: Tensor, padding: str) -> Tensor:
    return F.grid_sample(images, places.permute(0, 2, 3, 1), padding_mode=padding, align_corners=False)


def _hash(numbers: Tensor) -> Tensor:
    """32 well-mixed bits of each number."""
    for _ in range(2):
        numbers = ((numbers >> 16) ^ numbers) * 0x45D9F3B & 0xFFFFFFFF
    return (numbers >> 16) ^ numbers
