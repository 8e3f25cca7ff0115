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
from spcl.models.checkpoints import under
from spcl.models.tensor_files import read_tensors

CONTAINER = re.compile(r"^(state_dict|model|model_state_dict)\.")  # which --prefix may leave out
# lightly wraps a ResNet's children in a Sequential, which numbers them.
NUMBERED = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6", "layer4": "7"}
MOMENTUM_COPY = re.compile(r"momentum|encoder_k|key_encoder|teacher|target|(^|[._])(ema|swa)([._]|$)")
COUNTER = "num_batches_tracked"  # no part of the network's function, and absent from old files


class Extracted(NamedTuple):
    backbone: str
    weights: dict[str, Tensor]
    head: dict[str, Tensor]  # its classifier, if it has a trained one
    account: str  # tells the user which keys were taken and which were left
    own_keys: dict[str, str]  # the file's key for each weight, less the prefix
    rest: dict[str, Tensor]  # all else under that prefix, such as a projection head

    @property
    def head_width(self) -> int:
        return _width(self.head)

    @property
    def classes(self) -> list[str]:
        """A file does not name them, but 1,000 are taken for ImageNet's."""
        return wnids() if self.head_width == len(wnids()) else []


class Match(NamedTuple):
    """A backbone whose keys a file has, or mostly has, under one prefix."""

    backbone: str
    prefix: str
    keys: dict[str, str]  # from the backbone's keys to the file's
    faults: list[str]


def read_weights(path: Path, backbone: str | None = None, prefix: str | None = None) -> Extracted:
    return extract_weights(read_tensors(path), path, backbone, prefix)


def extract_weights(
    tensors: dict[str, Tensor], path: Path, backbone: str | None, prefix: str | None, side: int | None = None
) -> Extracted:
    """The file's only complete network, or the one under `prefix`. `side` overrides a transformer's input size."""
    found = [match for name in ([backbone] if backbone else SIZES) for match in _find_matches(name, tensors, side)]
    sound = {match.prefix for match in found if not match.faults}
    # A complete ResNet-18 also matches half a ResNet-34, and that partial match is dropped.
    found = [match for match in found if not (match.faults and match.prefix in sound)]
    matches = _prefer_evaluated(found if prefix is None else _under(prefix, found, path))
    whole = [match for match in matches if not match.faults]
    if not whole:
        raise UserError(_explain(path, matches, tensors))
    if len(whole) > 1:
        raise UserError(f"{path} holds several networks, under {_name(whole)}. Choose one with --prefix.")
    (match,) = whole
    weights = {name: tensors.get(key, torch.tensor(0)) for name, key in match.keys.items()}
    head = _read_head(match, tensors)
    keys = match.keys | {name: match.prefix + name for name in head}
    if broken := [name for name, tensor in (weights | head).items() if not tensor.isfinite().all()]:
        raise UserError(f"{path} has weights that are not finite, in {keys[broken[0]]}. Use an earlier checkpoint.")
    taken = tensors.keys() & keys.values()
    account = f"took all {len(taken)} tensors of a {match.backbone}, under {match.prefix}*"
    if _width(head) == len(wnids()):
        account += ", with its head, read in ImageNet's class order"
    elif head:
        account += f", with its head of {_width(head):,} unnamed classes"
    account += _describe_rest(tensors.keys() - taken, match.prefix)
    if others := [other for other in found if not other.faults and other is not match]:
        account += f". The file also holds a whole network under {_name(others)}, which --prefix can choose"
    own_keys = {name: key.removeprefix(match.prefix) for name, key in match.keys.items()}
    rest = under(match.prefix, {key: tensor for key, tensor in tensors.items() if key not in taken})
    return Extracted(match.backbone, weights, head, account, own_keys, rest)


def _under(prefix: str, matches: list[Match], path: Path) -> list[Match]:
    """The matches whose prefix equals `prefix`, or else those whose prefix starts with it."""
    wanted = f"{prefix.strip('.*')}.".lstrip(".")
    for agrees in (str.__eq__, str.startswith):
        for names in ([match.prefix for match in matches], [CONTAINER.sub("", match.prefix) for match in matches]):
            if chosen := [match for match, name in zip(matches, names, strict=True) if agrees(name, wanted)]:
                return chosen
    if whole := [match for match in matches if not match.faults]:
        raise UserError(f"{path} has no network under --prefix {prefix}. It has one under {_name(whole)}.")
    return matches


def _prefer_evaluated(matches: list[Match]) -> list[Match]:
    """Prefer the main state_dict, and an online network to its momentum copy. But DINO is scored on its teacher."""
    matches = [match for match in matches if CONTAINER.match(match.prefix)] or matches
    students = {match.backbone for match in matches if "student" in match.prefix}
    teachers = [match for match in matches if "teacher" in match.prefix and match.backbone in students]
    return teachers or [match for match in matches if not MOMENTUM_COPY.search(match.prefix)] or matches


def _name(matches: Iterable[Match]) -> str:
    return " and ".join(repr(match.prefix.rstrip(".")) for match in matches)


@cache
def _shapes(backbone: str, classes: int, side: int | None) -> dict[str, torch.Size]:
    with torch.device("meta"):
        return {name: tensor.shape for name, tensor in build_classifier(backbone, classes, side).state_dict().items()}


def _head_shapes(backbone: str, classes: int = 1000) -> dict[str, torch.Size]:
    headless = _shapes(backbone, 0, None)
    return {name: shape for name, shape in _shapes(backbone, classes, None).items() if name not in headless}


def _read_head(match: Match, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    names = _head_shapes(match.backbone)
    head = {name: tensors[match.prefix + name] for name in names if match.prefix + name in tensors}
    if _width(head) < 2 or ("encoder_q" in match.prefix and _width(head) != len(wnids())):  # MoCo v1's is a projection
        return {}
    is_whole = {name: tensor.shape for name, tensor in head.items()} == _head_shapes(match.backbone, _width(head))
    return head if is_whole and not _is_untrained(head) else {}


def _width(head: Mapping[str, Tensor]) -> int:
    return next((len(tensor) for tensor in reversed(list(head.values())) if tensor.ndim), 0)


def _is_untrained(head: Mapping[str, Tensor]) -> bool:
    """A self-supervised backbone is often saved with the head that it was built with."""
    weight, *biases = sorted(head.values(), key=lambda tensor: -tensor.ndim)
    within_initial_range = weight.abs().max() <= 1.01 * weight[0].numel() ** -0.5
    return bool(within_initial_range) or any(bias.ndim == 1 and (bias == bias[0]).all() for bias in biases)


def _find_matches(backbone: str, tensors: Mapping[str, Tensor], side: int | None) -> list[Match]:
    """A match for each prefix and naming scheme under which the file has most of this backbone's keys."""
    shapes = _shapes(backbone, 0, side)
    matches = []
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
                matches.append(Match(backbone, prefix, keys, faults))
    return matches


def _prefixes(keys: Iterable[str], *ends: str) -> list[str]:
    return sorted({key.removesuffix(end) for key in keys for end in ends if key == end or key.endswith(f".{end}")})


def _explain(path: Path, matches: list[Match], tensors: Mapping[str, Tensor]) -> str:
    if not matches:
        found = f"Its keys start {', '.join(list(tensors)[:3])}"
    else:
        best = min(matches, key=lambda match: len(match.faults))
        found = f"The nearest is a {best.backbone} under {best.prefix}*, but {'; '.join(best.faults[:3])}"
        if len(best.faults) > 3:
            found += f"; and {len(best.faults) - 3} more"
    return (
        f"{path} holds no whole network that spcl knows, so nothing was scored. {found}. For one of timm's, give "
        "backbone=timm:NAME, and image_size= if it was trained at another."
    )


def _describe_rest(keys: set[str], prefix: str) -> str:
    def group(key: str) -> str:
        parts, own = key.split("."), prefix.split(".")
        depth = next((n for n, (part, other) in enumerate(zip(parts, own, strict=False)) if part != other), 0)
        return ".".join(parts[: depth + 1]) + ".*" if len(parts) > depth + 1 else key

    counts = sorted(Counter(map(group, keys)).items())
    return "; left " + ", ".join(f"{name} ({count})" for name, count in counts) if counts else ""
