"""The vision models of Hugging Face's transformers: their weights, classes and preprocessing."""

import inspect
import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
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
from spcl.models.pretrained import POOLER, RUN_ERRORS, NetworkConfig, Outputs, Pretrained, last_linear, recording
from spcl.packs.image_processor import ImageProcessor, import_transformers
from spcl.packs.transform import FILTERS, Transform, crop_share
from spcl.store.hub import cached_revision

transformers = import_transformers()
MOST_LEVELS_APART = 2  # in any pixel. The two backends of transformers round this differently themselves
PICTURE_SIZES = ((640, 480), (333, 500), (500, 375), (97, 61), (301, 200))


class TransformersModel(Pretrained):
    memory_format = torch.channels_last

    def run(self, images: Tensor) -> Outputs:
        parameters = inspect.signature(self.model.forward).parameters
        inputs: dict[str, Any] = {"pixel_values": images}
        if "interpolate_pos_encoding" in parameters:
            inputs["interpolate_pos_encoding"] = True
        if "noise" in parameters:  # by which MAE would shuffle its patches, even when it masks none
            patches = (images.shape[-1] // self.model.config.patch_size) ** 2
            inputs["noise"] = torch.arange(patches, device=images.device).expand(images.shape[0], -1)
        if self.config["classifies"]:
            with recording(self.model.base_model) as body, recording(last_linear(self.model)) as head:
                logits = self.model(**inputs).logits
            return Outputs(body["output"][0], head["inputs"][0].flatten(1), logits)
        found = self.model(**inputs)
        tokens, features = found.last_hidden_state, getattr(found, "pooler_output", None)
        if features is None or self.config.get("class_token"):
            has_class_token = any(name.endswith("cls_token") for name, _ in self.model.named_parameters())
            pooled = tokens.mean(dim=(2, 3) if tokens.ndim == 4 else 1)
            features = tokens[:, 0] if has_class_token else pooled
        return Outputs(tokens, features.flatten(1), None)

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
        own = self.config["config"] | _labels(classes) | {"problem_type": None}  # the old head's may be multi-label
        config = {**self.config, "classifies": True, "config": own}
        return cast(NetworkConfig, {key: config[key] for key in config if key not in ("class_token", "has_pooler")})

    def write_config(self, folder: Path, model: Model) -> str | None:
        view, classes = Transform.of(model.view), model.history.classes
        processor, view = view.processor, view.plain
        if self.classifier is not None or (not processor and (view.crop_mode == "border" or "bgr" in self.config)):
            return None
        own = self.model.config
        if len(classes) == own.num_labels and classes != find_names(self.config["config"], len(classes)):
            own.update(_labels(classes))
        own.architectures = [type(self.model).__name__]
        own.save_pretrained(folder)
        if processor:
            processor.processor.save_pretrained(folder)
            return "transformers"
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
    with _downloading(name):
        about = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if about.model_type == "timm_wrapper":  # its files are timm's own
        from spcl.models.sources import from_timm

        place = "local-dir:" if Path(name).is_dir() else "hf-hub:"
        return replace(from_timm.read(place + name, options), name=argument)
    with _downloading(name):
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        network, classifies, missing = _load(name, about)
    view, colours = _read_preprocessing(argument, processor)
    own = json.loads(network.config.to_json_string(use_diff=False))
    config: NetworkConfig = {"backbone": argument, "config": own, "classifies": classifies, **colours}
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
    summary = f"took all {len(weights)} tensors of a {type(network).__name__}"
    return Model(argument, summary, config, weights, history, vars(view), revision=cached_revision(name))


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's errors and those of transformers share no base
        raise UserError(
            f"Cannot get the vision model {HF}{name} ({first_line(error)}). Check the name and the network, or give a "
            "folder that save_pretrained wrote, with its image processor."
        ) from error


def _load(name: str, config: Any) -> tuple[Any, bool, set[str]]:
    """The network, whether it is a classifier, and the weights that its files lack."""
    options = {"dtype": torch.float32, "output_loading_info": True, "trust_remote_code": False}
    if not any("ForImageClassification" in each for each in config.architectures or ()):
        tower = getattr(config, "vision_config", None)  # of a model of images and text, such as CLIP
        changes = {"config": tower} if tower else {"mask_ratio": 0.0} if config.model_type == "vit_mae" else {}
        network, loading = _auto_class(False).from_pretrained(name, **options, **changes)
        if config.architectures or not any(key.startswith("classifier.") for key in loading["unexpected_keys"]):
            return network, False, set(loading["missing_keys"])
    network, loading = _auto_class(True).from_pretrained(name, **options)
    return network, True, set(loading["missing_keys"])


def _read_preprocessing(name: str, library: Any) -> tuple[Transform, Any]:
    """The processor's view, and its colours for a `NetworkConfig`. It is not called where a plain view is the same."""
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(15, 20, 3), dtype=np.uint8))
    pictures = [np.asarray(noise.resize(size)) for size in PICTURE_SIZES]
    try:
        processor = ImageProcessor(library)
        views = np.stack(list(map(processor, pictures))).astype(int)
        side = views.shape[1]
        if views.shape[2] != side or processor.channels not in ([0, 1, 2], [2, 1, 0]):
            raise ValueError("its output is not a square in colour")
    except (*RUN_ERRORS, LookupError) as error:
        raise UserError(
            f"The {type(library).__name__} of {name} fails to make squares of one size ({first_line(error)}). Correct "
            "its preprocessor_config.json, or give the model to spcl.api.evaluate as a module."
        ) from error
    about = library.to_dict()
    size = about.get("size") or {}
    shares = (crop_share(side, size.get("shortest_edge") or size.get("height") or side), about.get("crop_pct") or 1)
    candidates = (Transform(side, *each) for each in product(shares, FILTERS, ("center", "squash")))
    view = min(candidates, key=lambda each: np.abs(each(pictures[0]) - views[0]).mean())
    colours: dict[str, Any] = {"bgr": True} if processor.channels[0] else {}
    # Libraries round a crop's offset differently, for one width in every four.
    pictures += [np.asarray(noise.resize((view.scaled_side + more, view.scaled_side))) for more in range(4)]
    if colours or any(np.abs(view(each).astype(int) - processor(each)).max() > MOST_LEVELS_APART for each in pictures):
        view = view.done_by(processor)
    for key, measured, plain in (("mean", processor.mean, 0), ("std", processor.std, 1)):
        stated = np.broadcast_to(about[f"image_{key}"] if about.get("do_normalize") else plain, 3)
        colours[key] = (stated if np.allclose(stated, measured, atol=1e-5) else measured.round(6)).tolist()
    return view, colours
