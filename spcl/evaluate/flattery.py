"""Scores that are higher than a model deserves, because it has met the test before."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from spcl.data.packed import Manifest
from spcl.data.stimuli import IMAGENET_FILE
from spcl.evaluate.planning import Entrant
from spcl.study.downloads import catalogue
from spcl.study.flattery import COMPOSITES
from spcl.study.networks import TIMM

ON_HELD_OUT_IMAGES = ("linear", "knn", "style", "cues", "fusion")


def find_flattery(entrant: Entrant, held_out: Manifest | None) -> dict[str, list[str]]:
    """Each reason, with the evaluations that it bears on."""
    reasons = _reasons(entrant, held_out.paths if held_out else [])
    return {why: found for names, why in reasons if (found := [name for name in names if name in entrant.results])}


def _reasons(entrant: Entrant, held_out: list[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    model, settings = entrant.model, entrant.settings
    stems = [PurePosixPath(path).stem for path in held_out]
    from_imagenet = sum(stem.startswith("n") and bool(IMAGENET_FILE.fullmatch(stem)) for stem in stems)
    trained = "was trained" if model.saw_imagenet else "may have been trained"
    if from_imagenet and model.saw_imagenet is not False:
        count = f"{from_imagenet:,} of the {len(stems):,} held-out images are ImageNet training images"
        yield ON_HELD_OUT_IMAGES, f"it {trained} on ImageNet, and {count}"
    seen = set(map(_identify, model.trained_on))
    if again := sum(_identify(path) in seen for path in held_out):
        yield ON_HELD_OUT_IMAGES, f"{again:,} of the held-out images have the names of images that it was trained on"
    stylist = catalogue()["resnet18"]["files"]["model.safetensors"]["hub"].replace("timm/", TIMM)
    if (model.facts["backbone"], settings.style_transfer, settings.gram_features) == (stylist, "gram", "imagenet"):
        yield ("style",), "its own features gave the loss that made the styled images, which keeps their content for it"
    if model.saw_composites:
        yield ("cues",), COMPOSITES


def _identify(path: str) -> str:
    """ImageNet's names are unique wherever the files lie. Any other counts only under the same path."""
    stem = PurePosixPath(path).stem
    return stem if IMAGENET_FILE.fullmatch(stem) else path
