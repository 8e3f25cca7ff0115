"""A model at a path: a cell, a file that spcl wrote, or another program's checkpoint. And the ResNets they may hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from spcl.config.backbones import HF, SIZES, TIMM
from spcl.config.init import LoadOptions
from spcl.errors import UserError
from spcl.models.backbones import build_backbone
from spcl.models.model import Model
from spcl.models.pretrained import NetworkConfig, Outputs, Pretrained, build_network
from spcl.models.sources import from_torchvision
from spcl.models.sources.cells import read_cell
from spcl.models.sources.exports import EXPORT, MODEL_FILE, is_model_folder, read_export
from spcl.models.sources.normalisation import check_normalisation
from spcl.models.sources.state_dicts import UnknownNetwork, extract_model, recognise
from spcl.models.sources.tensor_files import read_file
from spcl.paths import describe_missing
from spcl.store.trained import find_cell


class ResNet(Pretrained):
    """One of torchvision's, or `small`."""

    memory_format = torch.channels_last

    def run(self, images: Tensor) -> Outputs:
        *body, pool, _ = self.model.children()
        maps = nn.Sequential(*body)(images)
        return Outputs(maps, pool(maps).flatten(1), None)

    def write_config(self, folder: Path, model: Model) -> str | None:
        """timm has torchvision's ResNets, under the same names and keys."""
        if self.config["backbone"] == "small":
            return None
        options = {"num_classes": len(model.classifier.get("bias", ()))}
        twin: NetworkConfig = {**self.config, "backbone": TIMM + self.config["backbone"], "timm_options": options}
        return build_network(twin).write_config(folder, model)


def build(config: NetworkConfig) -> Pretrained:
    if config["backbone"] in SIZES:
        return ResNet(build_backbone(config["backbone"])[0], config)
    network = from_torchvision.create(config["backbone"], **config.get("torchvision_options", {}))
    return from_torchvision.TorchvisionModel(network, config)


def read(name: str, options: LoadOptions) -> Model:
    path = Path(name).expanduser()
    if not path.exists():
        raise UserError(
            f"{describe_missing(path.absolute(), name)} MODEL is a cell, a checkpoint, {TIMM}NAME or {HF}NAME."
        )
    if is_model_folder(path):
        path /= MODEL_FILE
    if (path / "config.json").exists():
        raise UserError(f"{name} looks like a saved model. Write {HF}{name}, or {TIMM}local-dir:{name} for timm's.")
    if path.is_dir():
        return read_cell(find_cell(path))
    tensors, values = read_file(path)
    if EXPORT in values:
        model = replace(read_export(path, tensors, values[EXPORT]), name=name)
        has_config = path.name == MODEL_FILE and (path.parent / "config.json").exists()
        if has_config and model.config["backbone"].startswith(f"{TIMM}local-dir:"):  # its first folder may be gone
            model.config["backbone"] = f"{TIMM}local-dir:{path.parent.resolve()}"
        return model
    try:
        model = _read_checkpoint(path, tensors, values, options)
    except UnknownNetwork:
        # timm has most of torchvision's networks, under like names but with other keys.
        if not (found := recognise(tensors, (options.backbone or "").removeprefix(TIMM)[:3])):
            raise
        model = _read_checkpoint(path, tensors, values, replace(options, backbone=found))
        if options.backbone:
            model = replace(model, summary=f"it is torchvision's, and not {options.backbone}. spcl {model.summary}")
    model = replace(model, name=name)
    check_normalisation(model, options)
    if options.mean and options.std:
        summary = f"{model.summary}. Its inputs are normalised as given"
        return replace(model, summary=summary, config={**model.config, "mean": options.mean, "std": options.std})
    return model


def _read_checkpoint(path: Path, tensors: dict[str, Tensor], values: dict[str, Any], options: LoadOptions) -> Model:
    if (arguments := _timm_arguments(values)) or (options.backbone or "").startswith(TIMM):
        from spcl.models.sources import from_timm

        return from_timm.read_checkpoint(path, tensors, values, arguments, options)
    if options.backbone and options.backbone not in SIZES:
        variant = from_torchvision.options_for(options.backbone, options.image_size)
        return from_torchvision.as_published(extract_model(path, tensors, values, options, variant))
    model = extract_model(path, tensors, values, options)
    hint = "" if options.image_size else ". The file gives no input size, and image_size= sets one"
    return replace(model, summary=model.summary + hint)


def _timm_arguments(values: dict[str, Any]) -> dict[str, Any]:
    """The `args` of a file that timm's train.py wrote, which is known by its --gp, the kind of pooling."""
    arguments = {key.removeprefix("args."): value for key, value in values.items() if key.startswith("args.")}
    return arguments if "arch" in values and isinstance(arguments.get("gp", 0), str | None) else {}
