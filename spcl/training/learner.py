"""The two encoders, the queue, and the losses of one step."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.appearance import Strengths
from spcl.augment.views import Views
from spcl.devices import autocast
from spcl.models.encoder import Encoder
from spcl.objectives.losses import choose_contrasted, info_nce, proto_nce
from spcl.objectives.prototypes import Prototypes
from spcl.study.settings import Settings
from spcl.training.processes import Processes
from spcl.training.randomness import derived_seed


class Step(NamedTuple):
    """One whole batch and its random choices. Each process is given all of it, and works on its share."""

    rows: Tensor  # (B,) the images' rows in the pack
    pixels: Tensor  # (B, 3, S, S) uint8
    query_views: Tensor  # (B, P) parameters
    key_views: Tensor  # (B, P)
    shuffle: Tensor  # (B,) the order in which keys pass through their encoder
    ranks: tuple[Tensor, ...]  # for each clustering (K,), the order in which its prototypes become negatives


class Learner(nn.Module):
    def __init__(self, settings: Settings, seed: int, dtype: torch.dtype, processes: Processes) -> None:
        super().__init__()
        self.settings, self.dtype, self.processes = settings, dtype, processes
        strengths = Strengths(**settings.pick(*Strengths.__annotations__))
        self.views = Views(settings.image_size, settings.crop_scale, strengths)
        self.queue: Tensor  # (Q, D), newest first
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derived_seed(seed, "weights"))
            groups = settings.batch_norm_groups // processes.count
            self.query_encoder = Encoder(settings.backbone, settings.embedding_size, groups)
            self.register_buffer("queue", F.normalize(torch.randn(settings.queue_size, settings.embedding_size)))
        self.key_encoder = copy.deepcopy(self.query_encoder).requires_grad_(False)
        self._pairs: tuple[list[Tensor], list[Tensor]] = (
            list(self.key_encoder.parameters()),
            list(self.query_encoder.parameters()),
        )

    def forward(
        self, step: Step, clusterings: tuple[Prototypes, ...], with_info_nce: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The loss of equation 4; its terms, InfoNCE and then one for each clustering; and the keys (B, D)."""
        mine = self.processes.share(len(step.rows))
        with torch.no_grad():
            # A key is normalised with other images than its query, so batch statistics cannot give it away.
            shuffled = step.shuffle[mine]
            keys = self._encode(self.key_encoder, step.pixels[shuffled], step.key_views[shuffled])
            keys = self.processes.gather(keys)[step.shuffle.argsort()]
        queries = self._encode(self.query_encoder, step.pixels[mine], step.query_views[mine])

        terms = [info_nce(queries, keys[mine], self.queue, self.settings.temperature)]
        for prototypes, ranks in zip(clusterings, step.ranks, strict=True):
            own = prototypes.assignments[step.rows[mine]]
            contrasted = choose_contrasted(ranks, prototypes.sizes > 0, own, self.settings.num_negative_prototypes)
            terms.append(proto_nce(queries, prototypes.vectors, prototypes.concentrations, own, contrasted))
        loss = terms[0] if with_info_nce else 0
        if clusterings:
            loss = loss + torch.stack(terms[1:]).mean()
        assert isinstance(loss, Tensor), "a phase needs a loss term"
        return loss, torch.stack(terms).detach(), keys

    def _encode(self, encoder: Encoder, pixels: Tensor, parameters: Tensor) -> Tensor:
        views = self.views.make(pixels, parameters)
        with autocast(views.device, self.dtype):
            return encoder(views)

    @torch.no_grad()
    def follow_query_encoder(self) -> None:
        """The momentum update. Batch-norm statistics are not averaged: they come from the keys' own passes."""
        torch._foreach_lerp_(*self._pairs, 1 - self.settings.key_momentum)

    def enqueue(self, keys: Tensor) -> None:
        self.queue.copy_(torch.cat([keys, self.queue])[: len(self.queue)])
