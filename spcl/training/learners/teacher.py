"""What BYOL and DINO share: a student, and a teacher whose weights are a moving average of the student's."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spcl.training import health
from spcl.training.learners.base import Learner, Row, Step


class WithTeacher(Learner):
    student: nn.Module

    def add_teacher(self, without: str | None = None) -> None:
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        if without:
            self.teacher.set_submodule(without, nn.Identity())
        slow = dict(self.teacher.named_parameters())
        self._pairs: tuple[list[Tensor], list[Tensor]] = (
            list(slow.values()),
            [self.student.get_parameter(name) for name in slow],
        )

    @property
    def trained(self) -> nn.Module:
        return self.student

    def both(self, step: Step) -> tuple[Tensor, Tensor]:
        """The student's and the teacher's outputs (2, B, D) for each view of this process's images."""
        mine = self.processes.share(len(step.rows))
        views = {view: self.pictures(step, view, mine) for view in range(self.view_count)}
        with torch.no_grad():
            wanted = [self.show(self.teacher, pictures, view, mine).float() for view, pictures in views.items()]
        found = [self.show(self.student, pictures, view, mine).float() for view, pictures in views.items()]
        return torch.stack(found), torch.stack(wanted)

    @torch.no_grad()
    def before_step(self) -> None:
        """The momentum rises from key_momentum to 1 along a cosine."""
        share = (1 - self.settings.key_momentum) * (1 + math.cos(math.pi * self.progress)) / 2
        torch._foreach_lerp_(*self._pairs, share)

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        return health.describe_batches(terms[0], row, budget)
