"""MoCo v2's two encoders and queue, with the prototype terms of PCL and S-PCL."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.models.encoder import Encoder
from spcl.objectives.losses import info_nce, pull_to_prototypes
from spcl.training import health
from spcl.training.learners.base import Learner, Outcome, Row, Step, Targets
from spcl.training.terms import clusters_of, describe_pulls


class Moco(Learner):
    has_prototype_term = True
    queue: Tensor  # (Q, D), newest first

    def build(self) -> None:
        settings = self.settings
        self.query_encoder = Encoder(self.start, settings.embedding_size, self.groups)
        self.register_buffer("queue", F.normalize(torch.randn(settings.queue_size, settings.embedding_size)))
        self.query_encoder.add_heads(settings.prototype_layers)  # last, so that the warm-up is the same without them
        self.key_encoder = copy.deepcopy(self.query_encoder).requires_grad_(False)
        self._pairs: tuple[list[Tensor], list[Tensor]] = (
            list(self.key_encoder.parameters()),
            list(self.query_encoder.parameters()),
        )

    @property
    def trained(self) -> nn.Module:
        return self.query_encoder

    def forward(self, step: Step, targets: Targets) -> Outcome:
        """The loss of equation 4. Its terms are InfoNCE and then one for each clustering."""
        settings = self.settings
        mine = self.processes.share(len(step.rows))
        with torch.no_grad():
            # A key is normalised with other images than its query, so batch statistics cannot give it away.
            keys = self.see(self.key_encoder, step, 1, step.shuffle[mine])[:, : settings.embedding_size]
            keys = self.processes.gather(keys)[step.shuffle.argsort()]
        by_layer = self.see(self.query_encoder, step, 0, mine).split(settings.embedding_size, dim=1)

        terms = [info_nce(by_layer[0], keys[mine], self.queue, settings.temperature)]
        for index, (prototypes, ranks) in enumerate(zip(targets.clusterings, step.ranks, strict=True)):
            queries, own = by_layer[index // len(settings.clusters)], clusters_of(step, mine, prototypes)
            terms.append(pull_to_prototypes(queries, own, prototypes, ranks, settings.num_negative_prototypes))
        loss = terms[0] * targets.info_nce
        if targets.clusterings:
            loss = loss + targets.weight * torch.stack(terms[1:]).mean()
        return Outcome(loss, torch.stack(terms).detach(), keys)

    @torch.no_grad()
    def before_step(self) -> None:
        """The momentum update. Batch-norm statistics are not averaged: they come from the keys' own passes."""
        torch._foreach_lerp_(*self._pairs, 1 - self.settings.key_momentum)

    def after_step(self, keep: Tensor | None) -> None:
        assert keep is not None
        self.queue.copy_(torch.cat([keep, self.queue])[: len(self.queue)])

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        settings = self.settings
        found = {"info_nce": terms[0], **describe_pulls(terms[1:], settings)}
        found |= {"info_nce_chance": math.log(1 + settings.queue_size), "key_cosine": health.mean_cosine(self.queue)}
        return found | {"collapsed": health.has_collapsed(row | found, earlier, budget)}
