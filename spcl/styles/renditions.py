"""The views that teach a new classifier to know its classes in pictures that are no photographs.

Images are (B, 3, S, S) and masks (B, 1, S, S), both in [0, 1]. Each image's seed decides its view.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from spcl.augment.appearance import smooth
from spcl.augment.drawings import Dice, draw_images, pixel_places, sample_at, soften, usable
from spcl.styles.retexture import overlay, remove_grain, tile

MOST_SHRINKING, MOST_TURN = 2.3, 0.25  # a factor, and radians
MOST_GRAIN = 0.8


def photograph(images: Tensor, masks: Tensor, textures: Tensor, seeds: Tensor) -> Tensor:
    return images


def drawing(images: Tensor, masks: Tensor, textures: Tensor, seeds: Tensor) -> Tensor:
    """Some are soft or faint, as a drawing is once it has been scanned and shrunk."""
    dice = Dice(seeds + 1)
    softened = soften(draw_images(images, masks, seeds), dice.between(-0.5, 1).clamp(min=0.01))
    return 1 - (1 - softened) * dice.between(0.5, 1.5).clamp(max=1)


def clip_art(images: Tensor, masks: Tensor, textures: Tensor, seeds: Tensor) -> Tensor:
    """The object alone on white: smooth, in other colours, and often outlined."""
    dice, images = Dice(seeds), remove_grain(remove_grain(images, 3, 0.02), 2, 0.02)
    grey = images.mean(1, keepdim=True)
    light = (grey - grey.mean((2, 3), keepdim=True)) * dice.between(0.6, 1.6) + dice.between(0.4, 0.75)
    hues = (images - grey) * dice.between(0, 2.5) + dice.between(-0.3, 0.3, (3, 1, 1)) * dice.chance(0.7)
    figure = ((smooth(masks, 3) - 0.5) * 12 + 0.5).clamp(0, 1).where(usable(masks), 1)
    edge = smooth(figure, 1)
    ink = (4 * edge * (1 - edge) * dice.between(-0.3, 1.3)).clamp(0, 1)
    return torch.ones_like(images).lerp((light + hues).clamp(0, 1), figure) * (1 - ink)


def painting(images: Tensor, masks: Tensor, textures: Tensor, seeds: Tensor) -> Tensor:
    return overlay(images, textures, Dice(seeds).between(0, MOST_GRAIN)[..., 0, 0]).clamp(0, 1)


def scribble(images: Tensor, masks: Tensor, textures: Tensor, seeds: Tensor) -> Tensor:
    """A drawing of nothing. Without these, the plainest class takes every picture that the model cannot read."""
    return draw_images(smooth(images.flip(2), 4), masks.mT.flip(3), seeds)


# The kind of view at each place in a batch, over and over.
KINDS = (
    *(photograph, drawing, clip_art, drawing, painting, drawing, photograph, scribble),
    *(drawing, clip_art, drawing, photograph, drawing, painting, clip_art, drawing),
)


def is_kind(kind: Callable[..., Tensor], mine: slice, like: Tensor) -> Tensor:
    """(B,), for a process's share of a batch, on the device of `like`."""
    places = torch.arange(mine.start, mine.stop, device=like.device) % len(KINDS)
    return torch.stack([places == place for place, each in enumerate(KINDS) if each is kind]).any(dim=0)


def render(images: Tensor, masks: Tensor, seeds: Tensor, mine: slice) -> tuple[Tensor, Tensor, Tensor]:
    """For a process's share of a batch: the photographs and masks as they are now placed, and their views."""
    without_objects = images.lerp(images.mean((2, 3), keepdim=True), masks)
    grounds, textures = (tile(each.roll(1, 0)[mine], seeds[mine]) for each in (without_objects, images))
    seeds, places = seeds[mine], range(mine.start, mine.stop)
    # Photographs stay as they are, since the size of a texture may be what tells two classes apart.
    moved, stays = _move_away(images[mine], masks[mine], grounds, Dice(seeds + 2)), is_kind(photograph, mine, seeds)
    pairs = zip((images, masks), moved, strict=True)
    images, masks = (before[mine].where(stays[:, None, None, None], after) for before, after in pairs)
    views = torch.empty_like(images)
    for kind in dict.fromkeys(KINDS):
        if rows := [row for row, place in enumerate(places) if KINDS[place % len(KINDS)] is kind]:
            parts = (torch.stack([each[row] for row in rows]) for each in (images, masks, textures, seeds))
            for row, view in zip(rows, kind(*parts), strict=True):
                views[row] = view
    return images, masks, views


def _move_away(images: Tensor, masks: Tensor, grounds: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """Turn each image, and shrink half of them, so that a class of close-ups is also known from afar."""
    zoom = dice.between(2 - MOST_SHRINKING, MOST_SHRINKING).clamp(min=1)
    turn, (across, down) = dice.between(-MOST_TURN, MOST_TURN), pixel_places(images).split(1, dim=1)
    turned = torch.cat([across * turn.cos() - down * turn.sin(), across * turn.sin() + down * turn.cos()], dim=1)
    places = zoom * turned + (zoom - 1) * dice.between(-0.7, 0.7, (2, 1, 1))
    inside = smooth(sample_at(torch.ones_like(masks), places, "zeros"), 2)
    return grounds.lerp(sample_at(images, places, "border"), inside), sample_at(masks, places, "zeros")
