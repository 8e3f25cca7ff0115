"""An epoch's batches. All its random choices are drawn first, and go to the device at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from spcl.config.methods import DRAWN, Phase
from spcl.errors import UserError
from spcl.objectives.prototypes import Prototypes
from spcl.packs.batches import Batches
from spcl.randomness import generator
from spcl.training.clustering import Clusterer
from spcl.training.learners.base import Learner, Step


@dataclass(frozen=True)
class Feed:
    learner: Learner
    packs: Mapping[str, Batches]
    counterfactual_labels: np.ndarray | None  # (N, 3)
    seed: int

    @cached_property
    def rows(self) -> np.ndarray:
        return self.learner.rows(self.packs["images"].pack.manifest)

    def steps_per_epoch(self, phase: Phase) -> int:
        images = len(self.rows)
        batch_size = self.learner.settings.batch_size
        if images < batch_size:
            raise UserError(f"{phase.title} has {images} images to train on. Lower batch_size (now {batch_size}).")
        return images // batch_size

    def steps(
        self, phase: Phase, epoch: int, clusterings: Sequence[Prototypes], first: int, predicted: Clusterer | None
    ) -> Iterator[Step]:
        """Yield an epoch's steps, from step `first` on. `predicted` has any silhouettes that the loss predicts."""
        images = self.packs["images"]
        rng = generator(self.seed, "batches", epoch)
        indices, is_real = self._draw_indices(phase, rng)  # (steps, B) and (B,)
        sizes, shapes, labels = self._look_up(indices, is_real)
        tables = [
            indices,
            labels,
            *self._draw_views(phase, sizes, shapes, rng, epoch),
            rng.random(indices.shape).argsort(axis=1),
        ]
        tables += [_draw_ranks(prototypes, len(indices), rng) for prototypes in clusterings]

        choices = zip(*(torch.from_numpy(table[first:]).to(images.device) for table in tables), strict=True)
        pixels = _fetch(images, indices[first:, is_real])
        if phase.counterfactuals:
            pixels = map(_interleave, pixels, _fetch(self.packs["counterfactuals"], indices[first:, ~is_real]))
        draws = DRAWN in phase.views(self.learner.settings)
        masks = _fetch(self.packs["masks"], indices[first:]) if phase.shape_focused or draws else repeat(None)
        # A separate generator leaves all other draws as they are without drawn views.
        seeds = generator(self.seed, "drawings", epoch).integers(2**31, size=indices.shape)
        drawings = torch.from_numpy(seeds[first:]).to(images.device) if draws else repeat(None)
        real = torch.from_numpy(is_real).to(images.device)
        count = self.learner.view_count
        silhouettes = predicted.silhouettes(indices[first:] * is_real) if predicted else repeat(None)
        for batch, mask, wanted, drawing, (rows, classes, *drawn) in zip(
            pixels, masks, silhouettes, drawings, choices, strict=False
        ):
            views, shuffle, ranks = tuple(drawn[:count]), drawn[count], tuple(drawn[count + 1 :])
            yield Step(rows, batch, mask, classes, real, views, shuffle, ranks, wanted, drawing)

    def _draw_indices(self, phase: Phase, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each step's rows. Real images alternate with counterfactuals, so every GPU and batch-norm group has both."""
        shape = (self.steps_per_epoch(phase), self.learner.settings.batch_size)
        if not phase.counterfactuals:
            rows = self.learner.shuffled_rows(self.packs["images"].pack.manifest, rng)
            return np.resize(rows, shape), np.ones(shape[1], bool)
        indices = np.empty(shape, np.int64)
        is_real = np.arange(shape[1]) % 2 == 0
        half = generator(self.seed, "real half").permutation(self.rows)[: indices[:, is_real].size]  # each epoch
        for columns, source in ((is_real, half), (~is_real, np.arange(len(self.packs["counterfactuals"])))):
            indices[:, columns] = np.resize(rng.permutation(source), indices[:, columns].shape)
        return indices, is_real

    def _look_up(self, indices: np.ndarray, is_real: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The originals' sizes and the stored shapes, each (steps, B, 2), and the labels (steps, B, 3)."""
        sizes, shapes, labels = (np.empty((*indices.shape, count), np.int64) for count in (2, 2, 3))
        pack = self.packs["images"].pack
        real, synthetic = indices[:, is_real], indices[:, ~is_real]
        sizes[:, is_real], shapes[:, is_real] = pack.manifest.sizes[real], pack.shapes[real]
        labels[:, is_real] = pack.manifest.labels[real][..., None]
        if synthetic.size:
            assert self.counterfactual_labels is not None
            pack = self.packs["counterfactuals"].pack
            sizes[:, ~is_real], shapes[:, ~is_real] = pack.manifest.sizes[synthetic], pack.shapes[synthetic]
            labels[:, ~is_real] = self.counterfactual_labels[synthetic]
        return sizes, shapes, labels

    def _draw_views(
        self, phase: Phase, sizes: np.ndarray, shapes: np.ndarray, rng: np.random.Generator, epoch: int
    ) -> list[np.ndarray]:
        views = self.learner.views
        tables = [views.draw(sizes.reshape(-1, 2), shapes.reshape(-1, 2), rng) for _ in range(self.learner.view_count)]
        if phase.shape_focused:  # a separate generator leaves all other draws as in the plain method
            apart = generator(self.seed, "backgrounds", epoch)
            focused = 1 if len(tables) == 1 or self.learner.settings.shapeaug_views == "one" else len(tables)
            tables[:focused] = [views.add_background(table, apart) for table in tables[:focused]]
        return [table.reshape(*sizes.shape[:2], -1) for table in tables]


def _draw_ranks(prototypes: Prototypes, steps: int, rng: np.random.Generator) -> np.ndarray:
    filled = prototypes.sizes.cpu().numpy() > 0
    ranks = np.full((steps, len(filled)), len(filled), np.int32)
    ranks[:, filled] = rng.permuted(np.tile(np.arange(filled.sum(), dtype=np.int32), (steps, 1)), axis=1)
    return ranks


def _fetch(pack: Batches, indices: np.ndarray) -> Iterator[Tensor]:
    return (pixels for _, pixels in pack.fetch(list(np.ascontiguousarray(indices))))


def _interleave(even: Tensor, odd: Tensor) -> Tensor:
    batch = even.new_empty(len(even) + len(odd), *even.shape[1:])
    batch[0::2], batch[1::2] = even, odd
    return batch
