"""BYOL (Grill et al. 2020): from one view, predict the teacher's embedding of the other."""

from torch import Tensor, nn
from torch.nn import functional as F

from spcl.models.encoder import normalise_in_groups
from spcl.models.stored import start_backbone
from spcl.objectives.losses import byol_loss
from spcl.training import health
from spcl.training.learners.base import Outcome, Step, Targets
from spcl.training.learners.teacher import WithTeacher

HIDDEN_OVER_WIDTH = 2  # the paper's heads have 4,096 units on a ResNet-50


class Student(nn.Module):
    """The teacher is a copy without the predictor."""

    def __init__(self, backbone: nn.Module, width: int, size: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = _head(width, HIDDEN_OVER_WIDTH * width, size)
        self.predictor = _head(size, HIDDEN_OVER_WIDTH * width, size)

    def forward(self, images: Tensor) -> Tensor:
        return self.predictor(self.head(self.backbone(images)))


def _head(inputs: int, hidden: int, outputs: int) -> nn.Module:
    # The norm is a 2D one, so that it works in groups as the backbone's do.
    norm = [nn.Unflatten(1, (hidden, 1, 1)), nn.BatchNorm2d(hidden), nn.Flatten()]
    return nn.Sequential(nn.Linear(inputs, hidden, bias=False), *norm, nn.ReLU(), nn.Linear(hidden, outputs))


class Byol(WithTeacher):
    def build(self) -> None:
        self.student = Student(*start_backbone(self.start), self.settings.embedding_size)
        for part in self.student.children():
            normalise_in_groups(part, self.groups)
        self.add_teacher(without="predictor")

    def forward(self, step: Step, targets: Targets) -> Outcome:
        predicted, wanted = self.both(step)
        cosine = health.batch_cosine(self.processes.gather(F.normalize(wanted[0])))
        return Outcome(byol_loss(predicted, wanted), cosine[None])
