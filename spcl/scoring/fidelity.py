"""What fine-tuning costs in accuracy, estimated without labels, on training images that were held out."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.crops import crop, draw_boxes
from spcl.augment.views import normalise
from spcl.models.pretrained import Pretrained
from spcl.packs.packed import Pack
from spcl.packs.splits import SetAside
from spcl.randomness import generator

VIEWS, VIEWS_OF_EACH, LEAST_AREA, BATCH_SIZE = 500, 8, 0.25, 16
SHARPNESS = 3  # an answer is taken from a sharpened softmax, which varies less than the top class alone
NEIGHBOURS, NEIGHBOUR_TEMPERATURE = 200, 0.05
NEIGHBOUR_SHARE = 0.5  # of a head's loss that the nearest images show, as measured on models that have one
LEAST_CONFIDENCE = 0.85  # about what a good classifier gets right of a cleanly labelled test set
BLENDS = (0.25, 0.5, 0.75, 1)


def expected_loss(initial: Tensor, logits: Tensor) -> Tensor:
    """(N,) points of accuracy that are lost on each image, if `initial`'s logits give each class's true chance."""
    change = (SHARPNESS * initial).softmax(dim=1) - (SHARPNESS * logits).softmax(dim=1)
    return 100 * (initial.softmax(dim=1) * change).sum(dim=1)


def sharpening(logits: Tensor) -> float:
    """The least factor on `logits`, from 1 to 100, that gives the top class a mean chance of LEAST_CONFIDENCE.

    Most classifiers are right more often than their softmax says. Taken at its word, it makes a changed answer cheap.
    """
    factors = torch.logspace(0, 2, 200).tolist()

    def confidence(factor: float) -> float:
        return float((factor * logits).softmax(dim=1).amax(dim=1).mean())

    return factors[bisect_left(factors, LEAST_CONFIDENCE, hi=len(factors) - 1, key=confidence)]


def choose_blend(loss_at: Callable[[float], float], max_loss: float) -> tuple[float, float]:
    """The blend at which the loss reaches `max_loss`, or else the last of BLENDS, and the loss there."""
    before, lost_before = 0.0, 0.0
    for amount in BLENDS:
        if (lost := loss_at(amount)) > max_loss:
            return round(float(np.interp(max_loss, [lost_before, lost], [before, amount])), 2), max_loss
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
        self._factor = sharpening(self.initial) if self.has_head else 1  # the nearest image is no sure answer

    def logits(self, network: Pretrained, views: Tensor) -> Tensor:
        if self._neighbours is None:
            return self._pass(lambda images: network.outputs(images).logits, views)
        centre = self._neighbours.mean(dim=0)
        cosines = F.normalize(self._pass(network, views) - centre) @ F.normalize(self._neighbours - centre).T
        return cosines / NEIGHBOUR_TEMPERATURE

    def loss_of(self, network: Pretrained) -> Tensor:
        loss = expected_loss(self._factor * self.initial, self._factor * self.logits(network, self.views))
        return loss if self.has_head else loss / NEIGHBOUR_SHARE

    @torch.no_grad()
    def _pass(self, network: nn.Module | Callable, views: Tensor) -> Tensor:
        return torch.cat([network(normalise(part.to(self.device))) for part in views.split(BATCH_SIZE)])


def _views(pack: Pack, rows: np.ndarray, side: int) -> Tensor:
    """(N, 3, side, side) in [0, 1], always the same ones."""
    boxes = draw_boxes(pack.manifest.sizes[rows], LEAST_AREA, generator(0, "held-out views"))
    pixels, shapes = torch.from_numpy(pack.pixels[rows]), torch.from_numpy(pack.shapes[rows])
    return crop(pixels, torch.from_numpy(boxes), side, shapes).div_(255)
