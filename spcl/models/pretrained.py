"""One interface to a trained model of any library. Each takes images with spcl's normalisation."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Required, Self, TypedDict

import torch
from torch import Tensor, nn

from spcl.augment.views import MEAN, STD
from spcl.config.init import source_of
from spcl.errors import UserError
from spcl.models.convolutions import use_fast_convolutions

if TYPE_CHECKING:
    from spcl.models.model import Model

POOLER = {"pooler.dense.weight", "pooler.dense.bias"}  # of a ViT in transformers, where it is untrained
RANDOM_FILLS = ("normal_", "uniform_", "kaiming_uniform_", "erfinv_")
RUN_ERRORS = (AssertionError, AttributeError, RuntimeError, TypeError, ValueError)  # libraries refuse in all these ways


class NetworkConfig(TypedDict, total=False):
    """How to build a network again. It is stored with the weights, and is part of a model's fingerprint."""

    backbone: Required[str]  # its prefix names the source that builds it
    mean: Sequence[float]  # of its inputs, if they are not normalised as spcl's are
    std: Sequence[float]
    bgr: bool  # it takes blue first. `mean` and `std` still start with red
    classifies: bool  # whether a module, or a model of transformers, returns logits
    ignore_head: bool  # its last layer is a projection, or is untrained
    timm_options: dict[str, Any]  # for `timm.create_model`
    torchvision_options: dict[str, Any]  # for `torchvision.models.get_model`
    config: dict[str, Any]  # the configuration of a model of transformers
    class_token: bool  # whether that model's features are its class token, and not its pooler's output
    has_pooler: bool


class Outputs(NamedTuple):
    maps: Tensor  # the last layer's feature maps, or its tokens
    features: Tensor  # (B, width), pooled
    logits: Tensor | None  # (B, classes), if it has a head


class Pretrained(nn.Module):
    """Returns features. `model` has the weights under their own keys, and `classifier` a head that is kept apart.

    It runs any module. A source overrides `run` if it knows where its networks have their maps and features.
    """

    memory_format = torch.contiguous_format  # an unknown module's `.view` may need it

    def __init__(self, model: Any, config: NetworkConfig) -> None:
        super().__init__()
        self.model, self.config = model, config
        self.renormalise = Renormalise(config) if "mean" in config else nn.Identity()
        self.classifier: nn.Linear | None = None

    def train(self, mode: bool = True) -> Self:
        """Even in fine-tuning, batch norm keeps its statistics, which the head relies on, and dropout stays off."""
        return super().train(False)

    def place(self, device: torch.device) -> Self:
        if self.memory_format == torch.channels_last:
            use_fast_convolutions(self)
        return self.to(device, memory_format=self.memory_format)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.outputs(images).features

    def outputs(self, images: Tensor) -> Outputs:
        """A head of one logit tells two classes apart, and the second wins if that logit is positive."""
        maps, features, logits = self.raw_outputs(images)
        if logits is not None and logits.shape[1] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
        return Outputs(maps, features, logits)

    def raw_outputs(self, images: Tensor) -> Outputs:
        found = self.run(self.renormalise(images))
        if self.classifier is not None:
            return found._replace(logits=self.classifier(found.features))
        return found._replace(logits=None) if self.config.get("ignore_head") else found

    def run(self, images: Tensor) -> Outputs:
        """A classifier's features are the input of its last linear layer, or else its logits."""
        with recording(last_linear(self.model)) as head:
            found = self.model(images.contiguous())
        found = getattr(found, "logits", found)
        if not isinstance(found, Tensor) or len(found) != len(images):
            raise UserError("The module must return one tensor, with a row for each image. Wrap it in one that does.")
        found = found.reshape(len(images), -1).float()
        if not self.config.get("classifies", True):
            return Outputs(found, found, None)
        features = head["inputs"][0].float() if head and head["output"].numel() == found.numel() else found
        return Outputs(features, features, found)

    def weights(self) -> dict[str, Tensor]:
        """Those of `model`, under the names that its library writes to a file."""
        return self.model.state_dict()

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(weights)

    def config_with_head(self, classes: Sequence[str]) -> NetworkConfig | None:
        """The same network with its library's head for `classes`, or None if a head must be kept apart."""
        return None

    def write_config(self, folder: Path, model: "Model") -> str | None:
        """Write what a library needs, beside the weights of `model`, to load it. Returns that library, if any can."""
        return None


class _SkippingRandomWeights(torch.overrides.TorchFunctionMode):
    """Drawing weights that are about to be replaced is most of the time that it takes to build a network."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and func.__name__ in RANDOM_FILLS:
            target.data.zero_()
            return target
        return func(*args, **kwargs)


def build_network(
    config: NetworkConfig, weights: Mapping[str, Tensor] | None = None, classifier: Mapping[str, Tensor] = {}
) -> Pretrained:
    """A frozen network. `weights` must have exactly its keys. Without them it is untrained."""
    source = import_module(source_of(config["backbone"])[0].code)
    with _SkippingRandomWeights() if weights else nullcontext():
        network = source.build(config)
    if weights:
        network.load_weights(weights)
    if classifier:
        network.classifier = nn.Linear(classifier["weight"].shape[1], len(classifier["weight"]))
        network.classifier.load_state_dict(classifier)
    return network.eval().requires_grad_(False)


@torch.no_grad()
def blend(initial: Pretrained, trained: Pretrained, amount: float) -> Pretrained:
    """The weights of `initial` at 0, and of `trained` at 1 (Wortsman et al. 2022). A head kept apart is `trained`'s."""
    blended = copy.deepcopy(trained)
    for weight, start in zip(blended.model.parameters(), initial.model.parameters(), strict=True):
        weight.copy_(start.lerp(weight, amount))
    return blended


class Renormalise(nn.Module):
    """From images with spcl's normalisation to those with another."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        mean, std, self.is_bgr = config["mean"], config["std"], config.get("bgr")
        ours_mean, ours_std, its_mean, its_std = torch.tensor([MEAN, STD, mean, std])[..., None, None]
        self.scale, self.shift = nn.Buffer(ours_std / its_std), nn.Buffer((ours_mean - its_mean) / its_std)

    def forward(self, images: Tensor) -> Tensor:
        images = images * self.scale + self.shift
        return images.flip(1) if self.is_bgr else images


class OwnHead(nn.Module):
    """Returns a model's logits, after its features if `with_features`."""

    def __init__(self, network: Pretrained, with_features: bool = False) -> None:
        super().__init__()
        self.network, self.with_features = network, with_features

    def forward(self, images: Tensor) -> Tensor:
        _, features, logits = self.network.outputs(images)
        assert logits is not None, "only a model with classes answers by its own head"
        return torch.cat([features, logits], dim=1) if self.with_features else logits


def last_linear(model: nn.Module) -> nn.Module:
    return [nn.Identity(), *(module for module in model.modules() if isinstance(module, nn.Linear))][-1]


@contextmanager
def recording(module: nn.Module) -> Iterator[dict[str, Any]]:
    """Yield a dictionary that gets the `inputs` and `output` of the module's last call."""
    call: dict[str, Any] = {}
    with module.register_forward_hook(lambda _, inputs, output: call.update(inputs=inputs, output=output)):
        yield call
