"""The normalisation that a network was made for, which a checkpoint seldom says."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from spcl.augment.views import MEAN, STD
from spcl.config.init import LoadOptions
from spcl.errors import UserError
from spcl.models.model import Model

# Correlations in photographs, between neighbouring pixels and between colours. With these, the estimated
# spread is 1.06 to 1.15 times the true one for six of timm's ImageNet networks.
NEIGHBOURS, COLOURS = 0.95, 0.85
PLAUSIBLE = (0.55, 3)  # inputs of -1 to 1 give 0.5, of 0 to 1 give 0.25, and of 0 to 255 give 64


def check_normalisation(model: Model, options: LoadOptions) -> None:
    """Refuse an implausible std. A given one is refused only if the default fits: it may be for another model."""
    mean, std = model.config.get("mean", MEAN), model.config.get("std", STD)
    implied = implied_std(model.weights)
    if (
        implied is None
        or _is_plausible(options.std or std, implied)
        or (options.std and not _is_plausible(std, implied))
    ):
        return
    usual = " ".join(f"{key}={','.join(map(str, values))}" for key, values in (("mean", mean), ("std", std)))
    way_out = (
        "Leave out mean= and std=, which hold for every checkpoint, and score those that need them apart."
        if options.std
        else "Give the mean= and std= that it was trained with, on a scale of 0 to 1: mean=0 std=1 for inputs of 0 to "
        f"1, or mean=0.5 std=0.5 for -1 to 1. If only its images were unusual, give {usual}."
    )
    raise UserError(
        f"{model.name} seems made for other inputs: its first batch norm suggests photographs divided by a std of "
        f"about {implied:.2g}. {way_out}"
    )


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


def _is_plausible(std: Sequence[float], implied: float) -> bool:
    return PLAUSIBLE[0] < sum(std) / 3 / implied < PLAUSIBLE[1]
