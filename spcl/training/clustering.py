"""An epoch's prototypes: embed what a phase clusters, and cluster it at each K and layer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from spcl.config.settings import Settings
from spcl.models.inference import BATCH_SIZES, View, embed, with_folded_norms
from spcl.objectives import edges
from spcl.objectives.kmeans import kmeans_at
from spcl.objectives.prototypes import LEFT_OUT, Prototypes, from_clustering
from spcl.packs.batches import Batches
from spcl.packs.packed import Pack
from spcl.randomness import derived_seed
from spcl.training.processes import Processes
from spcl.training.prototype_sources import SOURCES

MOST_KEPT_PIXELS = 2**26


@dataclass(frozen=True)
class Clusterer:
    source: str
    settings: Settings
    packs: Mapping[str, Batches]
    seed: int
    uncertainty: np.ndarray | None = None  # (N,) of each mask
    processes: Processes = Processes()  # noqa: RUF009 - it is frozen
    is_reused: bool = False  # in later epochs

    def shown_rows(self) -> np.ndarray:
        """For each image, the row of the source's pack that stands for it."""
        source = SOURCES[self.source]
        count = len(self.packs[source.pack])
        return source.donors(count, self.seed) if source.donors else np.arange(count)

    def clustered_rows(self) -> np.ndarray:
        """All images, less those with the most uncertain masks."""
        shown = self.shown_rows()
        if self.uncertainty is None or SOURCES[self.source].pack != "masks":
            return np.arange(len(shown))
        kept = len(shown) - round(self.settings.doubtful_share * len(shown))
        return np.sort(self.uncertainty[shown].argsort(kind="stable")[:kept])

    def embed(self, encoder: nn.Module | None, dtype: torch.dtype) -> list[Tensor]:
        """Unit embeddings of the clustered rows at the last layer and, for silhouettes, at the earlier ones.

        Without an encoder, silhouettes are embedded by their edges.
        """
        source = SOURCES[self.source]
        rows = self.shown_rows()[self.clustered_rows()]
        if encoder is None:
            return [self._edges(rows)]
        padded = np.resize(rows, len(rows) + -len(rows) % self.processes.count)
        mine = padded[self.processes.share(len(padded))]
        embeddings = embed(with_folded_norms(encoder), *self._views, dtype, mine, self.settings.image_size)
        layers = self.processes.gather(embeddings)[: len(rows)].split(self.settings.embedding_size, dim=1)
        return [layer.contiguous() for layer in (layers if source.pack == "masks" else layers[:1])]

    def silhouettes(self, batches: np.ndarray) -> Iterator[Tensor]:
        """What is clustered for each batch of images, as (B, 1, S, S) in [0, 1]."""
        pack, view = self._views
        fetched = pack.fetch(list(self.shown_rows()[batches]))
        return (view(pixels, pack.sizes[rows]).div_(255) for rows, pixels in fetched)

    @cached_property
    def _views(self) -> tuple[Batches, View]:
        """A pack, and how its rows become views. A CPU keeps small silhouettes ready, which saves a third of a pass."""
        source = SOURCES[self.source]
        stored, view = self.packs[source.pack], partial(source.view, self.settings)
        is_small = len(stored) * self.settings.image_size**2 <= MOST_KEPT_PIXELS
        if not (self.is_reused and source.pack == "masks" and stored.device.type == "cpu" and is_small):
            return stored, view
        ready = torch.cat([view(pixels, stored.sizes[rows]) for rows, pixels in stored.in_order(BATCH_SIZES["cpu"])])
        return Batches(Pack(stored.pack.manifest, ready.numpy()), stored.device), lambda views, sizes: views

    def _edges(self, rows: np.ndarray) -> Tensor:
        masks, view = self.packs["masks"], partial(SOURCES[self.source].view, Settings(image_size=edges.SIDE))
        batches = masks.in_order(BATCH_SIZES[masks.device.type], rows)
        return edges.embed_edges(view(pixels, masks.sizes[each]) / 255 for each, pixels in batches)

    def cluster(self, embeddings: Tensor, epoch: int, concentration: float) -> list[Prototypes]:
        """At each K."""
        seeds = {count: derived_seed(self.seed, f"clusters {count}", epoch) for count in self.settings.clusters}
        alpha = self.settings.concentration_alpha
        return [
            self._share(from_clustering(embeddings, *fit, concentration, alpha)) for fit in kmeans_at(embeddings, seeds)
        ]

    def _share(self, prototypes: Prototypes) -> Prototypes:
        for tensor in prototypes:  # sums on a GPU differ in their last bits, and all must share one clustering
            self.processes.broadcast_(tensor)
        assignments = prototypes.assignments.new_full((len(self.shown_rows()),), LEFT_OUT)
        assignments[self.clustered_rows()] = prototypes.assignments
        return prototypes._replace(assignments=assignments)
