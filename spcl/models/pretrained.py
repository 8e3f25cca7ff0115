"""One interface to a trained model of any library. Each takes images with spcl's normalisation."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from spcl.errors import UserError
from spcl.models.normalisation import Renormalise


class Outputs(NamedTuple):
    maps: Tensor  # the last layer's feature maps, or its tokens
    features: Tensor  # (B, width), pooled
    logits: Tensor | None  # (B, classes), if it has a head


class Pretrained(nn.Module):
    """Returns features. `model` has the weights under their own keys, and `classifier` a head that is kept apart."""

    def __init__(self, model: Any, facts: Mapping[str, Any], classifier: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.model, self.facts = model, facts
        self.renormalise = Renormalise(facts["mean"], facts["std"]) if "mean" in facts else nn.Identity()
        self.classifier = None
        if classifier:
            self.classifier = nn.Linear(classifier["weight"].shape[1], len(classifier["weight"]))
            self.classifier.load_state_dict(classifier)

    def train(self, mode: bool = True) -> Self:
        """Even in fine-tuning, batch norm keeps its statistics, which the head relies on, and dropout stays off."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        return self.outputs(images).features

    def outputs(self, images: Tensor) -> Outputs:
        found = self.run(self.renormalise(images))
        return found if self.classifier is None else found._replace(logits=self.classifier(found.features))

    def run(self, images: Tensor) -> Outputs:
        raise NotImplementedError


class ResNet(Pretrained):
    """One of torchvision's, or `small`."""

    def run(self, images: Tensor) -> Outputs:
        *body, pool, _ = self.model.children()
        maps = nn.Sequential(*body)(images)
        return Outputs(maps, pool(maps).flatten(1), None)


class TimmModel(Pretrained):
    def run(self, images: Tensor) -> Outputs:
        maps = self.model.forward_features(images)
        logits = self.model.forward_head(maps).flatten(1) if self.model.num_classes else None
        return Outputs(maps, self.model.forward_head(maps, pre_logits=True).flatten(1), logits)


class TransformersModel(Pretrained):
    def run(self, images: Tensor) -> Outputs:
        is_vit = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        inputs = {"pixel_values": images, **({"interpolate_pos_encoding": True} if is_vit else {})}
        if not self.facts["classifies"]:
            found = self.model(**inputs)
            return Outputs(found.last_hidden_state, found.pooler_output.flatten(1), None)
        with _recording(self.model.base_model) as body, _recording(_last_linear(self.model)) as head:
            logits = self.model(**inputs).logits
        return Outputs(body["output"][0], head["inputs"][0].flatten(1), logits)


class UsersModule(Pretrained):
    """A classifier's features are the input of its last linear layer, or else its logits."""

    def run(self, images: Tensor) -> Outputs:
        with _recording(_last_linear(self.model)) as head:
            found = self.model(images.contiguous())
        found = getattr(found, "logits", found)
        if not isinstance(found, Tensor) or len(found) != len(images):
            raise UserError("The module must return one tensor, with a row for each image. Wrap it in one that does.")
        found = found.flatten(1).float()
        if not self.facts["classifies"]:
            return Outputs(found, found, None)
        features = head["inputs"][0].float() if head and head["output"].shape == found.shape else found
        return Outputs(features, features, found)


class OwnHead(nn.Module):
    """Returns a model's logits."""

    def __init__(self, network: Pretrained) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network.outputs(images).logits
        assert logits is not None, "only a model with classes answers by its own head"
        return logits


class FeaturesAndLogits(nn.Module):
    """Returns both, side by side."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        _, features, logits = self.network.outputs(images)
        return torch.cat([features, logits], dim=1)


def runs_at(network: Pretrained, side: int) -> bool:
    try:
        with torch.no_grad():
            network(torch.zeros(1, 3, side, side))
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError):  # libraries refuse in all these ways
        return False
    return True


def _last_linear(model: nn.Module) -> nn.Module:
    return [nn.Identity(), *(module for module in model.modules() if isinstance(module, nn.Linear))][-1]


@contextmanager
def _recording(module: nn.Module) -> Iterator[dict[str, Any]]:
    """Yield a dictionary that gets the `inputs` and `output` of the module's last call."""
    call: dict[str, Any] = {}
    with module.register_forward_hook(lambda _, inputs, output: call.update(inputs=inputs, output=output)):
        yield call
