"""DINO (Caron et al. 2021): give one view the teacher's centred and sharpened distribution for the other."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.models.encoder import normalise_in_groups
from spcl.models.stored import start_backbone
from spcl.objectives.losses import dino_loss
from spcl.training import health
from spcl.training.learners.base import Outcome, Step, Targets
from spcl.training.learners.teacher import WithTeacher

STUDENT_TEMPERATURE, TEACHER_TEMPERATURE, CENTRE_KEPT = 0.1, 0.04, 0.9
# The paper's head is for a ViT-S, of width 384. It shrinks for a narrower one, whose cost it would exceed.
PAPERS_WIDTH, PAPERS_HIDDEN, PAPERS_OUTPUTS = 384, 2048, 65_536


class Head(nn.Module):
    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        share = min(1, width / PAPERS_WIDTH) ** 2
        hidden, outputs = max(width, round(share * PAPERS_HIDDEN)), round(share**2 * PAPERS_OUTPUTS)
        layers = [nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, hidden), nn.GELU(), nn.Linear(hidden, size)]
        self.layers = nn.Sequential(*layers)
        self.prototypes = nn.Parameter(0.02 * torch.randn(max(outputs, size), size))

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(self.layers(features)) @ F.normalize(self.prototypes).T


class Dino(WithTeacher):
    centre: Tensor  # (K,) the running mean of the teacher's outputs

    def build(self) -> None:
        backbone, width = start_backbone(self.start)
        head = Head(width, self.settings.embedding_size)
        normalise_in_groups(backbone, self.groups)
        self.student = nn.Sequential(OrderedDict(backbone=backbone, head=head))
        self.register_buffer("centre", torch.zeros(len(head.prototypes)))
        self.add_teacher()

    def forward(self, step: Step, targets: Targets) -> Outcome:
        found, wanted = self.both(step)
        sharpened = (wanted - self.centre) / TEACHER_TEMPERATURE
        loss = dino_loss(found / STUDENT_TEMPERATURE, sharpened)
        cosine = health.batch_cosine(self.processes.gather(F.normalize(sharpened[0].softmax(dim=1))))
        return Outcome(loss, cosine[None], self.processes.gather(wanted.mean(dim=(0, 1))[None]).mean(dim=0))

    def after_step(self, keep: Tensor | None) -> None:
        assert keep is not None
        self.centre.lerp_(keep, 1 - CENTRE_KEPT)
