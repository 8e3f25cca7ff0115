"""The vision models of Hugging Face's transformers: their weights, classes and preprocessing."""

import inspect
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor

from spcl.config.backbones import HF
from spcl.config.init import LoadOptions
from spcl.datasets.categories import wnids
from spcl.errors import UserError, first_line, some
from spcl.models.class_names import assume_names, find_names
from spcl.models.history import History
from spcl.models.model import Model
from spcl.models.pretrained import POOLER, NetworkConfig, Outputs, Pretrained, last_linear, recording
from spcl.packs.transform import FILTERS, Transform

try:
    import transformers
except ImportError as error:
    raise UserError(f"{HF}NAME needs transformers. Install it with: pip install 'spcl[hf]'") from error

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
MOST_LEVELS_APART = 1.0  # on average, between our view of a test picture and the image processor's


class TransformersModel(Pretrained):
    memory_format = torch.channels_last

    def run(self, images: Tensor) -> Outputs:
        is_vit = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        inputs = {"pixel_values": images, **({"interpolate_pos_encoding": True} if is_vit else {})}
        if self.config["classifies"]:
            with recording(self.model.base_model) as body, recording(last_linear(self.model)) as head:
                logits = self.model(**inputs).logits
            return Outputs(body["output"][0], head["inputs"][0].flatten(1), logits)
        found = self.model(**inputs)
        features = (
            found.last_hidden_state[:, 0] if self.config.get("class_token") else getattr(found, "pooler_output", None)
        )
        if features is None:
            name = self.config["backbone"]
            raise UserError(f"{name} is neither an image classifier nor a backbone with pooled features. Choose one.")
        return Outputs(found.last_hidden_state, features.flatten(1), None)

    def weights(self) -> dict[str, Tensor]:
        """Their names in memory differ between versions of transformers. Those in its files do not."""
        with tempfile.TemporaryDirectory() as folder:
            self.model.save_pretrained(folder)
            shards = map(load_file, sorted(Path(folder).glob("*.safetensors")))
            return {name: tensor.clone() for shard in shards for name, tensor in shard.items()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Under either kind of name."""
        if weights.keys() != self.model.state_dict().keys():
            loaded, loading = type(self.model).from_pretrained(
                None,
                config=self.model.config,
                state_dict=dict(weights),
                output_loading_info=True,
                **_options(self.config),
            )
            if missing := sorted(loading["missing_keys"]):
                raise UserError(
                    f"The stored {self.config['backbone']} has no weights for {some(missing)}. Open it with the "
                    "version of transformers that stored it."
                )
            weights = loaded.state_dict()
        self.model.load_state_dict(weights)

    def config_with_head(self, classes: Sequence[str]) -> NetworkConfig | None:
        if type(self.model.config) not in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
            return None
        config = {**self.config, "classifies": True, "config": self.config["config"] | _labels(classes)}
        return cast(NetworkConfig, {key: config[key] for key in config if key not in ("class_token", "has_pooler")})

    def write_config(self, folder: Path, model: Model) -> str | None:
        view, classes = Transform.of(model.view), model.history.classes
        if self.classifier is not None or view.crop_mode == "border":
            return None
        own = self.model.config
        if len(classes) == own.num_labels and classes != find_names(self.config["config"], len(classes)):
            own.update(_labels(classes))
        own.architectures = [type(self.model).__name__]
        own.save_pretrained(folder)
        sides = ("height", "width") if view.crop_mode == "squash" else ("shortest_edge",)
        transformers.BitImageProcessor(
            size=dict.fromkeys(sides, view.scaled_side),
            crop_size=dict.fromkeys(("height", "width"), view.image_size),
            resample=FILTERS[view.interpolation],
            image_mean=list(self.config["mean"]),
            image_std=list(self.config["std"]),
        ).save_pretrained(folder)
        return "transformers"


def _labels(classes: Sequence[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(classes)), "label2id": {name: index for index, name in enumerate(classes)}}


def build(config: NetworkConfig) -> Pretrained:
    own = transformers.AutoConfig.for_model(**config["config"])
    return TransformersModel(_auto_class(config["classifies"]).from_config(own, **_options(config)), config)


def _options(config: NetworkConfig) -> dict[str, Any]:
    return {"dtype": torch.float32} | ({"add_pooling_layer": config["has_pooler"]} if "has_pooler" in config else {})


def _auto_class(classifies: bool) -> Any:
    return transformers.AutoModelForImageClassification if classifies else transformers.AutoModel


def read(name: str, options: LoadOptions) -> Model:
    """From the hub or a folder. No code that comes with a model is run."""
    argument, name = HF + name, os.path.expanduser(name)  # noqa: PTH111 - it may be no path
    network, classifies, missing, processor = _download(name)
    view, mean, std = _read_preprocessing(name, processor)
    own = json.loads(network.config.to_json_string(use_diff=False))
    config: NetworkConfig = {"backbone": argument, "config": own, "classifies": classifies, "mean": mean, "std": std}
    weights = {key: tensor for key, tensor in network.state_dict().items() if key not in missing}
    if network.state_dict().keys() >= POOLER:
        config |= {"class_token": True, "has_pooler": not missing}
        missing -= POOLER
    if missing:
        raise UserError(
            f"{argument} has no weights for {some(sorted(missing))}, so nothing was scored. Choose a whole model."
        )
    logits = network.config.num_labels if classifies else 0
    classes = find_names(own, logits) or assume_names(logits)
    history = History(classes, saw_imagenet=classes[-len(wnids()) :] == wnids() or None)
    return Model(
        argument, f"took all {len(weights)} tensors of a {type(network).__name__}", config, weights, history, view
    )


def _download(name: str) -> tuple[Any, bool, set[str], Any]:
    """The network, whether it is a classifier, the weights that its files lack, and its image processor."""

    def load(classifies: bool) -> Any:
        return _auto_class(classifies).from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )

    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        classifies = any("ForImageClassification" in each for each in config.architectures or ())
        network, loading = load(classifies)
        if not config.architectures and any(key.startswith("classifier.") for key in loading["unexpected_keys"]):
            classifies = True
            network, loading = load(classifies)
    except Exception as error:  # the hub's errors and those of transformers share no base
        reason = first_line(error)
        raise UserError(
            f"Cannot get the vision model {HF}{name} ({reason}). Check the name and the network, or give a folder "
            "that save_pretrained wrote, with its image processor."
        ) from error
    return network, classifies, set(loading["missing_keys"]), processor


def _read_preprocessing(name: str, processor: Any) -> tuple[dict[str, Any], list[float], list[float]]:
    """An image processor as spcl's settings of the view, and its `mean` and `std`. It is checked on a picture."""
    about = processor.to_dict()
    noise = np.random.default_rng(0).integers(256, size=(15, 20, 3), dtype=np.uint8)
    picture = Image.fromarray(noise).resize((640, 480), Image.Resampling.BICUBIC)
    expected = processor(picture, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    mean, std = (about["image_mean"], about["image_std"]) if about.get("do_normalize") else (0, 1)
    mean, std = np.broadcast_to(mean, 3), np.broadcast_to(std, 3)

    side, size = len(expected), about.get("size") or {}
    resized = size.get("shortest_edge") or size.get("height") or side
    filters = [key for key, value in FILTERS.items() if value == about.get("resample")]
    for interpolation in filters if expected.shape == (side, side, 3) else ():
        for centre_crop in (min(1, side / resized), about.get("crop_pct") or 1):
            for crop_mode in ("center", "squash"):
                transform = Transform(side, centre_crop, interpolation, crop_mode)
                if np.abs(transform(np.asarray(picture)) - 255 * (expected * std + mean)).mean() < MOST_LEVELS_APART:
                    return vars(transform), mean.tolist(), std.tolist()
    raise UserError(
        f"spcl cannot show images as the {type(processor).__name__} of {HF}{name} does. Give the model to "
        "spcl.api.evaluate as a module, with the nearest image_size, centre_crop, mean and std."
    )
