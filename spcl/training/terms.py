"""Terms that can be added to any learner's loss. Each has a head of its own on the trained backbone's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.crops import crop
from spcl.config.settings import Settings
from spcl.models.encoder import projection
from spcl.objectives.losses import pull_to_prototypes
from spcl.objectives.prototypes import LEFT_OUT, Prototypes
from spcl.training.learners.base import Row, Seen, Step, Targets
from spcl.training.processes import Processes

CONCENTRATION = 0.1  # the mean φ under a head of its own: the paper's, whatever the learner's temperature
MASK_DETAIL = 4  # pixels of a predicted mask for each place in a map, along a side
LEAST_SPREAD = 1e-3
COLOUR_NUMBERS = 12


def clusters_of(step: Step, which: Tensor | slice, prototypes: Prototypes) -> Tensor:
    """A composite is left out, since its row is of another pack."""
    is_real = step.is_real[which]
    return torch.where(is_real, prototypes.assignments[step.rows[which] * is_real], LEFT_OUT)


def describe_pulls(pulls: Sequence[float], settings: Settings) -> Row:
    if not pulls:
        return {}
    layers = ["", *(f"_layer{layer}" for layer in settings.prototype_layers)]
    names = [f"proto_nce{layer}_k{count}" for layer in layers for count in settings.clusters]
    return {"proto_nce": sum(pulls) / len(pulls), **dict(zip(names, pulls, strict=False))}


class PrototypeTerm(nn.Module):
    """S-PCL's term, as the mean over the views that the learner trains on."""

    def __init__(self, width: int, size: int, negatives: int) -> None:
        super().__init__()
        self.head, self.negatives = projection(width, size), negatives

    def forward(self, seen: Sequence[Seen], step: Step, targets: Targets) -> Tensor:
        """One loss for each clustering."""
        queries = [F.normalize(self.head(each.features.float())) for each in seen]
        pulls = [
            pull_to_prototypes(query, clusters_of(step, each.which, prototypes), prototypes, ranks, self.negatives)
            for prototypes, ranks in zip(targets.clusterings, step.ranks, strict=True)
            for query, each in zip(queries, seen, strict=True)
        ]
        return torch.stack(pulls).view(-1, len(seen)).mean(dim=1)


class MaskTerm(nn.Module):
    """Predict each view's silhouette from the last feature maps. An image that has no prototype adds nothing."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.Conv2d(channels, MASK_DETAIL**2, 1), nn.PixelShuffle(MASK_DETAIL))

    def forward(self, seen: Sequence[Seen], step: Step, targets: Targets) -> Tensor:
        losses = []
        for view, which, _, _, maps in seen:
            assert maps is not None and step.silhouettes is not None
            errors = self.errors(maps, step.silhouettes[which], step.views[view][which][:, :4])
            losses.append((errors * (clusters_of(step, which, targets.clusterings[0]) != LEFT_OUT)).mean())
        return torch.stack(losses).mean()

    def errors(self, maps: Tensor, silhouettes: Tensor, boxes: Tensor) -> Tensor:
        """(B,), for views that show these `boxes` of their `silhouettes`."""
        logits = self.head(maps.float())
        wanted = crop(silhouettes, boxes, logits.shape[-1])
        return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(dim=(1, 2, 3))


class ColourTerm(nn.Module):
    """Predict each view's own colours. Matching views of different colours teaches a backbone to drop them."""

    def __init__(self, width: int, processes: Processes) -> None:
        super().__init__()
        self.head, self.processes = projection(width, COLOUR_NUMBERS), processes

    def forward(self, seen: Sequence[Seen]) -> Tensor:
        colours = torch.cat([colours_of(each.pictures) for each in seen])
        spread, mean = torch.std_mean(self.processes.gather(colours), dim=0)
        predicted = self.head(torch.cat([each.features for each in seen]).float())
        return F.mse_loss(predicted, (colours - mean) / (spread + LEAST_SPREAD))


def colours_of(views: Tensor) -> Tensor:
    """(B, 12): for grey, and each channel less grey, the mean, the standard deviation and the central mean."""
    sampled = views[..., ::2, ::2].contiguous()
    grey = sampled.mean(dim=1, keepdim=True)
    planes = torch.cat([grey, sampled - grey], dim=1)
    edge = planes.shape[-1] // 4
    spread, mean = torch.std_mean(planes, dim=(2, 3))
    return torch.cat([mean, spread, planes[..., edge:-edge, edge:-edge].mean(dim=(2, 3))], dim=1)
