"""SOAP (Vyas et al. 2024): Adam, in the eigenbasis of the gradient's covariance along each axis of a weight.

Adam moves a trained network mostly along its few strongest input directions, which damages what it knows. This
spreads a step over all directions, and so learns as much for a fraction of the damage.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

SQUARES_KEPT, COVARIANCE_KEPT = 0.98, 0.95  # each step
STEPS_BETWEEN_BASES = 10
LONGEST_AXIS, LONGEST_SHORTER_AXIS = 256, 1024  # that are rotated. An eigenbasis costs the cube of the length
MOST_GRADIENT_NORM = 1.0


class Soap(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[nn.Parameter], lr: float, momentum: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        for weight in self.param_groups[0]["params"]:
            zeros = torch.zeros(_as_axes(weight).shape, device=weight.device)
            state = self.state[weight] = {"step": torch.zeros(()), "exp_avg": zeros, "exp_avg_sq": zeros.clone()}
            for axis in _rotated_axes(zeros.shape):
                state[f"basis{axis}"] = torch.eye(zeros.shape[axis], device=weight.device)
                state[f"covariance{axis}"] = torch.zeros_like(state[f"basis{axis}"])

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        weights = [weight for weight in group["params"] if weight.grad is not None]
        nn.utils.clip_grad_norm_(weights, MOST_GRADIENT_NORM)
        for weight in weights:
            direction = _direction(_as_axes(weight.grad), self.state[weight], group["momentum"])
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                direction.reshape(weight.shape), alpha=group["lr"]
            )


def _direction(gradient: Tensor, state: dict[str, Tensor], momentum: float) -> Tensor:
    step, axes = int(state["step"].add_(1)), _rotated_axes(gradient.shape)
    for axis in axes:
        rows = gradient.movedim(axis, 0).flatten(1)
        state[f"covariance{axis}"].addmm_(rows, rows.T, beta=COVARIANCE_KEPT)
        if step in (1, 3, 6) or step % STEPS_BETWEEN_BASES == 0:
            _renew_basis(state, axis)
    for axis in axes:
        gradient = _multiply(gradient, state[f"basis{axis}"], axis)
    mean = state["exp_avg"].lerp_(gradient, 1 - momentum) / (1 - momentum**step)
    square = state["exp_avg_sq"].lerp_(gradient.square(), 1 - SQUARES_KEPT) / (1 - SQUARES_KEPT**step)
    direction = mean.div_(square.sqrt_().add_(1e-12))
    for axis in axes:
        direction = _multiply(direction, state[f"basis{axis}"].T, axis)
    return direction


def _renew_basis(state: dict[str, Tensor], axis: int) -> None:
    """The moments move to the new basis with it."""
    covariance = state[f"covariance{axis}"].nan_to_num(0, 0, 0)  # the training loop reports a divergence
    ridge = 1e-9 * torch.eye(len(covariance), device=covariance.device)
    scaled = covariance / covariance.trace().clamp(min=1e-30) + ridge
    basis = torch.linalg.eigh((scaled.cpu() if scaled.is_mps else scaled).double()).eigenvectors.float().to(scaled)
    turn = state[f"basis{axis}"].T @ basis
    state["exp_avg"].copy_(_multiply(state["exp_avg"], turn, axis))
    state["exp_avg_sq"].copy_(_multiply(state["exp_avg_sq"], turn.square(), axis))
    state[f"basis{axis}"].copy_(basis)


def _as_axes(weight: Tensor) -> Tensor:
    """A convolution's kernel is one axis, after its outputs and inputs."""
    return weight.flatten(2) if weight.ndim > 2 else weight


def _rotated_axes(shape: Sequence[int]) -> list[int]:
    if sum(length > 1 for length in shape) < 2:
        return []
    longest = max(LONGEST_AXIS, min(*shape[:2], LONGEST_SHORTER_AXIS))
    return [axis for axis, length in enumerate(shape) if 1 < length <= longest]


def _multiply(tensor: Tensor, matrix: Tensor, axis: int) -> Tensor:
    return torch.tensordot(matrix, tensor, ([0], [axis])).movedim(0, axis)
