"""The losses of `distil`."""

from torch import Tensor
from torch.nn import functional as F

from spcl.models.pretrained import Outputs

MAPS_WEIGHT, TEMPERATURE = 0.2, 2.0
LEAST_SHARE = 0.01  # of belief in a texture's classes. Below it there is nothing to gain


def features_loss(found: Outputs, wanted: Outputs) -> Tensor:
    """(B,): the error of each image's pooled features and last maps."""
    return _relative_error(found.features, wanted.features) + MAPS_WEIGHT * _relative_error(found.maps, wanted.maps)


def distillation_loss(found: Outputs, wanted: Outputs) -> Tensor:
    """The error of the features and, with a head, the divergence of its answers."""
    loss = features_loss(found, wanted).mean()
    if found.logits is None or wanted.logits is None:
        return loss
    softened = [(each / TEMPERATURE).log_softmax(dim=1) for each in (found.logits, wanted.logits)]
    return loss + TEMPERATURE**2 * F.kl_div(softened[0], softened[1], reduction="batchmean", log_target=True)


def texture_pull(found: Tensor, wanted: Tensor, of_textures: Tensor) -> Tensor:
    """How far each retextured image's logits lean to the classes of its texture, beyond what the plain image's do."""
    classes = of_textures.softmax(dim=1).sqrt()
    after, before = ((logits.softmax(dim=1) * classes).sum(dim=1) + LEAST_SHARE for logits in (found, wanted))
    return (after / before).log().clamp(min=0).mean()


def extrapolate(wanted: Outputs, start: Outputs, share: float) -> Outputs:
    """Go on past `wanted`, by this share of the way there from `start`."""
    logits = None if start.logits is None or wanted.logits is None else start.logits.lerp(wanted.logits, 1 + share)
    return Outputs(start.maps.lerp(wanted.maps, 1 + share), start.features.lerp(wanted.features, 1 + share), logits)


def _relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    """Each image's squared error over its own mean square, so that one weight suits any network."""
    return (found - wanted).flatten(1).square().mean(dim=1) / wanted.flatten(1).square().mean(dim=1).clamp(min=1e-8)
