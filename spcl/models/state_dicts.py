"""A network's weights from another program's checkpoint: MoCo's, DINO's, lightly's, timm's, or a plain one."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from spcl.config.backbones import SIZES
from spcl.datasets.categories import wnids
from spcl.errors import UserError
from spcl.models.backbones import build_classifier
from spcl.models.tensor_files import read_tensors

CONTAINER = re.compile(r"^(state_dict|model|model_state_dict)\.")  # which --prefix may leave out
# lightly wraps a ResNet's children in a Sequential, which numbers them.
NUMBERED = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6", "layer4": "7"}
FOLLOWERS = re.compile(r"momentum|encoder_k|key_encoder|teacher|target|(^|[._])(ema|swa)([._]|$)")
COUNTER = "num_batches_tracked"  # no part of the network's function, and absent from old files


class Taken(NamedTuple):
    backbone: str
    weights: dict[str, Tensor]
    head: dict[str, Tensor]  # its classifier, if it has one with ImageNet's number of classes
    account: str  # of the keys that were taken and left


class Fit(NamedTuple):
    backbone: str
    prefix: str
    keys: dict[str, str]  # the file's for each of ours
    faults: list[str]


def read_weights(path: Path, backbone: str | None = None, prefix: str | None = None, side: int | None = None) -> Taken:
    """The one whole network in a file, or the one under `prefix`. `side` is a transformer's, if not timm's own."""
    tensors = read_tensors(path)
    found = [fit for name in ([backbone] if backbone else SIZES) for fit in _fits(name, tensors, side)]
    sound = {fit.prefix for fit in found if not fit.faults}
    found = [fit for fit in found if not (fit.faults and fit.prefix in sound)]  # a ResNet-18 is half a ResNet-34
    fits = _prefer_scored(found if prefix is None else _under(prefix, found, path))
    whole = [fit for fit in fits if not fit.faults]
    if not whole:
        raise UserError(_explain(path, fits, tensors))
    if len(whole) > 1:
        raise UserError(f"{path} holds several networks, under {_name(whole)}. Choose one with --prefix.")
    (fit,) = whole
    weights = {name: tensors.get(key, torch.tensor(0)) for name, key in fit.keys.items()}
    head = _read_head(fit, tensors)
    keys = fit.keys | {name: fit.prefix + name for name in head}
    if broken := [name for name, tensor in (weights | head).items() if not tensor.isfinite().all()]:
        raise UserError(f"{path} has weights that are not finite, in {keys[broken[0]]}. Use an earlier checkpoint.")
    taken = tensors.keys() & keys.values()
    account = f"took all {len(taken)} tensors of a {fit.backbone}, under {fit.prefix}*"
    account += ", with its head, read in ImageNet's class order" * bool(head)
    account += _describe_rest(tensors.keys() - taken, fit.prefix)
    if others := [other for other in found if not other.faults and other is not fit]:
        account += f". The file also holds a whole network under {_name(others)}, which --prefix can choose"
    return Taken(fit.backbone, weights, head, account)


def _under(prefix: str, fits: list[Fit], path: Path) -> list[Fit]:
    """Those with this very prefix, or else with one that starts so."""
    wanted = f"{prefix.strip('.*')}.".lstrip(".")
    for matches in (str.__eq__, str.startswith):
        for names in ([fit.prefix for fit in fits], [CONTAINER.sub("", fit.prefix) for fit in fits]):
            if chosen := [fit for fit, name in zip(fits, names, strict=True) if matches(name, wanted)]:
                return chosen
    if whole := [fit for fit in fits if not fit.faults]:
        raise UserError(f"{path} has no network under --prefix {prefix}. It has one under {_name(whole)}.")
    return fits


def _prefer_scored(fits: list[Fit]) -> list[Fit]:
    """A copy gives way to the main state_dict, or to the network that it follows. But DINO scores its teacher."""
    fits = [fit for fit in fits if CONTAINER.match(fit.prefix)] or fits
    students = {fit.backbone for fit in fits if "student" in fit.prefix}
    teachers = [fit for fit in fits if "teacher" in fit.prefix and fit.backbone in students]
    return teachers or [fit for fit in fits if not FOLLOWERS.search(fit.prefix)] or fits


def _name(fits: Iterable[Fit]) -> str:
    return " and ".join(repr(fit.prefix.rstrip(".")) for fit in fits)


@cache
def _shapes(backbone: str, classes: int, side: int | None) -> dict[str, torch.Size]:
    with torch.device("meta"):
        return {name: tensor.shape for name, tensor in build_classifier(backbone, classes, side).state_dict().items()}


def _head_shapes(backbone: str) -> dict[str, torch.Size]:
    whole, headless = _shapes(backbone, len(wnids()), None), _shapes(backbone, 0, None)
    return {name: shape for name, shape in whole.items() if name not in headless}


def _read_head(fit: Fit, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    shapes = _head_shapes(fit.backbone)
    head = {name: tensors[fit.prefix + name] for name in shapes if fit.prefix + name in tensors}
    is_whole = head and {name: tensor.shape for name, tensor in head.items()} == shapes
    return head if is_whole and not _is_untrained(head) else {}


def _is_untrained(head: Mapping[str, Tensor]) -> bool:
    """A self-supervised backbone is often saved with the head that it was built with."""
    weight, *biases = sorted(head.values(), key=lambda tensor: -tensor.ndim)
    as_torch_starts = weight.abs().max() <= 1.01 * weight[0].numel() ** -0.5
    return bool(as_torch_starts) or any(bias.ndim == 1 and (bias == bias[0]).all() for bias in biases)


def _fits(backbone: str, tensors: Mapping[str, Tensor], side: int | None) -> list[Fit]:
    """One for each prefix and naming under which the file has most of this backbone's keys."""
    shapes, fits = _shapes(backbone, 0, side), []
    numbered = {name: re.sub(r"^\w+", lambda part: NUMBERED.get(part[0], part[0]), name) for name in shapes}
    for names in [{name: name for name in shapes}, *([numbered] if "conv1.weight" in shapes else [])]:
        first, *_, last = (name for name in names.values() if name.endswith(".weight"))
        stages = {name.partition(".")[0] for name in names.values()}
        for prefix in _prefixes(tensors, first, last):
            keys = {name: prefix + saved for name, saved in names.items()}
            needed = {key: shapes[name] for name, key in keys.items() if not name.endswith(COUNTER)}
            faults = [f"{key} is missing" for key in needed if key not in tensors]
            faults += [
                f"{key} is {tuple(tensors[key].shape)}, not {tuple(shape)}"
                for key, shape in needed.items()
                if key in tensors and tensors[key].shape != shape
            ]
            inside = (key for key in tensors if key.startswith(prefix) and key[len(prefix) :].split(".")[0] in stages)
            if 2 * sum(key in tensors for key in needed) > len(needed):
                known = {*keys.values(), *(prefix + name for name in _head_shapes(backbone))}
                faults += [f"{key} is surplus" for key in inside if key not in known and not key.endswith(COUNTER)]
                fits.append(Fit(backbone, prefix, keys, faults))
    return fits


def _prefixes(keys: Iterable[str], *ends: str) -> list[str]:
    return sorted({key.removesuffix(end) for key in keys for end in ends if key == end or key.endswith(f".{end}")})


def _explain(path: Path, fits: list[Fit], tensors: Mapping[str, Tensor]) -> str:
    if not fits:
        found = f"Its keys start {', '.join(list(tensors)[:3])}"
    else:
        best = min(fits, key=lambda fit: len(fit.faults))
        found = f"The nearest is a {best.backbone} under {best.prefix}*, but {'; '.join(best.faults[:3])}"
        found += f"; and {len(best.faults) - 3} more" * (len(best.faults) > 3)
    return (
        f"{path} holds no whole network that spcl knows, so nothing was scored. {found}. For one of timm's, give "
        "backbone=timm:NAME, and image_size= if it was trained at another."
    )


def _describe_rest(keys: set[str], prefix: str) -> str:
    def group(key: str) -> str:
        parts, own = key.split("."), prefix.split(".")
        depth = next((n for n, (part, other) in enumerate(zip(parts, own, strict=False)) if part != other), 0)
        return ".".join(parts[: depth + 1]) + ".*" * (len(parts) > depth + 1)

    counts = sorted(Counter(map(group, keys)).items())
    return "; left " + ", ".join(f"{name} ({count})" for name, count in counts) if counts else ""
