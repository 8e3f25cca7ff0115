"""A model at a path: a cell, a file that spcl wrote, or another program's checkpoint. And the ResNets they may hold."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from spcl.config.backbones import HF, TIMM
from spcl.config.init import LoadOptions
from spcl.config.settings import Settings
from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.models.model import Model
from spcl.models.pretrained import NetworkConfig, Outputs, Pretrained
from spcl.models.sources.cells import read_cell
from spcl.models.sources.exports import EXPORT, read_export
from spcl.models.sources.normalisation import check_normalisation
from spcl.models.sources.state_dicts import extract_model
from spcl.models.sources.tensor_files import read_file
from spcl.paths import describe_missing
from spcl.store.trained import find_cell

# Options of `timm.create_model` that only say where the first weights came from, or that the file itself decides.
NOT_OF_THE_NETWORK = ("pretrained", "checkpoint_path", "cache_dir", "num_classes")


class ResNet(Pretrained):
    """One of torchvision's, or `small`."""

    memory_format = torch.channels_last

    def run(self, images: Tensor) -> Outputs:
        *body, pool, _ = self.model.children()
        maps = nn.Sequential(*body)(images)
        return Outputs(maps, pool(maps).flatten(1), None)


def build(config: NetworkConfig) -> Pretrained:
    return ResNet(build_backbone(config["backbone"])[0], config)


def read(name: str, options: LoadOptions) -> Model:
    path = Path(name).expanduser()
    if not path.exists():
        raise UserError(
            f"{describe_missing(path.absolute(), name)} MODEL is a cell, a checkpoint, {TIMM}NAME or {HF}NAME."
        )
    if (path / "config.json").exists():
        raise UserError(f"{name} looks like a saved model. Write {HF}{name}, or {TIMM}local-dir:{name} for timm's.")
    if path.is_dir():
        return read_cell(find_cell(path))
    tensors, values = read_file(path)
    if EXPORT in values:
        return replace(read_export(path, tensors, values[EXPORT]), name=name)
    if _timm_arguments(values) or (options.backbone or "").startswith(TIMM):
        model = _read_timm_checkpoint(path, tensors, values, options)
    else:
        model = extract_model(path, tensors, values, options)
        model = replace(model, summary=f"{model.summary}. The file gives no input size, and image_size= sets one")
    model = replace(model, name=name)
    check_normalisation(model, options)
    if options.mean and options.std:
        summary = f"{model.summary}. Its inputs are normalised as given"
        return replace(model, summary=summary, config={**model.config, "mean": options.mean, "std": options.std})
    return model


def _timm_arguments(values: dict[str, Any]) -> dict[str, Any]:
    """The `args` of a file that timm's train.py wrote, which is known by its --gp, the kind of pooling."""
    arguments = {key.removeprefix("args."): value for key, value in values.items() if key.startswith("args.")}
    return arguments if "arch" in values and isinstance(arguments.get("gp", 0), str | None) else {}


def _read_timm_checkpoint(
    path: Path, tensors: dict[str, Tensor], values: dict[str, Any], options: LoadOptions
) -> Model:
    """A file of timm's train.py says which network it holds, and how that was shown images."""
    from spcl.models.sources import from_timm

    arguments, given = _timm_arguments(values), (options.backbone or "").removeprefix(TIMM)
    name = str(values["arch"]) if arguments else given
    if given and (given.startswith(f"{name}.") or not from_timm.is_known(name)):
        name = given
    elif arguments and not from_timm.is_known(name):
        raise UserError(f"{path} was trained as {name}, which timm does not list. Give backbone={TIMM}NAME.")
    if arguments:  # train.py always has these two. A file without them is shown images as any checkpoint is
        arguments = {"interpolation": Settings.interpolation, "crop_pct": Settings.centre_crop} | arguments
    about, options = from_timm.configuration(name, arguments), replace(options, backbone=TIMM + name)
    asked = {"global_pool": arguments.get("gp"), "bn_eps": arguments.get("bn_eps")}
    asked |= arguments.get("model_kwargs") or {}
    variant = {key: each for key, each in asked.items() if each is not None and not key.startswith(NOT_OF_THE_NETWORK)}
    model = None
    if about["fixed_input_size"]:
        variant = {"img_size": about["input_size"][-1]} | variant
        with suppress(UserError):  # if it was not trained at that size, it is read at its own and resampled
            side = options.image_size or variant["img_size"]
            model = extract_model(path, tensors, values, options, variant | {"img_size": side})
            about |= {"input_size": (3, side, side)} if options.image_size else {}
    model = model or extract_model(path, tensors, values, options, variant)
    if not model.history.classes and from_timm.is_projection(
        from_timm.full_name(about), model.config["timm_options"]["num_classes"]
    ):
        model = replace(model, config={**model.config, "ignore_head": True})
    whose = f"{from_timm.full_name(about)}, under the file's own args" if arguments else from_timm.full_name(about)
    model = replace(model, summary=f"{model.summary}. It gets the preprocessing of {whose}")
    return from_timm.with_preprocessing(model, about, options.image_size)
