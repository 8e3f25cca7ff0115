"""spcl from Python: run a study, score a module, run a model, and use losses and views. See docs/python.md."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.crops import whole_view
from spcl.augment.drawings import draw_images
from spcl.augment.views import normalise
from spcl.commands import predict as predicting
from spcl.config.keys import Keys
from spcl.errors import UserError
from spcl.models.frozen_encoder import FrozenEncoder
from spcl.models.reading import load_model
from spcl.models.sources.from_module import lend
from spcl.models.stored import feature_extractor
from spcl.objectives.losses import choose_contrasted, proto_nce
from spcl.objectives.prototypes import Prototypes, build_prototypes
from spcl.packs.transform import Transform
from spcl.runner import in_process
from spcl.store.downloads import plan_download
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs
from spcl.styles.features import load_features
from spcl.styles.retexture import Retexture

__all__ = [
    "FrozenEncoder",
    "Prototypes",
    "Retexture",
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
    with _keeping_torch_settings():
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
    with _keeping_torch_settings(), lend(module, name or type(module).__name__, may_classify) as argument:
        return command.evaluate([argument], keys, Path(out)).metrics


def predict(model: Path | str, images: Path | str, top: int = 5, **settings: Any) -> Iterator[dict[str, Any]]:
    """Yield the rows of `spcl predict`, one for each image, as they are computed."""
    with _keeping_torch_settings():
        keys = _as_keys({"threads": torch.get_num_threads()} | settings)
        yield from predicting.predict(str(model), Path(images), keys, top)


def load_encoder(model: Path | str, **settings: Any) -> FrozenEncoder:
    """The backbone of any MODEL, such as the cell results/demo/cells/shapes/spcl/e6/seed0, on the CPU."""
    loaded = load_model(str(model), _as_keys(settings))
    return FrozenEncoder(feature_extractor(loaded.build()), Transform.of(loaded.view), loaded.pixel_range)


def load_retexture(store: Path | str = "store") -> Retexture:
    """The views of `distil`. Its 47 MB of weights are downloaded into `store` once."""
    download = plan_download("texture_features")
    run_jobs([download], Path(store), torch.get_num_threads())
    return Retexture(load_features(Entry(Path(store), download.stage, download.key).folder))


def silhouette_views(masks: Tensor, size: int) -> Tensor:
    """S-PCL's encoder input for `masks` (B, H, W) or (B, 1, H, W): bool, floats in [0, 1], or uint8 to 255."""
    masks = masks[:, None] if masks.ndim == 3 else masks
    white = 255 if masks.dtype == torch.uint8 and masks.max() > 1 else 1
    if masks.ndim != 4 or masks.shape[1] != 1 or masks.min() < 0 or masks.max() > white:
        raise UserError("Masks must be (B, H, W) or (B, 1, H, W), and bool, 0 to 1, or uint8 from 0 to 255.")
    return normalise(whole_view(masks, size).div_(white))


class ShapeProtoNCE(nn.Module):
    """Equation 3 of the S-PCL paper, as a mean over several clusterings. Add it to your own loss."""

    def __init__(
        self,
        clusters: Sequence[int] = (2000, 4000, 6000),
        temperature: float = 0.1,
        alpha: float = 10.0,
        negatives: int = 1024,
    ) -> None:
        super().__init__()
        self.clusters, self.temperature, self.alpha, self.negatives = tuple(clusters), temperature, alpha, negatives
        self.clusterings: list[Prototypes] = []

    @torch.no_grad()
    def update(self, silhouette_embeddings: Tensor, seed: int = 0) -> None:
        """Before each epoch: cluster (N, D), whose row i is the embedding of image i's silhouette."""
        if len(silhouette_embeddings) < max(self.clusters):
            raise UserError(f"{len(silhouette_embeddings)} silhouettes cannot fill {max(self.clusters)} clusters.")
        unit = F.normalize(silhouette_embeddings.detach().float()).contiguous()
        self.clusterings = [build_prototypes(unit, k, self.temperature, self.alpha, seed) for k in self.clusters]

    def forward(self, embeddings: Tensor, indices: Tensor) -> Tensor:
        """`embeddings` (B, D) are of views of the images whose rows in `update` were `indices` (B,)."""
        if not self.clusterings:
            raise UserError("Call update() with the silhouettes' embeddings before the first step.")
        queries = F.normalize(embeddings.float())
        terms = []
        self.clusterings = [Prototypes(*(part.to(queries.device) for part in each)) for each in self.clusterings]
        for each in self.clusterings:
            own = each.assignments[indices.to(queries.device)]
            filled = each.sizes > 0
            ranks = (torch.rand(len(filled), device=queries.device) + ~filled).argsort().argsort()
            contrasted = choose_contrasted(ranks, filled, own, self.negatives)
            terms.append(proto_nce(queries, each.vectors, each.concentrations, own, contrasted))
        return torch.stack(terms).mean()


def _as_keys(settings: Mapping[str, Any]) -> Keys:
    """As text, which is how a command line and config.yaml give them."""
    return {
        key: list(map(str, value)) if isinstance(value, list | tuple) else str(value) for key, value in settings.items()
    }


@contextmanager
def _keeping_torch_settings() -> Iterator[None]:
    """Jobs set these for the whole process, which here is the caller's."""
    threads = torch.get_num_threads()
    tf32 = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = tf32
