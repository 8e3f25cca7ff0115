"""What fine-tuning costs in accuracy, estimated without labels, on training images that were held out."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.crops import crop, draw_boxes
from spcl.augment.views import normalise
from spcl.data.packed import Pack
from spcl.data.splits import SetAside
from spcl.models.pretrained import Pretrained
from spcl.randomness import generator

VIEWS, VIEWS_OF_EACH, LEAST_AREA, BATCH_SIZE = 500, 8, 0.25, 16
SHARPNESS = 3  # an answer is taken from a sharpened softmax, which varies less than the top class alone
NEIGHBOURS, NEIGHBOUR_TEMPERATURE = 200, 0.05
MOST_LOSS = 2.5  # points of accuracy that `blend=auto` gives up
BLENDS = (0.25, 0.5, 0.75, 1)


def expected_loss(initial: Tensor, logits: Tensor) -> Tensor:
    """(N,) points of accuracy that are lost on each image, if `initial`'s logits give each class's true chance."""
    change = (SHARPNESS * initial).softmax(dim=1) - (SHARPNESS * logits).softmax(dim=1)
    return 100 * (initial.softmax(dim=1) * change).sum(dim=1)


def choose_blend(loss_at: Callable[[float], float], blends: Sequence[float] = BLENDS) -> tuple[float, float]:
    """The blend at which the loss reaches MOST_LOSS, or else the last of `blends`, and the loss there."""
    before, lost_before = 0.0, 0.0
    for amount in blends:
        if (lost := loss_at(amount)) > MOST_LOSS:
            return round(float(np.interp(MOST_LOSS, [lost_before, lost], [before, amount])), 2), MOST_LOSS
        before, lost_before = amount, lost
    return before, lost_before


class HeldOut:
    """Views of the held-out images, and the initial model's answers to them.

    A model without a head answers with the nearest of some training images, by its initial features.
    """

    def __init__(self, pack: Pack, aside: SetAside, initial: Pretrained, side: int, device: torch.device) -> None:
        aside.require_some()
        self.images, self.device = len(aside.rows), device
        trained_on = np.setdiff1d(np.arange(len(pack)), aside.rows)
        rows = np.resize(aside.rows, min(VIEWS, VIEWS_OF_EACH * self.images))
        self.paths = [pack.manifest.paths[row] for row in rows]
        self.views = _views(pack, rows, side)
        self._neighbours = None
        with torch.no_grad():
            self.has_head = initial.outputs(self.views[:1].to(device)).logits is not None
        if not self.has_head:
            self._neighbours = self._pass(initial, _views(pack, trained_on[:NEIGHBOURS], side))
        self.initial = self.logits(initial, self.views)

    def logits(self, network: Pretrained, views: Tensor) -> Tensor:
        if self._neighbours is None:
            return self._pass(lambda images: network.outputs(images).logits, views)
        centre = self._neighbours.mean(dim=0)
        cosines = F.normalize(self._pass(network, views) - centre) @ F.normalize(self._neighbours - centre).T
        return cosines / NEIGHBOUR_TEMPERATURE

    def loss_of(self, network: Pretrained) -> Tensor:
        return expected_loss(self.initial, self.logits(network, self.views))

    @torch.no_grad()
    def _pass(self, network: nn.Module | Callable, views: Tensor) -> Tensor:
        return torch.cat([network(normalise(part.to(self.device))) for part in views.split(BATCH_SIZE)])


def _views(pack: Pack, rows: np.ndarray, side: int) -> Tensor:
    """(N, 3, side, side) in [0, 1], always the same ones."""
    boxes = draw_boxes(pack.manifest.sizes[rows], LEAST_AREA, generator(0, "held-out views"))
    pixels, shapes = torch.from_numpy(pack.pixels[rows]), torch.from_numpy(pack.shapes[rows])
    return crop(pixels, torch.from_numpy(boxes), side, shapes).div_(255)
