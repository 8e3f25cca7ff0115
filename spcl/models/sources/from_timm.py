"""timm's networks: their weights, the preprocessing that they were made for, and other input sizes."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models._hub import save_config_for_hf
from torch import Tensor

from spcl.augment.views import MEAN, STD
from spcl.config.backbones import TIMM, Architecture
from spcl.config.init import LoadOptions
from spcl.config.settings import Settings
from spcl.datasets.categories import readable, wnids
from spcl.errors import UserError, first_line, nearest
from spcl.files import read_json, write_json
from spcl.models.checkpoints import under
from spcl.models.class_names import find_names
from spcl.models.history import History
from spcl.models.model import Model
from spcl.models.pretrained import RUN_ERRORS, NetworkConfig, Outputs, Pretrained
from spcl.models.sources.state_dicts import extract_model, outline
from spcl.packs.transform import FILTERS, Transform
from spcl.store.hub import cached_revision

WIDEST_PROJECTION = 2048
# Options of `timm.create_model` that only say where the first weights came from, or that the file itself decides.
NOT_OF_THE_NETWORK = ("pretrained", "checkpoint_path", "cache_dir", "num_classes")


class TimmModel(Pretrained):
    memory_format = torch.channels_last

    def run(self, images: Tensor) -> Outputs:
        maps = self.model.forward_features(images)
        logits = self.model.forward_head(maps).flatten(1) if self.model.num_classes else None
        features = self.model.forward_head(maps, pre_logits=True).flatten(1)
        if not isinstance(maps, Tensor):  # one for each branch or scale
            maps = torch.cat([each.flatten(1) for each in maps], dim=1)
        return Outputs(maps, features, logits)

    def config_with_head(self, classes: Sequence[str]) -> NetworkConfig:
        options = self.config.get("timm_options", {}) | {"num_classes": len(classes)}
        return {"mean": MEAN, "std": STD, **self.config, "timm_options": options}

    def write_config(self, folder: Path, model: Model) -> str | None:
        if self.classifier is not None or (model.rest and self.model.num_classes):
            return None
        view, classes = Transform.of(model.view).plain, model.history.classes
        data = {"input_size": (3, view.image_size, view.image_size), "crop_pct": view.centre_crop}
        data |= {"interpolation": view.interpolation, "crop_mode": view.crop_mode}
        data |= {"mean": self.config.get("mean", MEAN), "std": self.config.get("std", STD)}
        stale = ["label_names", "label_descriptions", *([] if "." in self.config["backbone"] else ["tag"])]
        self.model.pretrained_cfg = {key: each for key, each in self.model.pretrained_cfg.items() if key not in stale}
        names = {name: readable(name) for name in classes if readable(name) != name}
        labels = {"label_names": classes, "label_descriptions": names}
        file = folder / "config.json"
        save_config_for_hf(self.model, str(file), labels, data_config=data)
        saved = read_json(file)
        saved.setdefault("model_args", {}).pop("num_classes", None)  # the wrapper in transformers would get it twice
        if model.rest:  # timm passes over a file's other tensors only if it is told that they are another head
            saved["num_classes"], saved["model_args"]["num_classes"] = 1000, 0
        write_json(file, saved)
        return "timm"


def build(config: NetworkConfig) -> Pretrained:
    return TimmModel(create(config["backbone"], config.get("timm_options", {"num_classes": 0})), config)


def create(backbone: str, options: Mapping[str, Any]) -> Any:
    """A plain ViT is built to take any size that its patches tile."""
    name = backbone.removeprefix(TIMM)
    is_vit = ":" not in name and timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])
    return timm.create_model(name, **{**options, "dynamic_img_size": True} if is_vit else options)


def read(name: str, options: LoadOptions) -> Model:
    network = _download(name)
    about, weights, logits = network.pretrained_cfg, network.state_dict(), network.num_classes
    known_as = TIMM + (name if ":" in name else _full_name(about))  # a hub's or a folder's configuration may alter it
    config: NetworkConfig = {"backbone": known_as, "timm_options": {"num_classes": logits}}
    classes = find_names(about, logits, options.classes)
    if not classes and (subset := timm.data.infer_imagenet_subset({"num_classes": logits})):
        classes = timm.data.ImageNetInfo(subset).label_names()
    saw_imagenet = classes == wnids() or re.search(r"in\d+k", _full_name(about))
    history = History(classes, saw_imagenet=True if saw_imagenet else None)
    model = Model(known_as, f"took all {len(weights)} tensors of timm's {_full_name(about)}", config, weights, history)
    return _as_configured(replace(model, revision=cached_revision(about.get("hf_hub_id"))), about, options.image_size)


def _download(name: str) -> Any:
    if ":" not in name and not timm.is_model_pretrained(name):
        hint = nearest(name, timm.list_pretrained()) or "timm.list_pretrained() names those that it has."
        raise UserError(f"timm has no pretrained model {name!r}. {hint}")
    try:
        return timm.create_model(name, pretrained=True)
    except Exception as error:  # the hub's own errors, its HTTP client's and timm's share no base
        reason = first_line(error)
        raise UserError(
            f"Cannot get the weights of {TIMM}{name} ({reason}). Check the network, or give a checkpoint file."
        ) from error


def read_checkpoint(
    path: Path, tensors: dict[str, Tensor], values: dict[str, Any], arguments: dict[str, Any], options: LoadOptions
) -> Model:
    """The `arguments` in a file of timm's train.py say which network it holds, and how that was shown images."""
    given = (options.backbone or "").removeprefix(TIMM)
    name = str(values["arch"]) if arguments else given
    if given and (given.startswith(f"{name}.") or not _is_known(name)):
        name = given
    elif arguments and not _is_known(name):
        raise UserError(f"{path} was trained as {name}, which timm does not list. Give backbone={TIMM}NAME.")
    if arguments:  # train.py always has these two. A file without them is shown images as any checkpoint is
        arguments = {"interpolation": Settings.interpolation, "crop_pct": Settings.centre_crop} | arguments
    about, options = _configuration(name, arguments), replace(options, backbone=TIMM + name)
    asked = {"global_pool": arguments.get("gp"), "bn_eps": arguments.get("bn_eps")}
    asked |= arguments.get("model_kwargs") or {}
    variant = {key: each for key, each in asked.items() if each is not None and not key.startswith(NOT_OF_THE_NETWORK)}
    note = ""
    if "global_pool" not in variant and _has_pooled_norm(name, tensors):
        variant, note = variant | {"global_pool": "avg"}, ". Its fc_norm shows that it pools the mean of its patches"
    tensors, model = _with_timms_keys(name, variant, tensors), None
    if about["fixed_input_size"]:
        variant = {"img_size": about["input_size"][-1]} | variant
        with suppress(UserError):  # if it was not trained at that size, it is read at its own and resampled
            side = options.image_size or variant["img_size"]
            model = extract_model(path, tensors, values, options, variant | {"img_size": side})
            about |= {"input_size": (3, side, side)} if options.image_size else {}
    model = model or extract_model(path, tensors, values, options, variant)
    whose = f"{_full_name(about)}, under the file's own args" if arguments else _full_name(about)
    model = replace(model, summary=f"{model.summary}{note}. It gets the preprocessing of {whose}")
    return _as_configured(model, about, options.image_size)


def _has_pooled_norm(name: str, tensors: Mapping[str, Tensor]) -> bool:
    """Whether a ViT that timm builds with `norm` was saved with `fc_norm`, as MAE's fine-tuning does."""
    is_saved = any(key.endswith("fc_norm.weight") for key in tensors)
    return is_saved and "norm.weight" in outline(TIMM + name, "{}", 0).state_dict()


def _with_timms_keys(name: str, variant: Mapping[str, Any], tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert each network that is under its authors' key names, by the function that timm's own loader calls."""
    network, headless = (outline(TIMM + name, json.dumps(variant), logits) for logits in (len(wnids()), 0))
    needed = dict(headless.named_parameters()).keys()
    code = inspect.getmodule(timm.models.model_entrypoint(name.partition(".")[0]))
    converters = [each for key, each in vars(code).items() if key.endswith("filter_fn")]
    prefixes = Counter(key[: dot.end()] for key in tensors for dot in re.finditer(r"^|\.", key))
    large = {prefix: count for prefix, count in prefixes.items() if 2 * count > len(needed)}
    for prefix in sorted(large, key=len, reverse=True):
        saved = under(prefix, tensors)
        is_done = any(under(each, tensors).keys() >= needed for each in large if each.startswith(prefix))
        for convert in () if is_done else converters:
            with suppress(*RUN_ERRORS, LookupError, StopIteration):
                if (converted := convert(dict(saved), network)).keys() >= needed:
                    others = {key: each for key, each in tensors.items() if not key.startswith(prefix)}
                    tensors = others | {prefix + key: each for key, each in converted.items()}
                    break
    return tensors


def _is_known(name: str) -> bool:
    architecture, dot, _ = name.partition(".")
    return timm.is_model(architecture) and (not dot or name in timm.models.get_arch_pretrained_cfgs(architecture))


def _configuration(name: str, arguments: Mapping[str, Any] = {}) -> dict[str, Any]:
    """timm's configuration of NAME.TAG or of NAME's default tag, under the `arguments` of timm's train.py."""
    if not _is_known(name):
        raise UserError(f"timm has no model {name!r}. {nearest(name, timm.list_models(include_tags=True))}".strip())
    about = timm.models.resolve_pretrained_cfg(name).to_dict()
    return about | timm.data.resolve_data_config(arguments, about)


def _full_name(about: Mapping[str, Any]) -> str:
    return ".".join(filter(None, (about["architecture"], about.get("tag"))))


def is_projection(name: str, logits: int) -> bool:
    """timm counts the width of CLIP's projection as classes. Its own classifiers have 1,000 or over 10,000."""
    published = _configuration(name)["num_classes"] if _is_known(name) else 0
    return logits == published != len(wnids()) and 0 < logits <= WIDEST_PROJECTION


def _as_configured(model: Model, about: Mapping[str, Any], side: int | None) -> Model:
    """With the preprocessing and the kind of head in `about`. For another `side`, timm resamples its positions."""
    data = timm.data.resolve_data_config(pretrained_cfg=about)
    channels, height, width = data["input_size"]
    if channels != 3 or height != width or data["interpolation"] not in FILTERS:
        raise UserError(
            f"{TIMM}{_full_name(about)} takes {channels} × {height} × {width} by {data['interpolation']} resizing, "
            f"and spcl shows square colour images, by {' or '.join(FILTERS)}."
        )
    view = {"image_size": height, "centre_crop": data["crop_pct"]}
    view |= {key: data[key] for key in ("interpolation", "crop_mode")}
    name, weights, options = model.config["backbone"], model.weights, model.config["timm_options"]
    if side and side != height and about.get("fixed_input_size"):
        options = options | {"img_size": side}
        own = {"state_dict": dict(weights), "num_classes": options["num_classes"]}
        try:
            resized = timm.create_model(name.removeprefix(TIMM), pretrained=True, pretrained_cfg_overlay=own, **options)
            with torch.no_grad():
                resized.eval()(torch.zeros(1, 3, side, side))
        except RUN_ERRORS as error:
            raise UserError(
                f"timm cannot run {name} at image_size={side}. Its own is {height}: leave it out."
            ) from error
        weights = resized.state_dict()
    config: NetworkConfig = {"backbone": name, "timm_options": options}
    if not model.history.classes and is_projection(_full_name(about), options["num_classes"]):
        config["ignore_head"] = True
    config |= {"mean": about["mean"], "std": about["std"]}
    return replace(model, config=config, weights=weights, view=view)


# Training from nothing


def check_untrained(name: str) -> None:
    architecture, dot, _ = name.partition(".")
    if not timm.is_model(architecture):
        raise ValueError(f"timm has no such network. {nearest(architecture, timm.list_models())}".strip())
    if dot:
        raise ValueError(f"training starts from random weights, so name the network alone: {TIMM}{architecture}")


def options_for(architecture: Architecture) -> dict[str, Any]:
    about = timm.models.resolve_pretrained_cfg(architecture.name.removeprefix(TIMM))
    is_resized = about.fixed_input_size and architecture.side not in (None, about.input_size[-1])
    options = {"img_size": architecture.side if is_resized else None, "patch_size": architecture.patch_size}
    return {name: value for name, value in options.items() if value}
