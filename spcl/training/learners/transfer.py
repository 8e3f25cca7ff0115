"""`supervised` from a trained model: a new head, and with -drawn a frozen copy that keeps it near that model."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from spcl.augment.crops import central_views
from spcl.augment.drawings import usable
from spcl.augment.views import normalise
from spcl.objectives.distillation import features_loss
from spcl.objectives.losses import evidence_loss
from spcl.packs.packed import Manifest, read_manifest, read_pack
from spcl.randomness import generator
from spcl.styles.renditions import is_kind, photograph, render, scribble
from spcl.training.learners.base import Outcome, Step, Targets
from spcl.training.learners.supervised import Supervised

MEAN_IMAGES, MEAN_OF_EACH = 1000, (4, 32)  # that the head starts from: in all, and the fewest and most of a class
HEAD_SCALE = 5.0  # about the logit of a class's mean
PHOTOGRAPH_WEIGHT, SCRIBBLE_WEIGHT = 3.0, 5.0
RARE_CLASS_BONUS, ENOUGH_IMAGES = 3.0, 100


class Transfer(Supervised):
    label_smoothing = 0.1

    def build(self) -> None:
        super().build()
        start = nearest_mean_head(self._class_means())
        for head in self.network.heads:
            head.load_state_dict(start)
        if self.phase.drawn:
            self.teacher = copy.deepcopy(self.network.backbone).requires_grad_(False)
            self.pools_maps = _pools_maps(self.teacher, self.settings.image_size)

    def rows(self, manifest: Manifest) -> np.ndarray:
        """None is set aside, since a new head has no earlier answers to compare with."""
        return manifest.labelled_rows

    def shuffled_rows(self, manifest: Manifest, rng: np.random.Generator) -> np.ndarray:
        """Every class comes equally often, so that a rare one is learned too."""
        each = -(-len(manifest.labelled_rows) // self.classes)
        return rng.permutation(np.concatenate([np.resize(rows, each) for rows in self._by_class(manifest, rng)]))

    def forward(self, step: Step, targets: Targets) -> Outcome:
        if step.drawings is None:
            return super().forward(step, targets)
        mine = self.processes.share(len(step.rows))
        images = self.views.pictures(step.pixels, step.views[0], step.masks)
        images, masks, views = render(images, self.views.masks(step.masks, step.views[0]), step.drawings, mine)
        found = self.learn_from(views, mine)
        logits, labels = self.network.heads[0](found.features), step.labels[mine, 0]
        losses = F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing, reduction="none")
        losses = losses.where(~is_kind(photograph, mine, logits), PHOTOGRAPH_WEIGHT * losses)
        losses = losses + features_loss(found, self.outputs(self.teacher, images))
        if self.pools_maps:
            by_place = self.network.heads[0](found.maps.movedim(1, -1)).movedim(-1, 1)
            losses = losses + evidence_loss(by_place, labels, masks) * usable(masks).flatten()
        is_scribble = is_kind(scribble, mine, logits)
        # A scribble is of no class, so all are equally likely.
        losses = losses.where(~is_scribble, -SCRIBBLE_WEIGHT * logits.log_softmax(dim=1).mean(dim=1))
        right = (logits.detach().argmax(dim=1) == labels) & ~is_scribble
        labelled = (~is_kind(scribble, slice(0, len(step.rows)), logits)).float().mean()
        return Outcome(losses.mean(), 100 * right.float().mean()[None] / labelled)

    def classifier(self) -> dict[str, Tensor]:
        """A rare class is learned by heart, so its new images score lower than its own. Its bias makes up for that."""
        head, manifest = super().classifier(), read_manifest(self.inputs["images"])
        counts = np.bincount(manifest.labels[manifest.labelled_rows], minlength=self.classes).clip(1, ENOUGH_IMAGES)
        bonus = RARE_CLASS_BONUS * (counts**-0.5 - counts.max() ** -0.5)
        return head | {"bias": head["bias"] + head["bias"].new_tensor(bonus)}

    def _by_class(self, manifest: Manifest, rng: np.random.Generator) -> list[np.ndarray]:
        return [rng.permutation(np.flatnonzero(manifest.labels == label)) for label in range(self.classes)]

    @torch.no_grad()
    def _class_means(self) -> Tensor:
        pack, side, means = read_pack(self.inputs["images"]), self.settings.image_size, []
        each = int(np.clip(MEAN_IMAGES // self.classes, *MEAN_OF_EACH))
        for rows in self._by_class(pack.manifest, generator(0, "class means")):
            views = central_views(pack, rows[:each], side, 1).div_(255)
            means.append(self.network.backbone(normalise(views)).mean(dim=0))
        return torch.stack(means)


def nearest_mean_head(means: Tensor) -> dict[str, Tensor]:
    """A linear head that answers with the nearest of `means` (classes, width). A random one would damage the model."""
    centre = means.mean(dim=0)
    offsets = means - centre
    lengths = offsets.square().sum(dim=1)
    scale = HEAD_SCALE / lengths.mean().clamp(min=1e-12)
    return {"weight": scale * offsets, "bias": -scale * (offsets @ centre + lengths / 2)}


def _pools_maps(network: Any, side: int) -> bool:
    """Whether its features are the mean of its maps, so that its logits are the mean of those of each place."""
    maps, features, _ = network.outputs(torch.ones(1, 3, side, side))
    return maps.ndim == 4 and maps.shape[1] == features.shape[1] and maps.mean((2, 3)).allclose(features, atol=1e-4)
