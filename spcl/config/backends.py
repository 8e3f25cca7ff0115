"""The backends that make silhouettes and styled images. A backend is one file, and one entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spcl.config.settings import Settings

ADAIN_SIDE = 256  # AdaIN's strokes have a fixed size, and would hide the object in a smaller image


@dataclass(frozen=True)
class SilhouetteBackend:
    code: str  # module:name, called with the weights' file and a device. It returns a function from images to masks
    description: str  # completes "Silhouettes are …" in the report
    weights: str | None = None  # a file of the entry in resources/downloads.yaml that has the backend's name
    local_weights: str | None = None  # the setting that names a user's copy of that file
    operations: float = 15  # billions for one image, from which a cluster job's time is estimated
    uses_gpu: bool = True
    version: int | None = None  # see `digests.code_version`


@dataclass(frozen=True)
class StyleBackend:
    code: str  # module:name, called with the job's task, a painting and a device. It returns a `Stylist`
    settings: tuple[str, ...] = ()
    largest_patch: str | None = None  # a setting that matters only when it is smaller than the images
    download: Callable[["Settings"], str | None] = lambda settings: None  # an entry of resources/downloads.yaml
    local_weights: str | None = None  # the setting that names a user's copy of that download
    needs_training_images: bool = False
    least_side: int = 0  # smaller images are enlarged to this before they are repainted
    version: int | None = None


SILHOUETTE_BACKENDS = {
    "tracer": SilhouetteBackend(
        "spcl.silhouettes.tracer:Tracer",
        "model-labelled by tracer",
        weights="tracer_b7.pth",
        local_weights="tracer_weights",
        operations=200,
        version=1,
    ),
    "dinov2": SilhouetteBackend(
        "spcl.silhouettes.dinov2:Dinov2", "model-labelled by dinov2", weights="model.safetensors", version=1
    ),
    "grabcut": SilhouetteBackend("spcl.silhouettes.grabcut:load", "by GrabCut", uses_gpu=False, version=1),
}
EXACT = "exact"  # in place of a backend: the masks that a generated data set was drawn with

STYLE_BACKENDS = {
    "adain": StyleBackend(
        "spcl.styles.adain:load",
        download=lambda settings: "adain",
        local_weights="adain_weights",
        least_side=ADAIN_SIDE,
        version=1,
    ),
    "gram": StyleBackend(
        "spcl.styles.gram:load",
        settings=("gram_features", "gram_steps"),
        largest_patch="gram_crop",
        download=lambda settings: "resnet18" if settings.gram_features == "imagenet" else None,
        needs_training_images=True,
        version=1,
    ),
}
