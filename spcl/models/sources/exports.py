"""A model as a file for other programs. Its metadata lets spcl read it back with no further settings."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional as F

from spcl.augment.views import MEAN, STD
from spcl.config.groups import VIEW_KEYS
from spcl.config.methods import UNTRAINED, family
from spcl.config.settings import Settings
from spcl.errors import UserError, some
from spcl.files import check_format, replacing
from spcl.models.history import History
from spcl.models.model import Model
from spcl.models.pretrained import NetworkConfig, build_network
from spcl.models.stored import has_projection, is_bare
from spcl.packs.duplicates import signatures

FORMAT = 3  # format 1 is a backbone alone, with spcl's normalisation. Format 2 has no signatures
MODEL_FILE = "model.safetensors"  # in a model folder
EXPORT = "spcl_export"  # the key of the metadata
MOST_SIGNATURES = 500_000  # beside their checksums, in metadata that safetensors limits to 100 MB


def write_export(file: Path, model: Model, **about: Any) -> None:
    weights = model.build().weights()
    keys = {name: model.own_keys.get(name, name) for name in weights}
    layer = "spcl_head" if replace(model, classifier={}).count_logits() else "fc"  # its own head may have that name
    head = {name: model.own_keys.get(f"fc.{name}", f"{layer}.{name}") for name in model.classifier}
    tensors = model.rest | {keys[name]: each for name, each in weights.items()}
    tensors |= {head[name]: each for name, each in model.classifier.items()}
    history = {name: value for name, value in vars(model.history).items() if name not in ("thumbnails", "trained_on")}
    if (thumbnails := model.thumbnails(torch.get_num_threads())) is not None:
        history["signatures"] = [*model.history.signatures, *signatures(thumbnails).values()]
    if len(history["signatures"]) > MOST_SIGNATURES:
        del history["signatures"]
    about = {"format": FORMAT, "mean": MEAN, "std": STD, **model.config, "view": model.view, **history, **about}
    about |= {"facts": list(model.config), "keys": keys, "head": head, "pixel_range": model.pixel_range}
    with replacing(file) as scratch:
        apart = {key: tensor.detach().contiguous().clone() for key, tensor in tensors.items()}
        scratch.write_bytes(save(apart, {"format": "pt", EXPORT: json.dumps(about)}))


@torch.no_grad()
def with_head_inside(model: Model) -> Model:
    """Put a head that spcl trained where the network's library has its own. If it does not fit, it stays apart."""
    if not model.classifier:
        return model
    network = model.build()
    classes = model.history.classes or [f"LABEL_{index}" for index in range(len(model.classifier["bias"]))]
    config, wider = network.config_with_head(classes), network.config_with_head([*classes, ""])
    if config is None or wider is None:
        return model
    config.pop("ignore_head", None)
    weights, wider_weights = build_network(config).weights(), build_network(wider).weights()
    trained = network.weights()
    for name, tensor in weights.items():
        if tensor.shape != wider_weights[name].shape:  # so it is the head's
            ours = model.classifier[name.rpartition(".")[2]].view(len(classes), -1)
            # DINOv2's classifier also reads the mean of its patches, after the features.
            weights[name] = F.pad(ours, (0, tensor[0].numel() - ours.shape[1])).view_as(tensor)
        else:  # in transformers, a classifier has its backbone's keys under a prefix
            weights[name] = trained.get(name, trained.get(name.partition(".")[2], tensor))
    joined = replace(model, config=config, weights=weights, classifier={})
    side = model.view["image_size"]
    images = torch.linspace(-2, 2, 3 * side * side).view(1, 3, side, side)
    wanted, found = (each.outputs(images).logits for each in (network, joined.build()))
    fits = wanted is not None and found is not None and torch.allclose(found, wanted, rtol=1e-3, atol=1e-3)
    return joined if fits else model  # the library's head may be more than one linear layer


def is_model_folder(folder: Path) -> bool:
    """Whether spcl wrote it. Only the header of its weights is read."""
    with suppress(OSError, SafetensorError), safe_open(folder / MODEL_FILE, "pt") as file:
        return EXPORT in (file.metadata() or {})
    return False


def read_export(file: Path, tensors: dict[str, Tensor], about: dict[str, Any]) -> Model:
    check_format(about["format"], FORMAT, file)
    keys, head = about.get("keys", {key: key for key in tensors}), about.get("head", {})
    taken = {*keys.values(), *head.values()}
    if lost := sorted(key for key in taken if key not in tensors or not tensors[key].isfinite().all()):
        raise UserError(f"{file} has been altered: it has no finite {some(lost)}. Export it again.")
    config = cast(NetworkConfig, {name: about[name] for name in about.get("facts", ["backbone"])})
    history = History(**{name: about[name] for name in vars(History()) if name in about})
    summary = f"took all {len(taken)} tensors of an exported {about['backbone']}"
    if history.checksums and not history.signatures:
        summary += ". Only exact copies of its training images can be marked"
    method = family(about["cell"]["method"]) if "cell" in about else None
    # These held the head of `init`, or an untrained one.
    has_other_head = about["format"] < 3 and not is_bare(config) and method in ("supervised", UNTRAINED)
    if has_other_head or has_projection(config, history.classes):
        config["ignore_head"] = True
    return Model(
        str(file),
        summary,
        config,
        {name: tensors[key] for name, key in keys.items()},
        history,
        Settings().pick(*VIEW_KEYS) | about["view"],
        {name: tensors[key] for name, key in head.items()},
        pixel_range=about.get("pixel_range", ()),
        own_keys=keys | {f"fc.{name}": key for name, key in head.items()},
        rest={key: tensor for key, tensor in tensors.items() if key not in taken},
    )
