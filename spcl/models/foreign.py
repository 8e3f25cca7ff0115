"""A ResNet's weights from another program's checkpoint: MoCo's, PCL's, lightly's, solo-learn's, or a plain one."""

import pickle
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.study.networks import SIZES

CONTAINERS = ("state_dict", "model", "model_state_dict")
# lightly wraps a ResNet's children in a Sequential, which numbers them.
NUMBERED = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6", "layer4": "7"}
FOLLOWERS = re.compile(r"momentum|encoder_k|key_encoder|teacher|target|(^|[._])ema([._]|$)")
COUNTER = "num_batches_tracked"  # no part of the network's function, and absent from old files


class Taken(NamedTuple):
    backbone: str
    weights: dict[str, Tensor]
    account: str  # of the keys that were taken and left


class Unread(dict):
    """Stands for any object of the saving program's, such as its settings, so that none of its code runs."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        pass


def read_weights(path: Path, backbone: str | None = None, prefix: str | None = None) -> Taken:
    """The one whole backbone in a file. A momentum copy gives way to the network that it follows."""
    tensors = _read_tensors(path)
    fits = [fit for name in ([backbone] if backbone else SIZES) for fit in _fits(name, tensors)]
    fits = [fit for fit in fits if prefix is None or fit.prefix.strip(".") == prefix.strip(".")]
    fits = [fit for fit in fits if not FOLLOWERS.search(fit.prefix)] or fits
    whole = [fit for fit in fits if not fit.faults]
    if not whole:
        raise UserError(_explain(path, fits, tensors))
    if len(whole) > 1:
        prefixes = " and ".join(repr(fit.prefix) for fit in whole)
        raise UserError(f"{path} holds several networks, under {prefixes}. Choose one with --prefix.")
    (fit,) = whole
    weights = {name: tensors.get(key, torch.tensor(0)) for name, key in fit.keys.items()}
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise UserError(f"{path} has weights that are not finite, in {fit.keys[broken[0]]}. Use an earlier checkpoint.")
    taken = tensors.keys() & fit.keys.values()
    account = f"took all {len(taken)} tensors of a {fit.backbone}, under {fit.prefix}*"
    return Taken(fit.backbone, weights, account + _describe_rest(tensors.keys() - taken, fit.prefix))


class Fit(NamedTuple):
    backbone: str
    prefix: str
    keys: dict[str, str]  # the file's for each of ours
    faults: list[str]


@cache
def _shapes(backbone: str) -> dict[str, torch.Size]:
    with torch.device("meta"):
        return {name: tensor.shape for name, tensor in build_backbone(backbone)[0].state_dict().items()}


def _fits(backbone: str, tensors: Mapping[str, Tensor]) -> list[Fit]:
    """One for each prefix and naming under which the file has most of this backbone's keys."""
    shapes, fits = _shapes(backbone), []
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
            faults += [f"{key} is surplus" for key in inside if key not in needed and not key.endswith(COUNTER)]
            if 2 * sum(key in tensors for key in needed) > len(needed):
                fits.append(Fit(backbone, prefix, keys, faults))
    return fits


def _prefixes(keys: Iterable[str], *ends: str) -> list[str]:
    return sorted({key.removesuffix(end) for key in keys for end in ends if key == end or key.endswith(f".{end}")})


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        saved: Any = load_file(path) if path.suffix == ".safetensors" else _unpickle(path)
    except (
        SafetensorError,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
    ) as error:
        raise UserError(
            f"{path} is damaged, or is not a checkpoint that loads without running code. Where you trust it, save its "
            "weights alone with torch.save(model.state_dict(), FILE)."
        ) from error
    if isinstance(saved, Mapping):
        saved = next((saved[name] for name in CONTAINERS if isinstance(saved.get(name), Mapping)), saved)
    tensors = {key: each for key, each in saved.items() if isinstance(each, Tensor)} if isinstance(saved, dict) else {}
    if not tensors:
        raise UserError(f"{path} has no weights at its top, or under {', '.join(CONTAINERS)}. Save a state_dict.")
    return {str(key).replace("_orig_mod.", ""): each for key, each in tensors.items()}  # as torch.compile leaves them


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"  # MoCo's and PCL's own files are older than that format
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else ["argparse.Namespace"]
    stand_ins: list[Any] = [(_plain_dict if name == "collections.defaultdict" else Unread, name) for name in foreign]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, "cpu", weights_only=True)


def _plain_dict(*arguments: Any) -> dict[Any, Any]:
    return {}


def _explain(path: Path, fits: list[Fit], tensors: Mapping[str, Tensor]) -> str:
    if not fits:
        found = f"Its keys start {', '.join(list(tensors)[:3])}"
    else:
        best = min(fits, key=lambda fit: len(fit.faults))
        found = f"The nearest is a {best.backbone} under {best.prefix}*, but {'; '.join(best.faults[:3])}"
        found += f"; and {len(best.faults) - 3} more" * (len(best.faults) > 3)
    return f"{path} holds no whole ResNet, so nothing was scored. {found}. For a timm network, give backbone=timm:NAME."


def _describe_rest(keys: set[str], prefix: str) -> str:
    def group(key: str) -> str:
        own = key.startswith(prefix)
        shared = prefix if own else "module." * key.startswith("module.")
        part, dot, _ = key.removeprefix(shared).partition(".")
        return shared + part + ".*" * bool(dot)

    counts = sorted(Counter(map(group, keys)).items())
    return "; left " + ", ".join(f"{name} ({count})" for name, count in counts) if counts else ""
