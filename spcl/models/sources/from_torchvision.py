"""torchvision's classifiers, other than the ResNets that spcl knows by name. Each keeps its head inside."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torchvision
from torch import Tensor, nn

from spcl.augment.views import MEAN, STD
from spcl.models.model import Model
from spcl.models.pretrained import NetworkConfig, Outputs, Pretrained, recording
from spcl.models.sources.normalisation import implied_std
from spcl.packs.transform import crop_share

INCEPTIONS = ("googlenet", "inception_v3")  # their other heads serve only in training


class TorchvisionModel(Pretrained):
    def run(self, images: Tensor) -> Outputs:
        head = self.model.get_submodule(self.model.head_name)
        with recording(getattr(self.model, "features", head)) as body, recording(head) as call:
            found = self.model(images)
        features = call["inputs"][0]
        features = features.mean((2, 3)) if features.ndim == 4 else features  # SqueezeNet pools after its head
        maps = body["output"] if hasattr(self.model, "features") else features
        return Outputs(maps, features, None if isinstance(head, nn.Identity) else found)

    def config_with_head(self, classes: Sequence[str]) -> NetworkConfig:
        options = self.config.get("torchvision_options", {}) | {"num_classes": len(classes)}
        return {"mean": MEAN, "std": STD, **self.config, "torchvision_options": options}


def names() -> list[str]:
    return torchvision.models.list_models(torchvision.models)


def create(name: str, num_classes: int = 0, **options: Any) -> Any:
    """With no classes, it returns the input of its last layer."""
    options |= {"aux_logits": False, "init_weights": False} if name in INCEPTIONS else {}
    network = torchvision.models.get_model(name, num_classes=num_classes or 1, **options)
    layers = [key for key, module in network.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)]
    network.head_name = layers[-1]
    if not num_classes:
        network.set_submodule(layers[-1], nn.Identity())
    if name.startswith("mnasnet"):  # it asks for a version number, which safetensors does not keep
        network._load_from_state_dict = partial(nn.Module._load_from_state_dict, network)
    return network


@contextmanager
def without_weights() -> Iterator[None]:
    """Build networks' outlines, quickly. Under torch.device("meta") a RegNet cannot work out its widths."""

    def empty(module: nn.Module, name: str, weight: Tensor) -> Any:
        return nn.Parameter(weight.to("meta"))

    with nn.modules.module.register_module_parameter_registration_hook(empty):
        yield


def preprocessing(name: str) -> Any:
    """That of its first published weights."""
    return next(iter(torchvision.models.get_model_weights(name))).transforms()


def options_for(name: str, side: int | None) -> dict[str, Any]:
    return {"image_size": side or preprocessing(name).crop_size[0]} if name.startswith("vit") else {}


def as_published(model: Model) -> Model:
    name = model.config["backbone"]
    own = preprocessing(name)
    side, resized = own.crop_size[0], own.resize_size[0]
    view = {"image_size": side, "centre_crop": crop_share(side, resized), "interpolation": own.interpolation.value}
    mean, std = own.mean, own.std
    if name in INCEPTIONS and (implied_std(model.weights) or 0) > (max(STD) + 0.5) / 2:
        mean = std = [0.5] * 3  # `transform_input`, which is on for the published weights and for no others
    summary = f"{model.summary}. It gets the preprocessing of torchvision's first weights for it"
    return replace(model, summary=summary, config={**model.config, "mean": mean, "std": std}, view=model.view | view)
