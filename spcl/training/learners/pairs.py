"""Methods in which one encoder sees two views of each image, and the loss is over the whole batch."""

from collections.abc import Sequence

from torch import Tensor, nn

from spcl.models.encoder import Encoder
from spcl.objectives.losses import nt_xent, sup_con
from spcl.training import health
from spcl.training.learners.base import Learner, Outcome, Row, Step, Targets


class Pairs(Learner):
    def loss(self, first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
        """The loss, given the unit embeddings (B, D) of both views, gathered from all GPUs, and the labels (B,)."""
        raise NotImplementedError

    def build(self) -> None:
        self.encoder = Encoder(self.start, self.settings.embedding_size, self.groups)

    @property
    def trained(self) -> nn.Module:
        return self.encoder

    def forward(self, step: Step, targets: Targets) -> Outcome:
        # As in MoCo, an image's two views are normalised with different images, so statistics cannot pair them.
        mine = self.processes.share(len(step.rows))
        gather = self.processes.gather_with_gradient
        first = gather(self.see(self.encoder, step, 0, mine))
        second = gather(self.see(self.encoder, step, 1, step.shuffle[mine]))[step.shuffle.argsort()]
        return Outcome(self.loss(first, second, step.labels[:, 0]), health.batch_cosine(first)[None])

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        return health.describe_batches(terms[0], row, budget)


class SimCLR(Pairs):
    def loss(self, first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
        return nt_xent(first, second, self.settings.temperature)


class SupCon(Pairs):
    def loss(self, first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
        return sup_con(first, second, labels, self.settings.temperature)
