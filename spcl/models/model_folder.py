"""A model as a folder that timm or transformers loads, with a model card."""

from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import Any

import spcl
from spcl.augment.views import MEAN, STD
from spcl.config.init import ModelDescription
from spcl.datasets.categories import readable, wnids
from spcl.files import printable, write_text
from spcl.models.history import read_history
from spcl.models.model import Model
from spcl.models.reading import read_described
from spcl.models.sources.exports import MODEL_FILE, with_head_inside, write_export
from spcl.models.stored import read_backbone, read_classifier
from spcl.packs.packed import read_manifest
from spcl.packs.transform import Transform

CARD, TAG, SCORES = "README.md", "tags: [spcl]", "\n## Scores\n\n"
FOLDER_FILES = (MODEL_FILE, CARD, "config.json", "preprocessor_config.json")
USAGE = {
    "timm": """```python
import timm

model = timm.create_model("local-dir:FOLDER", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
classes = model.pretrained_cfg.get("label_names")
```""",
    "transformers": """```python
from transformers import AutoImageProcessor, {auto}

model = {auto}.from_pretrained("FOLDER")
processor = AutoImageProcessor.from_pretrained("FOLDER")
```""",
    "spcl": "Neither timm nor transformers loads these weights as they are saved here. `spcl export FOLDER NEW` writes "
    "them under their library's keys, if it has this network, and `spcl export FOLDER model.onnx` writes ONNX.",
}
MOST_LISTED = 100  # classes, in a card


def read_finetuned(initial: ModelDescription, weights: Path, images: Path, **changes: Any) -> Model:
    """`weights` and `images` are the store's folders of the fine-tuned network and of its training images."""
    model, history, head = read_described(initial), read_history(weights), read_classifier(weights)
    history = replace(history, checksums=history.checksums + (read_manifest(images).checksums or []))
    if head and not (model.classifier and head["weight"].equal(model.classifier["weight"])):
        model = replace(model, classifier=head, own_keys={}, rest={})  # its file's layout was for the old head
    return replace(model, weights=read_backbone(weights)[1], history=history, training_pack=images, **changes)


def write_model_folder(folder: Path, model: Model, scores: str, **about: Any) -> str:
    """`scores` is plain text for the card, and `about` joins the metadata. Returns the library that loads it."""
    model = with_head_inside(model)
    write_export(folder / MODEL_FILE, model, **about)
    is_renamed = any(name != key for name, key in model.own_keys.items())
    library = (None if is_renamed else model.build().write_config(folder, model)) or "spcl"
    write_text(folder / CARD, printable(_card(model, library, scores)))
    return library


def describe_input(model: Model) -> dict[str, Any]:
    """How an image must be prepared for it."""
    colours = {"mean": list(model.config.get("mean", MEAN)), "std": list(model.config.get("std", STD))}
    return vars(Transform.of(model.view).plain) | colours | {"channels": "BGR" if "bgr" in model.config else "RGB"}


def _card(model: Model, library: str, scores: str) -> str:
    classes, has_head = model.history.classes, bool(model.count_logits())
    names = "ImageNet's, in their usual order." if classes == wnids() else f"There are {len(classes):,}."
    if len(classes) <= MOST_LISTED:
        names = indent("\n".join(f"{index} {readable(name)}" for index, name in enumerate(classes)), "    ")
    usage = USAGE[library].replace("{auto}", "AutoModelForImageClassification" if has_head else "AutoModel")
    parts = [
        f"---\nlibrary_name: {library}\npipeline_tag: image-{'classification' if has_head else 'feature-extraction'}",
        f"{TAG}\n---\n\n# A model from spcl\n\nspcl {spcl.__version__} made it from `{model.name}`.",
        f"Its network is that of `{model.config['backbone']}`.",
        f"\n## Use\n\n{usage}\n\n`spcl {'predict' if has_head else 'embed'}` and `spcl evaluate` take this folder.",
        "\n## Preprocessing\n\nPixels run from 0 to 1 before they are normalised.\n",
        *(f"- {name}: {value}" for name, value in describe_input(model).items()),
        f"\n## Classes\n\n{names if classes else 'It has no named classes.'}",
        f"{SCORES}{indent(scores, '    ') or 'None came with this model. `spcl evaluate` measures them.'}\n",
    ]
    return "\n".join(parts)
