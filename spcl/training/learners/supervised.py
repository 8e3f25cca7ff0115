"""A backbone and a linear head, or on counterfactuals three: for shape, texture and background."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from spcl.config.backbones import Architecture
from spcl.models.encoder import normalise_in_groups
from spcl.models.stored import start_backbone
from spcl.objectives.losses import heads_loss
from spcl.training.learners.base import Learner, Outcome, Row, Step, Targets


class Classifier(nn.Module):
    """Images to logits (B, heads, classes), float32."""

    def __init__(self, backbone: Architecture, classes: int, heads: int, groups: int) -> None:
        super().__init__()
        self.backbone, width = start_backbone(backbone, trained_share=1)
        self.heads = nn.ModuleList(nn.Linear(width, classes) for _ in range(heads))
        normalise_in_groups(self.backbone, groups)

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(images)
        return torch.stack([head(features) for head in self.heads], dim=1).float()


class Supervised(Learner):
    view_count = 1
    label_smoothing = 0.0

    def build(self) -> None:
        heads = 3 if self.phase.counterfactuals else 1
        self.network = Classifier(self.start, self.classes, heads, self.groups)

    @property
    def trained(self) -> nn.Module:
        return self.network

    def forward(self, step: Step, targets: Targets) -> Outcome:
        mine = self.processes.share(len(step.rows))
        logits = self.see(self.network, step, 0, mine)
        labels = step.labels[mine]
        right = logits.detach().mean(dim=1).argmax(dim=1) == labels[:, 0]
        loss = heads_loss(logits, labels, step.is_real[mine], self.label_smoothing)
        return Outcome(loss, 100 * right.float().mean()[None])

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        return {"training_top1": terms[0], "collapsed": False}

    def inherit(self, state: Mapping[str, Tensor]) -> None:
        """Three heads start as copies of the one, so their mean starts as the trained classifier."""
        super().inherit(state)
        for index, head in enumerate(self.network.heads):
            if f"network.heads.{index}.weight" not in state:
                head.load_state_dict(self.network.heads[0].state_dict())

    def classifier(self) -> dict[str, Tensor]:
        """The mean of linear heads is one linear head."""
        heads = [head.state_dict() for head in self.network.heads]
        return {name: torch.stack([head[name] for head in heads]).mean(dim=0) for name in ("weight", "bias")}
