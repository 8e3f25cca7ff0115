"""spcl from Python: run a study, score a module, run a model, and use losses and views. See docs/python.md."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spcl.augment.drawings import draw_images
from spcl.commands import predict as predicting
from spcl.config.keys import Keys
from spcl.devices import restoring_torch
from spcl.errors import UserError
from spcl.models.frozen_encoder import FrozenEncoder
from spcl.models.reading import load_model
from spcl.models.sources.from_module import lend
from spcl.models.stored import feature_extractor
from spcl.objectives.prototypes import Prototypes, build_prototypes
from spcl.packs.transform import Transform
from spcl.runner import in_process
from spcl.styles.retexture import Retexture
from spcl.training.own_loop import DistilLoss, ShapeLoss, ShapeProtoNCE, load_retexture, silhouette_views

__all__ = [
    "DistilLoss",
    "FrozenEncoder",
    "Prototypes",
    "Retexture",
    "ShapeLoss",
    "ShapeProtoNCE",
    "build_prototypes",
    "draw_images",
    "evaluate",
    "load_encoder",
    "load_retexture",
    "predict",
    "run_study",
    "silhouette_views",
]


def run_study(*targets: Path | str, **settings: Any) -> Path:
    """Run a study as `spcl run` would, but in this process and without Snakemake. Returns the study's folder."""
    with restoring_torch():
        return in_process.run_study(_as_keys(settings), [os.path.relpath(target) for target in targets])


def evaluate(
    module: nn.Module,
    out: Path | str = "spcl-evaluation",
    *,
    classes: Sequence[str] | None = None,
    name: str | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Score a copy of `module` as `spcl evaluate` would, and return the rows of its metrics.csv.

    The module maps normalised images (B, 3, H, W) to features or, if it has `classes`, to their logits. Without
    them it keeps its own names, or 1,000 outputs are read as ImageNet's, unless `classes` is empty. `settings` are
    those of the command.
    """
    from spcl.commands.evaluate import command  # it imports all of the report's libraries

    if not isinstance(module, nn.Module):
        raise UserError(
            f"Give a torch.nn.Module, not a {type(module).__name__}. `spcl evaluate` reads names and files."
        )
    settings["classes"] = list(classes) if classes else None
    keys = _as_keys({key: value for key, value in settings.items() if value is not None})
    may_classify = classes is None or len(classes) > 0
    with restoring_torch(), lend(module, name or type(module).__name__, may_classify) as argument:
        return command.evaluate([argument], keys, Path(out)).metrics


def predict(model: Path | str, images: Path | str, top: int = 5, **settings: Any) -> Iterator[dict[str, Any]]:
    """Yield the rows of `spcl predict`, one for each image, as they are computed."""
    with restoring_torch():
        keys = _as_keys({"threads": torch.get_num_threads()} | settings)
        yield from predicting.predict(str(model), Path(images), keys, top)


def load_encoder(model: Path | str, **settings: Any) -> FrozenEncoder:
    """The backbone of any MODEL, such as the cell results/demo/cells/shapes/spcl/e6/seed0, on the CPU."""
    loaded = load_model(str(model), _as_keys(settings))
    return FrozenEncoder(feature_extractor(loaded.build()), Transform.of(loaded.view), loaded.pixel_range)


def _as_keys(settings: Mapping[str, Any]) -> Keys:
    """As text, which is how a command line and config.yaml give them."""
    return {
        key: list(map(str, value)) if isinstance(value, list | tuple) else str(value) for key, value in settings.items()
    }
