"""The normalisation that a network was made for, which a checkpoint seldom says."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from spcl.augment.views import MEAN, STD

# Correlations in photographs, between neighbouring pixels and between colours. With these, the estimated
# spread is 1.06 to 1.15 times the true one for six of timm's ImageNet networks.
NEIGHBOURS, COLOURS = 0.95, 0.85
PLAUSIBLE = (0.55, 3)  # inputs of -1 to 1 give 0.5, of 0 to 1 give 0.25, and of 0 to 255 give 64


class Renormalise(nn.Module):
    """From images with spcl's normalisation to those with another."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        ours_mean, ours_std, its_mean, its_std = torch.tensor([MEAN, STD, mean, std])[..., None, None]
        self.scale, self.shift = nn.Buffer(ours_std / its_std), nn.Buffer((ours_mean - its_mean) / its_std)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.scale + self.shift


def implied_std(weights: Mapping[str, Tensor]) -> float | None:
    """Estimate the `std` that inputs were divided by in training, if a batch norm follows the first convolution.

    That norm's running variance is the variance of each filter's output, which depends on the input's spread.
    """
    names = list(weights)
    variance = next((name for name in names[:6] if name.endswith("running_var")), None)
    filters = weights[names[0]].float()
    if variance is None or filters.ndim != 4 or filters.shape[1] != 3 or (weights[variance] == 1).all():
        return None
    places = torch.cartesian_prod(*map(torch.arange, filters.shape[2:])).float()
    covariance = torch.kron(torch.full((3, 3), COLOURS).fill_diagonal_(1), NEIGHBOURS ** torch.cdist(places, places))
    expected = (filters.flatten(1) @ covariance * filters.flatten(1)).sum(dim=1)
    alive = expected > 1e-3 * expected.mean()
    if not alive.any():
        return None
    return sum(STD) / 3 / (weights[variance] / expected)[alive].median().sqrt().clamp(min=1e-9).item()


def is_plausible(std: Sequence[float], implied: float) -> bool:
    return PLAUSIBLE[0] < sum(std) / 3 / implied < PLAUSIBLE[1]
