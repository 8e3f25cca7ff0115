"""An epoch's batches. All its random choices are drawn first, and go to the device at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from spcl.config.methods import Phase
from spcl.data.batches import Batches
from spcl.errors import UserError
from spcl.objectives.prototypes import Prototypes
from spcl.randomness import generator
from spcl.training.learners.base import Learner, Step


@dataclass(frozen=True)
class Feed:
    learner: Learner
    packs: Mapping[str, Batches]
    counterfactual_labels: np.ndarray | None  # (N, 3)
    seed: int

    def rows(self, phase: Phase) -> np.ndarray:
        """The real images that a phase can train on."""
        manifest = self.packs["images"].pack.manifest
        return manifest.labelled_rows if phase.labels else np.arange(len(manifest))

    def steps_per_epoch(self, phase: Phase) -> int:
        images, batch_size = len(self.rows(phase)), self.learner.settings.batch_size
        if images < batch_size:
            raise UserError(f"{phase.title} has {images} images to train on. Lower batch_size (now {batch_size}).")
        return images // batch_size

    def steps(self, phase: Phase, epoch: int, clusterings: Sequence[Prototypes], first: int) -> Iterator[Step]:
        """From step `first` on."""
        images, rng = self.packs["images"], generator(self.seed, "batches", epoch)
        order, is_real = self._order(phase, rng)  # (steps, B) and (B,)
        sizes, shapes, labels = self._look_up(order, is_real)
        views = self._draw_views(phase, sizes, shapes, rng, epoch)
        tables = [order, labels, *views, rng.random(order.shape).argsort(axis=1)]
        tables += [_draw_ranks(prototypes, len(order), rng) for prototypes in clusterings]

        choices = zip(*(torch.from_numpy(table[first:]).to(images.device) for table in tables), strict=True)
        pixels = _fetch(images, order[first:, is_real])
        if phase.counterfactuals:
            pixels = map(_interleave, pixels, _fetch(self.packs["counterfactuals"], order[first:, ~is_real]))
        masks = _fetch(self.packs["masks"], order[first:]) if phase.shape_focused else repeat(None)
        real, count = torch.from_numpy(is_real).to(images.device), self.learner.view_count
        for batch, mask, (rows, classes, *drawn) in zip(pixels, masks, choices, strict=False):
            yield Step(rows, batch, mask, classes, real, tuple(drawn[:count]), drawn[count], tuple(drawn[count + 1 :]))

    def _order(self, phase: Phase, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Real images and counterfactuals alternate, so that every GPU and batch-norm group has both."""
        shape, rows = (self.steps_per_epoch(phase), self.learner.settings.batch_size), self.rows(phase)
        if not phase.counterfactuals:
            return np.resize(rng.permutation(rows), shape), np.ones(shape[1], bool)
        order, is_real = np.empty(shape, np.int64), np.arange(shape[1]) % 2 == 0
        half = generator(self.seed, "real half").permutation(rows)[: order[:, is_real].size]  # the same in every epoch
        for columns, source in ((is_real, half), (~is_real, np.arange(len(self.packs["counterfactuals"])))):
            order[:, columns] = np.resize(rng.permutation(source), order[:, columns].shape)
        return order, is_real

    def _look_up(self, order: np.ndarray, is_real: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The originals' sizes and the stored shapes, each (steps, B, 2), and the labels (steps, B, 3)."""
        sizes, shapes, labels = (np.empty((*order.shape, count), np.int64) for count in (2, 2, 3))
        pack, real, made = self.packs["images"].pack, order[:, is_real], order[:, ~is_real]
        sizes[:, is_real], shapes[:, is_real] = pack.manifest.sizes[real], pack.shapes[real]
        labels[:, is_real] = pack.manifest.labels[real][..., None]
        if made.size:
            assert self.counterfactual_labels is not None
            pack = self.packs["counterfactuals"].pack
            sizes[:, ~is_real], shapes[:, ~is_real] = pack.manifest.sizes[made], pack.shapes[made]
            labels[:, ~is_real] = self.counterfactual_labels[made]
        return sizes, shapes, labels

    def _draw_views(
        self, phase: Phase, sizes: np.ndarray, shapes: np.ndarray, rng: np.random.Generator, epoch: int
    ) -> list[np.ndarray]:
        views = self.learner.views
        tables = [views.draw(sizes.reshape(-1, 2), shapes.reshape(-1, 2), rng) for _ in range(self.learner.view_count)]
        if phase.shape_focused:  # by another generator, so that all else is as in the plain method
            apart = generator(self.seed, "backgrounds", epoch)
            focused = 1 if len(tables) == 1 or self.learner.settings.shapeaug_views == "one" else len(tables)
            tables[:focused] = [views.add_background(table, apart) for table in tables[:focused]]
        return [table.reshape(*sizes.shape[:2], -1) for table in tables]


def _draw_ranks(prototypes: Prototypes, steps: int, rng: np.random.Generator) -> np.ndarray:
    filled = prototypes.sizes.cpu().numpy() > 0
    ranks = np.full((steps, len(filled)), len(filled), np.int32)
    ranks[:, filled] = rng.permuted(np.tile(np.arange(filled.sum(), dtype=np.int32), (steps, 1)), axis=1)
    return ranks


def _fetch(pack: Batches, order: np.ndarray) -> Iterator[Tensor]:
    return (pixels for _, pixels in pack.fetch(list(np.ascontiguousarray(order))))


def _interleave(even: Tensor, odd: Tensor) -> Tensor:
    batch = even.new_empty(len(even) + len(odd), *even.shape[1:])
    batch[0::2], batch[1::2] = even, odd
    return batch
