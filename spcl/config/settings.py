"""Every key that a user can set, with its type, range and meaning. Presets override these defaults."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, fields
from math import isfinite, nan
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

from spcl.config.backbones import check_backbone
from spcl.config.backends import EXACT, SILHOUETTE_BACKENDS, STYLE_BACKENDS
from spcl.config.datasets import DATASETS
from spcl.config.methods import VIEWS, check_method
from spcl.config.stages import EVALUATIONS
from spcl.config.validators import After, Before, Limits, OneOf

AUTO, MOST_BLEND, NEW_HEAD = "auto", 2, "new"
MOST_GPUS = 64
ALL, LEAST_SAMPLE = "all", 10


def _split(value: Any) -> Any:
    """`[a,b]`, `a,b`, one value and a real list all mean a list."""
    if isinstance(value, str):
        return [item.strip("'\"") for item in re.split(r"[,\s]+", value.strip().strip("[]")) if item]
    return value if isinstance(value, list | tuple) else [value]


def _split_paths(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.strip().strip("[]").split(",") if item.strip()]
    return value


def _read_classes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    file = Path(value).expanduser()
    if os.path.isfile(file):  # noqa: PTH113 - unlike Path.is_file, it takes a list too long for a path
        if not (text := file.read_text(encoding="utf-8-sig").strip()):
            raise ValueError("that file is empty. Write one name a line")
        return [line.strip() for line in text.splitlines() if line.strip()]
    if "," not in value:
        raise ValueError("there is no such file. Give a text file with one name a line, or names as in cat,dog")
    return [name.strip("'\"") for name in _split_paths(value)]


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise ValueError("use letters, digits and . _ + - only, starting with a letter or digit")
    return name


def _tidy_folders(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys("none" if name.lower() == "none" else name.rstrip("/") for name in names))


def _check_range(values: tuple[float, ...]) -> tuple[float, ...]:
    if values and not (len(values) == 2 and values[0] < values[1]):
        raise ValueError("give the values of black and of white, as in 0,4095")
    return values


def _check_crop_mode(mode: str) -> str:
    if mode.partition(' {"class"')[0] not in ("center", "squash", "border"):  # see `packs.transform.Transform`
        raise ValueError("choose center, squash or border")
    return mode


def _read_mask_object(given: tuple[Any, ...]) -> tuple[str | int, ...]:
    words = list(map(str, given))
    if len(words) == 1 and words[0].lower() in ("light", "dark", "nonzero"):
        return (words[0].lower(),)
    if not all(re.fullmatch(r"-?[0-9]+", word) for word in words):
        raise ValueError("give light, dark, nonzero, or the object's numbers, as in 1,3")
    return tuple(sorted(set(map(int, words))))


def _read_channels(given: Any) -> tuple[float, ...]:
    try:
        values = tuple(map(float, re.findall(r"[^,\s\[\]()'\"]+", str(given))))
    except ValueError:
        values = (nan,)
    if len(values) not in (0, 1, 3) or not all(map(isfinite, values)):
        raise ValueError("give one number, or three for red, green and blue, as in 0.5,0.5,0.5")
    return values * 3 if len(values) == 1 else values


def _read_blend(given: Any) -> str | float:
    with suppress(ValueError, TypeError):
        if given == AUTO or 0 <= float(given) <= MOST_BLEND:
            return AUTO if given == AUTO else float(given)
    raise ValueError(f"give a number from 0 to {MOST_BLEND}, as in 0.5, or {AUTO}")


def _read_sample(given: Any) -> str | int:
    if str(given).lower() == ALL:
        return ALL
    if str(given).isdecimal() and int(given) >= LEAST_SAMPLE:
        return int(given)
    raise ValueError(f"give {ALL}, or a number of images from {LEAST_SAMPLE} up, as in 2000")


def _read_gpus(given: Any) -> str | int:
    if given == AUTO or (str(given).isdecimal() and int(given) <= MOST_GPUS):
        return AUTO if given == AUTO else int(given)
    raise ValueError(f"give a number from 0 to {MOST_GPUS}, or {AUTO}")


Several = Before(_split)
Distinct = After(lambda items: tuple(dict.fromkeys(items)))
Ascending = After(lambda items: tuple(sorted(set(items))))
Some = Limits(min_length=1)
Count = Annotated[int, Limits(ge=1)]
Plural = Annotated[int, Limits(ge=2)]
Budget = Annotated[int, Limits(ge=1, le=100_000)]
Seed = Annotated[int, Limits(ge=0, lt=2**31)]
Whole = Annotated[int, Limits(ge=0)]
Positive = Annotated[float, Limits(gt=0)]
Share = Annotated[float, Limits(ge=0, le=1)]
Pixels = Annotated[int, Limits(ge=16, le=1024)]
Location = Annotated[Path, After(lambda path: path.expanduser().absolute())]
Layer = Annotated[int, Limits(ge=1, le=3), Before(lambda name: str(name).removeprefix("layer"))]
Channels = Annotated[tuple[float, ...], Before(_read_channels)]
Dataset = Annotated[str, OneOf(DATASETS)]
Evaluations = Annotated[tuple[Annotated[str, OneOf(EVALUATIONS)], ...], Some, Several, Distinct]
Methods = Annotated[tuple[Annotated[str, After(check_method)], ...], Some, Several, Distinct]
ViewKinds = Annotated[tuple[Annotated[str, OneOf(VIEWS)], ...], Some, Several, Ascending]
SplitFolders = Annotated[tuple[str, ...], Limits(max_length=2), Before(_split_paths), After(_tidy_folders)]

# Every setting states its group, which decides the commands that take it and the jobs whose keys hold it.
T = TypeVar("T")
Study = Annotated[T, "study"]
Data = Annotated[T, "data"]
Pretraining = Annotated[T, "pretraining"]
Augmentation = Annotated[T, "augmentation"]  # in the key of every trained model, so a new one retrains them all
Finetuning = Annotated[T, "finetuning"]
Loading = Annotated[T, "loading"]  # what a model's file does not say of itself
Scoring = Annotated[T, "scoring"]
Machine = Annotated[T, "machine"]


@dataclass(frozen=True)
class Settings:
    """`keys.to_settings` makes one from what a user typed, and checks it."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False, "use_attribute_docstrings": True}

    # The study
    preset: Study[Literal["demo", "quick", "paper", "shape-augmentation"]] = "demo"
    """The recipe and grid that your keys are laid over. `quick` when `images` is given."""
    study: Study[Annotated[str, After(_check_name)] | None] = None
    """Name of the folder under results/. Default: the preset's name."""
    datasets: Study[Annotated[tuple[Dataset, ...], Some, Several, Distinct]] = ("shapes",)
    """Built-in data sets."""
    methods: Study[Methods] = ("random", "moco", "pcl", "spcl", "spcl+moco")
    """Such as simclr-shape, spcl, byol, dino, supervised-shapeaug or A+B. docs/methods.md lists them all."""
    epochs: Study[Annotated[tuple[Budget, ...], Some, Several, Ascending]] = (20,)
    """Epoch budgets. Each is a run with its own schedule."""
    seeds: Study[Annotated[tuple[Seed, ...], Some, Several, Ascending]] = (0,)
    """Two or more give intervals and verdicts."""
    evaluations: Study[Evaluations] = ("linear", "knn", "style", "smoothgrad")
    """What to measure in each cell."""
    store: Study[Location] = field(default_factory=Path("store").absolute)
    """Where work that all studies share is kept."""

    # Data
    images: Data[Location | None] = None
    """Your own images, in place of the preset's data sets: a folder, a table that lists them, or Parquet files."""
    masks: Data[Location | None] = None
    """Silhouettes for `images`, under the same relative paths."""
    split_folders: Data[SplitFolders] = ()
    """The folders or splits of `images` to train on and to hold out, or `none` for no splits. Default: by name."""
    pixel_range: Data[Annotated[tuple[float, ...], Several, After(_check_range)]] = ()
    """The values of black and white in `images` of more than 8 bits. Default: the fewest bits that hold them all."""
    mask_object: Data[Annotated[tuple[Any, ...], Several, After(_read_mask_object)]] = ()
    """What marks the object in `masks`: light, dark, nonzero, or its numbers. Default: found from the masks."""
    imagenet: Data[Location | None] = None
    """Your ImageNet folder, for imagenet100."""
    imagenet_classes: Data[Location | None] = None
    """A text file with one WordNet id a line. Default: CMC's 100 classes."""
    imagenet_split: Data[Literal["paper", "standard"]] = "paper"
    """`paper` pools ImageNet's two splits and cuts them 7:3."""
    imagenette: Data[Location | None] = None
    """An Imagenette archive or unpacked folder that you have, in place of the download."""
    stl10: Data[Location | None] = None
    """An STL-10 archive or unpacked folder that you have, in place of the download."""
    shapes_per_class: Data[Annotated[int, Limits(ge=4, le=100_000)]] = 300
    """Training images of each class in `shapes`."""
    shapes_coloured: Data[bool] = False
    """Give each class of `shapes` a colour of its own too, so that a network can choose between shape and texture."""
    val_fraction: Data[Annotated[float, Limits(gt=0, lt=1)]] = 0.2
    """Share of each class to hold out where spcl makes the split."""
    tuning: Data[bool] = False
    """Score on `val_fraction` of the training images, held out, and leave the validation images unread."""
    skip_unreadable: Data[bool] = False
    """Leave out and record files that do not decode, rather than stop."""
    stored_size: Data[Pixels] = 448
    """Training images are packed in their own proportions, with at most the pixels of a square of this side."""

    # Silhouettes and styles
    silhouettes: Data[Annotated[str, OneOf([*SILHOUETTE_BACKENDS, EXACT])]] = "dinov2"
    """Ignored where `masks` is given. `exact` is the outline that `shapes` was drawn with."""
    tracer_weights: Data[Location | None] = None
    """tracer_b7.pth, if you have it, in place of the download."""
    styles: Data[Location | None] = None
    """A folder of paintings, each of which makes a styled test set."""
    paintings: Data[Literal["famous", "generated"]] = "famous"
    """Without `styles`: three downloaded public-domain works, or three generated patterns."""
    style_transfer: Data[Annotated[str, OneOf(STYLE_BACKENDS)]] = "gram"
    """How images are repainted."""
    adain_weights: Data[Location | None] = None
    """A folder with vgg_normalised.pth and decoder.pth, in place of the downloads."""
    gram_features: Data[Literal["imagenet", "untrained"]] = "imagenet"
    """The weights of the ResNet-18 whose features give `gram` its loss."""
    gram_steps: Data[Count] = 300
    """Steps to fit each of `gram`'s networks."""
    gram_crop: Data[Pixels | None] = None
    """Largest side of the patches that they are fitted on. Below 96 it makes the fit quicker."""

    # Pretraining
    backbone: Pretraining[Annotated[str, After(check_backbone)]] = "resnet18"
    """One of torchvision's classifiers, timm:NAME for one of timm's networks, or `small`, a four-block ResNet."""
    patch_size: Pretraining[Annotated[int, Limits(ge=1, le=64)] | None] = None
    """Side of a transformer's patches. Default: the network's own."""
    embedding_size: Pretraining[Annotated[int, Limits(ge=1, le=2**16)]] = 256
    """Output size of the projection head."""
    image_size: Pretraining[Pixels] = 224
    """Side of the views that the network sees."""
    centre_crop: Pretraining[Annotated[float, Limits(gt=0, le=1)]] = 0.875
    """Share of the shorter side that unaugmented views keep."""
    interpolation: Pretraining[Literal["bilinear", "bicubic", "nearest", "lanczos"]] = "bilinear"
    """How an image is resized for scoring."""
    crop_mode: Pretraining[Annotated[str, After(_check_crop_mode)]] = "center"
    """How it is made square for scoring, in timm's words: by cutting, stretching or padding."""
    batch_size: Pretraining[Plural] = 128
    """Images a step, over all GPUs."""
    batch_norm_groups: Pretraining[Count] = 8
    """Parts of a batch that are normalised apart. Keys are shuffled among them."""
    optimiser: Pretraining[Literal["sgd", "adam", "adamw", "lars", "soap"]] = "sgd"
    """The optimiser of pretraining."""
    lr: Pretraining[Positive] = 0.03
    """Highest learning rate. It falls along a cosine, or with init= in a line."""
    lr_warmup_share: Pretraining[Share] = 0.0
    """Share of the steps over which the learning rate first rises from 0."""
    momentum: Pretraining[Annotated[float, Limits(ge=0, lt=1)]] = 0.9
    """The optimiser's momentum, which is Adam's β₁."""
    weight_decay: Pretraining[Annotated[float, Limits(ge=0)]] = 1e-4
    """The optimiser's weight decay."""
    key_momentum: Pretraining[Share] = 0.999
    """Momentum of MoCo's key encoder. That of BYOL's and DINO's teacher rises from this to 1."""
    temperature: Pretraining[Positive] = 0.1
    """τ of the contrastive losses, and the mean concentration of the prototypes in MoCo's own embedding."""
    queue_size: Pretraining[Annotated[int, Limits(ge=1, le=2**20)]] = 1024
    """Negative keys."""
    clusters: Pretraining[Annotated[tuple[Plural, ...], Some, Several, Ascending]] = (2000, 4000, 6000)
    """K of each clustering."""
    num_negative_prototypes: Pretraining[Count] = 1024
    """Prototypes to contrast with an image's own, capped at what exists."""
    concentration_alpha: Pretraining[Positive] = 10.0
    """α, which keeps small clusters from getting too large a concentration."""
    warmup_epochs: Pretraining[Whole] = 20
    """Epochs at the start without prototypes."""
    switch_epoch: Pretraining[Count] = 100
    """Epochs after which a hybrid changes to its second method."""
    fade_share: Pretraining[Share] = 0.0
    """Share of a hybrid's epochs after switch_epoch over which its first prototype term fades out. 0 is the paper's."""
    shape_weight: Pretraining[Annotated[float, Limits(ge=0)]] = 1.0
    """Weight of the shape term."""
    shape_embedding: Pretraining[Literal["auto", "network", "edges"]] = "auto"
    """What embeds the silhouettes. `auto` is the network for MoCo, as in the paper, and else their edges."""
    mask_weight: Pretraining[Annotated[float, Limits(ge=0)]] = 0.0
    """Weight, within the shape term, of predicting each view's silhouette from the last maps. The paper has none."""
    prototype_layers: Pretraining[Annotated[tuple[Layer, ...], Several, Ascending]] = ()
    """Earlier stages of a ResNet, from 1 to 3, that get shape prototypes of their own. The paper has none."""
    doubtful_share: Pretraining[Annotated[float, Limits(ge=0, le=0.9)]] = 0.0
    """Share of the silhouettes, the most uncertain, to leave out of the shape term. The paper leaves out none."""
    colour_weight: Pretraining[Annotated[float, Limits(ge=0)]] = 0.0
    """Weight of a term that keeps colour in the features, by predicting each view's. The papers have none."""
    shapeaug_views: Pretraining[Literal["both", "one"]] = "both"
    """Which of an image's two views a -shapeaug method makes shape-focused."""
    counterfactuals: Pretraining[Location | None] = None
    """A folder of images in CGN's format, in place of those that spcl composes from the training images."""
    finetune_epochs: Pretraining[Whole] = 0
    """Last epochs of a supervised variant's budget, which continue from plain `supervised`. With 0 it starts afresh."""
    crop_scale: Augmentation[Annotated[float, Limits(gt=0, le=1)]] = 0.2
    """Least share of an image's area that a random crop keeps."""
    jitter: Augmentation[Share] = 0.4
    """Strength of brightness, contrast and saturation jitter."""
    hue_jitter: Augmentation[Annotated[float, Limits(ge=0, le=0.5)]] = 0.1
    """Strength of hue jitter."""
    jitter_probability: Augmentation[Share] = 0.8
    """Share of views whose colours are jittered."""
    grey_probability: Augmentation[Share] = 0.2
    """Share of views turned grey."""
    blur_probability: Augmentation[Share] = 0.5
    """Share of views blurred, with σ from 0.1 to 2 pixels."""
    flip: Pretraining[bool] = True
    """Whether half of the views are mirrored. Turn it off for classes that are each other's mirror images."""
    precision: Pretraining[Literal["auto", "fp32", "bf16", "fp16"]] = "auto"
    """The number format. `auto` scores in fp32, and trains in bf16 where it can, else fp16 on a GPU or fp32."""

    # Fine-tuning
    init: Finetuning[str | None] = None
    """A model that every method starts from: a cell, a checkpoint, timm:NAME or hf:NAME. See docs/finetune.md."""
    mean: Loading[Channels] = ()
    """The mean that a checkpoint's inputs were normalised by, for pixels of 0 to 1. Default: ImageNet's."""
    std: Loading[Channels] = ()
    """Their standard deviation."""
    prefix: Loading[str | None] = None
    """If a checkpoint has two networks, the start of the keys to load."""
    classes: Loading[Annotated[tuple[str, ...], Before(_read_classes)]] = ()
    """The names of a head's outputs, in order, or a text file with one name a line. Default: the model's own."""
    head: Finetuning[Literal["keep", "new"]] = "keep"
    """`new` trains a classifier for the classes of `images`. `keep` teaches shape to the head that `init` has."""
    plain: Finetuning[bool] = False
    """With head=new, also fine-tune on the photographs alone, as a baseline."""
    training_size: Finetuning[Pixels | None] = None
    """Side of the views in fine-tuning. Default: image_size. Smaller ones are quicker, and teach less."""
    views: Finetuning[ViewKinds] = ("drawn", "retextured")
    """What `distil` learns to see through. Drawn views need silhouettes."""
    blend: Finetuning[Annotated[Any, After(_read_blend)]] = 1.0
    """How far to go from `init`, at 0, to the trained weights, at 1: up to 2, or `auto`. A change trains nothing."""
    max_loss: Finetuning[Annotated[float, Limits(gt=0, le=100)]] = 2.0
    """Points of accuracy that blend=auto gives up, by its estimate. A change trains nothing."""

    # Evaluation
    probe: Scoring[Literal["sgd", "logistic", "head"]] = "sgd"
    """`sgd` is the papers' protocol, `logistic` fits cached, standardised features, `head` is a classifier's own."""
    probe_epochs: Scoring[Count] = 20
    """Epochs of the `sgd` probe. Its learning rate falls tenfold after 60% and 80% of them."""
    probe_lr: Scoring[Positive] = 0.03
    """Initial learning rate of the `sgd` probe."""
    probe_batch_size: Scoring[Count] = 256
    """Batch size of the `sgd` probe."""
    sample: Scoring[Annotated[Any, After(_read_sample)]] = ALL
    """Held-out images to score, or `all`. It limits the probe's training images too. `spcl evaluate` takes 2000."""
    knn_neighbours: Scoring[Count] = 20
    """Neighbours that vote in `knn`."""
    smoothgrad_count: Scoring[Annotated[int, Limits(ge=1, le=64)]] = 4
    """Held-out images to pick, by a fixed seed."""
    smoothgrad_images: Scoring[Annotated[tuple[str, ...], Before(_split_paths), Distinct]] = ()
    """Held-out images to use instead, by their paths within the data set."""
    smoothgrad_samples: Scoring[Count] = 50
    """Noisy copies of each image."""
    smoothgrad_noise: Scoring[Share] = 0.15
    """σ of the noise, as a share of the input range."""
    cue_images: Scoring[Plural] = 1000
    """Held-out images that `cues` alters, picked by a fixed seed."""
    test: Scoring[Annotated[tuple[Location, ...], Before(_split_paths), Distinct]] = ()
    """More test sets, each in any form that `images` takes."""
    dist: Scoring[Location | None] = None
    """The folder of the DiST test of global shape, with original/, set1/ and set2/."""
    ood: Scoring[Location | None] = None
    """A folder with some or all of the model-vs-human benchmark's 17 sets, in place of the download."""
    ood_answers: Scoring[Location | None] = None
    """People's answers: the benchmark's raw-data folder. Default: `answers` or `raw-data` within `ood`."""

    # The machine. None of these is part of a job's key.
    device: Machine[Literal["auto", "cpu", "cuda", "mps"]] = "auto"
    """`auto` takes an NVIDIA GPU if there is one. `mps` is a Mac's."""
    gpus: Machine[Annotated[Any, After(_read_gpus)]] = 1
    """GPUs for a training job, or with device=cpu its processes. `auto` takes one here, but asks a cluster for none."""
    threads: Machine[Annotated[int, Limits(ge=1, le=1024)]] = 8
    """CPU threads a job."""
    compile: Machine[Literal["auto"] | bool] = "auto"
    """Whether to compile the training step. `auto` does on a GPU."""
    checkpoint_seconds: Machine[Annotated[float, Limits(ge=0)]] = 180.0
    """Time between saves of a running training job."""
    max_minutes: Machine[Count | None] = None
    """The longest time to ask a cluster for. A longer job continues in as many allocations as it needs."""

    @property
    def processes(self) -> int:
        """Of a training job."""
        return 1 if self.gpus == AUTO else max(1, self.gpus)

    def pick(self, *keys: str) -> dict[str, Any]:
        """The values of `keys`, as JSON holds them."""
        return json.loads(json.dumps({key: getattr(self, key) for key in KEYS if key in keys}, default=str))

    def pick_half_precision(self) -> dict[str, Any]:
        """For a job that scores, to which `auto` and fp32 are the same."""
        return self.pick("precision") if self.precision in ("bf16", "fp16") else {}

    def pick_changed(self, *keys: str) -> dict[str, Any]:
        """The values of `keys` that differ from their defaults. An option's default is off."""
        return self.pick(*(key for key in keys if getattr(self, key) != getattr(Settings, key)))


KEYS = tuple(each.name for each in fields(Settings))


def keys_of(*groups: str) -> tuple[str, ...]:
    return tuple(each.name for each in fields(Settings) if get_args(each.type)[-1] in groups)
