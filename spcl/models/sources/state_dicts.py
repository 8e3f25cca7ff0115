"""A network's weights from another program's checkpoint: MoCo's, DINO's, lightly's, timm's, or a plain one."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spcl.config.backbones import SIZES, TIMM
from spcl.config.init import LoadOptions
from spcl.datasets.categories import wnids
from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.models.checkpoints import under
from spcl.models.class_names import assume_names, find_names
from spcl.models.history import History
from spcl.models.model import Model
from spcl.models.pretrained import RUN_ERRORS, NetworkConfig
from spcl.models.sources import from_torchvision

CONTAINER = re.compile(r"^(state_dict|model|model_state_dict)\.")  # which --prefix may leave out
# lightly wraps a ResNet's children in a Sequential, which numbers them.
NUMBERED = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6", "layer4": "7"}
MOMENTUM_COPY = re.compile(r"momentum|encoder_k|key_encoder|teacher|target|(^|[._])(ema|swa)([._]|$)")
COUNTER = "num_batches_tracked"  # no part of the network's function, and absent from old files


class UnknownNetwork(UserError):
    """Not even half of a network was found."""


class Match(NamedTuple):
    """A backbone whose keys a file has, or mostly has, under one prefix."""

    backbone: str
    prefix: str
    keys: dict[str, str]  # from the backbone's keys to the file's
    faults: list[str]


def extract_model(
    path: Path,
    tensors: dict[str, Tensor],
    values: dict[str, Any],
    options: LoadOptions,
    library_options: Mapping[str, Any] = {},
) -> Model:
    """The file's only complete network, or the one under `options.prefix`. `values` are the file's other content."""
    names, variant = [options.backbone] if options.backbone else SIZES, json.dumps(library_options)
    found = [match for name in names for match in _find_matches(name, variant, tensors)]
    sound = {match.prefix for match in found if not match.faults}
    # A complete ResNet-18 also matches half a ResNet-34, and that partial match is dropped.
    found = [match for match in found if not (match.faults and match.prefix in sound)]
    matches = _prefer_evaluated(found if options.prefix is None else _under(options.prefix, found, path))
    whole = [match for match in matches if not match.faults]
    if not whole:
        raise (UserError if matches else UnknownNetwork)(_explain(path, matches, tensors, options))
    if len(whole) > 1:
        way_out = "Choose one with --prefix." if options.prefix is None else "Give the whole prefix of one."
        raise UserError(f"{path} holds several networks, under {_name(whole)}. {way_out}")
    (match,) = whole
    head_keys, logits = _find_head(match, variant, tensors)
    classes = find_names(values, logits, options.classes)
    if logits and not classes and not _is_classifier(match, tensors, head_keys, logits):
        head_keys, logits = {}, 0
    keys = match.keys | head_keys
    weights = {name: tensors.get(key, torch.tensor(0)) for name, key in keys.items()}
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise UserError(f"{path} has weights that are not finite, in {keys[broken[0]]}. Use an earlier checkpoint.")
    taken = set(keys.values())
    left = {key: tensor for key, tensor in tensors.items() if key not in taken}
    summary = f"took all {len(tensors) - len(left)} tensors of a {match.backbone}, under {match.prefix}*"
    summary += _describe_rest(left, match.prefix)
    if others := [other for other in found if not other.faults and other is not match]:
        summary += f". The file also holds a whole network under {_name(others)}, which --prefix can choose"
    config: NetworkConfig = {"backbone": match.backbone}
    classifier = {}
    if match.backbone.startswith(TIMM):
        config["timm_options"] = {"num_classes": logits, **library_options}
    elif match.backbone not in SIZES:
        config["torchvision_options"] = {"num_classes": logits, **library_options}
    else:
        classifier = {name.removeprefix("fc."): weights.pop(name) for name in head_keys}
    history = History(classes or assume_names(logits))
    own_keys = {name: key.removeprefix(match.prefix) for name, key in keys.items()}
    rest = under(match.prefix, left)
    return Model(str(path), summary, config, weights, history, classifier=classifier, own_keys=own_keys, rest=rest)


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


def outline(backbone: str, variant: str, logits: int) -> nn.Module:
    """A network without weights, with its library's head or with none for 0 `logits`. `variant` is options, as JSON."""
    options = json.loads(variant) | {"num_classes": logits}
    if not backbone.startswith(TIMM) and backbone not in SIZES:
        with from_torchvision.without_weights():
            return from_torchvision.create(backbone, **options)
    with torch.device("meta"):
        if backbone in SIZES:
            network, width = build_backbone(backbone)
            network.fc = nn.Linear(width, logits) if logits else nn.Identity()
            return network
        from spcl.models.sources import from_timm

        try:
            return from_timm.create(backbone, options)
        except (*RUN_ERRORS, KeyError) as error:
            raise UserError(f"timm cannot build {backbone} with {variant} ({error}).") from error


@cache
def _shapes(backbone: str, variant: str, logits: int) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in outline(backbone, variant, logits).state_dict().items()}


def recognise(tensors: Mapping[str, Tensor], start: str) -> str | None:
    """The classifier of torchvision's that a file holds whole, among those whose names have this `start`."""
    names = (name for name in from_torchvision.names() if name.startswith(start) and name not in SIZES)
    return next((name for name in names if any(not each.faults for each in _find_matches(name, "{}", tensors))), None)


def _head_shapes(backbone: str, variant: str, logits: int = 1000) -> dict[str, torch.Size]:
    headless = _shapes(backbone, variant, 0)
    return {name: shape for name, shape in _shapes(backbone, variant, logits).items() if name not in headless}


def _find_head(match: Match, variant: str, tensors: Mapping[str, Tensor]) -> tuple[dict[str, str], int]:
    """The file's keys for a whole head, and its width. It may be the only layer with tensors in a Sequential."""
    keys = {}
    for name in _head_shapes(match.backbone, variant):
        layer, _, kind = (match.prefix + name).rpartition(".")
        parts = {key.rpartition(".")[0] for key in tensors if key.startswith(f"{layer}.")}
        found = list(filter(re.compile(rf"{re.escape(layer)}(\.\d+)?\.{kind}").fullmatch, tensors))
        if len(found) != 1 or len(parts) != 1:
            return {}, 0
        keys[name] = found[0]
    shapes = {name: tensors[key].shape for name, key in keys.items()}
    logits = next((shape[0] for shape in reversed(shapes.values()) if shape), 0)
    return (keys, logits) if shapes == _head_shapes(match.backbone, variant, logits) else ({}, 0)


def _is_classifier(match: Match, tensors: Mapping[str, Tensor], head_keys: dict[str, str], logits: int) -> bool:
    """For a head that nothing names. A self-supervised backbone is often saved with the one that it was built with."""
    if "encoder_q" in match.prefix and logits != len(wnids()):  # MoCo v1's projection
        return False
    variances = [tensors[key] for key in match.keys.values() if key.endswith("running_var")]
    is_untrained = bool(variances) and all((each == 1).all() for each in variances)
    if is_untrained and match.backbone not in SIZES and not match.backbone.startswith(TIMM):
        return True  # a control, whose head is no leftover
    weight, *biases = sorted((tensors[key] for key in head_keys.values()), key=lambda tensor: -tensor.ndim)
    within_initial_range = weight.abs().max() <= 1.01 * weight[0].numel() ** -0.5
    is_constant = any(bias.ndim == 1 and (bias == (bias[0] if logits > 1 else 0)).all() for bias in biases)
    return not (within_initial_range or is_constant)


def _find_matches(backbone: str, variant: str, tensors: Mapping[str, Tensor]) -> list[Match]:
    """A match for each prefix and naming scheme under which the file has most of this backbone's keys."""
    shapes = _shapes(backbone, variant, 0)
    matches, schemes = [], [{name: name for name in shapes}]
    if "conv1.weight" in shapes:
        schemes.append({name: re.sub(r"^\w+", lambda part: NUMBERED.get(part[0], part[0]), name) for name in shapes})
    if (earlier := {name: _earlier_name(name) for name in shapes}) not in schemes and not backbone.startswith(TIMM):
        schemes.append(earlier)
    for names in schemes:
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
                known = {*keys.values(), *(prefix + name for name in _head_shapes(backbone, variant))}
                faults += [f"{key} is surplus" for key in inside if key not in known and not key.endswith(COUNTER)]
                matches.append(Match(backbone, prefix, keys, faults))
    return matches


def _earlier_name(name: str) -> str:
    """As the files that torchvision publishes for its DenseNets and ViTs have it."""
    name = re.sub(r"(denselayer\d+\.[a-z]+)(\d)", r"\1.\2", name)
    return name.replace(".mlp.0.", ".mlp.linear_1.").replace(".mlp.3.", ".mlp.linear_2.")


def _prefixes(keys: Iterable[str], *ends: str) -> list[str]:
    return sorted({key.removesuffix(end) for key in keys for end in ends if key == end or key.endswith(f".{end}")})


def _explain(path: Path, matches: list[Match], tensors: Mapping[str, Tensor], options: LoadOptions) -> str:
    if not matches:
        found = f"Its keys start {', '.join(list(tensors)[:3])}"
    else:
        best = min(matches, key=lambda match: len(match.faults))
        found = f"The nearest is a {best.backbone} under {best.prefix}*, but {'; '.join(best.faults[:3])}"
        if len(best.faults) > 3:
            found += f"; and {len(best.faults) - 3} more"
    if not options.backbone:
        way_out = "For one of timm's, give backbone=timm:NAME."
    elif matches and not options.image_size and re.search("pos_embed|position", best.faults[0]):
        way_out = "If it was trained at another size, give that as image_size=."
    else:
        way_out = "Check which network it was saved from, or give that network to spcl.api.evaluate as a module."
    wanted = options.backbone or "network that spcl knows"
    return f"{path} holds no whole {wanted}, so nothing was scored. {found}. {way_out}"


def _describe_rest(keys: Iterable[str], prefix: str) -> str:
    def group(key: str) -> str:
        parts, own = key.split("."), prefix.split(".")
        depth = next((n for n, (part, other) in enumerate(zip(parts, own, strict=False)) if part != other), 0)
        return ".".join(parts[: depth + 1]) + ".*" if len(parts) > depth + 1 else key

    counts = sorted(Counter(map(group, keys)).items())
    return "; left " + ", ".join(f"{name} ({count})" for name, count in counts) if counts else ""
