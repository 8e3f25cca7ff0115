"""Describe the last epoch's shape prototypes at the smallest K, and keep pictures of some."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import adjusted_rand_score
from torch import Tensor, nn

from spcl.augment.crops import as_uint8
from spcl.config.backbones import Architecture
from spcl.config.settings import Settings
from spcl.devices import choose_dtype
from spcl.files import read_csv, write_csv
from spcl.models.checkpoints import load_checkpoint, under
from spcl.models.encoder import Encoder
from spcl.objectives.prototypes import LEFT_OUT, Prototypes, from_clustering
from spcl.packs.batches import Batches
from spcl.packs.packed import UNLABELLED, Pack, read_pack
from spcl.packs.thumbnails import LARGEST_SIDE, thumbnails
from spcl.randomness import generator
from spcl.scoring.frozen_model import scoring_device
from spcl.store.entries import STATE, read_record
from spcl.store.tasks import Task, as_settings
from spcl.training.assignments import load_assignments
from spcl.training.clustering import Clusterer
from spcl.training.prototype_sources import SOURCES
from spcl.training.terms import CONCENTRATION

MOST_SHOWN = 30
NEAREST = 5
MOST_AVERAGED = 500


def run(task: Task) -> dict[str, Any]:
    folder = task.inputs["encoder"]
    record = read_record(folder)
    trained = record["jobs"][-1]["settings"]
    settings = as_settings(Settings().pick("patch_size", "shape_embedding", "doubtful_share") | trained)
    count = min(trained["clusters"])
    device = scoring_device(task)
    dtype = choose_dtype(dict(task.settings).get("precision", "fp32"), device)
    log = read_csv(folder / "result.csv")
    epochs = [int(row["epoch"]) for row in log if row["clustered"] == log[-1]["clustered"]]
    history = [load_assignments(folder, epoch)[count] for epoch in epochs]

    images, masks = read_pack(task.inputs["train"]), read_pack(task.inputs["masks"])
    uncertainty = np.load(task.inputs["doubts"] / "doubts.npy") if "doubts" in task.inputs else None
    batches = {"masks": Batches(masks, device)}
    clusterer = Clusterer(log[-1]["clustered"], settings, batches, trained["seed"], uncertainty)
    encoder, concentration = _load_embedder(folder, settings)
    embeddings = clusterer.embed(encoder and encoder.to(device), dtype)[0]
    clustered = clusterer.clustered_rows()
    prototypes = _rebuild(embeddings, history[-1][clustered], count, concentration, settings)

    manifest = images.manifest
    rows: list[dict[str, Any]] = []
    for cluster in prototypes.sizes.argsort(descending=True, stable=True)[: prototypes.sizes.count_nonzero()].tolist():
        members = history[-1] == cluster
        row = {"prototype": cluster, "size": int(members.sum())}
        row["concentration"] = float(prototypes.concentrations[cluster])
        if commonest := commonest_class(manifest.labels[members]):
            row |= {"class": manifest.classes[commonest[0]], "purity": commonest[1]}
        if len(history) > 1:
            row["overlap"] = best_overlap(members, history[-2])
        rows.append(row)
    write_csv(task.out / "result.csv", rows)

    places = np.unique(np.linspace(0, len(rows) - 1, MOST_SHOWN).round().astype(int))  # from largest to smallest
    shown = [rows[place]["prototype"] for place in places]
    # Rank by the silhouettes' embeddings: by the photographs' own, any that is white on black would be nearest.
    similarities = prototypes.vectors[shown] @ embeddings.T
    nearest = clustered[similarities.topk(min(NEAREST, len(clustered))).indices.cpu().numpy()]
    means = [_mean_silhouette(clusterer, masks, history[-1] == cluster) for cluster in shown]
    pictures = np.stack([thumbnails(images, each) for each in nearest])
    np.savez_compressed(task.out / "result.npz", places=places, silhouettes=np.stack(means), nearest=pictures)

    shuffled = generator(0, "purity").permutation(manifest.labels)
    curve = stabilities(history)
    metrics = {"purity": purity(history[-1], manifest.labels), "purity_by_chance": purity(history[-1], shuffled)}
    metrics["stability"] = curve[-1] if curve else None
    return {
        "metrics": {name: value for name, value in metrics.items() if value is not None},
        "collapsed": record["summary"]["collapsed"],
        "clusters": count,
        "epoch": epochs[-1],
        "stabilities": list(zip(epochs[1:], curve, strict=True)),
    }


def _load_embedder(folder: Path, settings: Settings) -> tuple[nn.Module | None, float]:
    """What embedded the silhouettes in training, which is None for their edges, and the mean concentration."""
    state, trained = load_checkpoint(folder / STATE)[0], Architecture.of(vars(settings), folder)
    if head := under("prototypes.head.", state):
        if settings.shape_embedding != "network":
            return None, CONCENTRATION
        encoder = Encoder(trained, settings.embedding_size)
        encoder.head.load_state_dict(head)
        return encoder, CONCENTRATION
    weights = under("learner.key_encoder.", state)
    encoder = Encoder(
        trained if under("backbone.model.", weights) else trained._replace(stored=None), settings.embedding_size
    )
    encoder.load_state_dict({name: weights[name] for name in encoder.state_dict()})
    return encoder, settings.temperature


def _rebuild(
    embeddings: Tensor, assignments: np.ndarray, count: int, concentration: float, settings: Settings
) -> Prototypes:
    """Recompute the prototypes from the last encoder's embeddings, since training saves only the assignments."""
    clusters = torch.from_numpy(assignments).to(embeddings.device)
    sums = embeddings.new_zeros(count, embeddings.shape[1]).index_add_(0, clusters, embeddings)
    centroids = sums / torch.bincount(clusters, minlength=count).clamp(min=1)[:, None]
    return from_clustering(embeddings, centroids, clusters, concentration, settings.concentration_alpha)


def _mean_silhouette(clusterer: Clusterer, masks: Pack, members: np.ndarray) -> np.ndarray:
    """The mean of the silhouettes that were clustered, which for a control are not the images' own."""
    rows = clusterer.shown_rows()[members][:MOST_AVERAGED]
    pixels, sizes = torch.from_numpy(masks.pixels[rows]), torch.from_numpy(masks.manifest.sizes[rows])
    small = Settings(image_size=min(LARGEST_SIDE, masks.pixels.shape[-1]))
    return as_uint8(SOURCES[clusterer.source].view(small, pixels, sizes).mean(dim=0))


def commonest_class(labels: np.ndarray) -> tuple[int, float] | None:
    """The commonest class among a cluster's labelled images, and its percentage of them."""
    counts = np.bincount(labels[labels != UNLABELLED])
    return (int(counts.argmax()), 100 * float(counts.max() / counts.sum())) if len(counts) else None


def purity(assignments: np.ndarray, labels: np.ndarray) -> float | None:
    """The percentage of labelled, clustered images that are of their cluster's commonest class."""
    kept = (labels != UNLABELLED) & (assignments != LEFT_OUT)
    clusters = [labels[kept & (assignments == cluster)] for cluster in np.unique(assignments[kept])]
    return 100 * float(sum(np.bincount(each).max() for each in clusters) / kept.sum()) if clusters else None


def best_overlap(members: np.ndarray, earlier: np.ndarray) -> float:
    """The IoU of a cluster, `members` (N,) bool, with the most similar one among `earlier` assignments (N,)."""
    sizes = np.bincount(earlier[earlier != LEFT_OUT])
    shared = np.bincount(earlier[members & (earlier != LEFT_OUT)], minlength=len(sizes))
    return float((shared / (members.sum() + sizes - shared)).max())


def stabilities(epochs: Sequence[np.ndarray]) -> list[float]:
    """The adjusted Rand index of each epoch's assignments with those of the epoch before."""
    pairs = pairwise(epochs)
    return [float(adjusted_rand_score(a[kept], b[kept])) for a, b in pairs if (kept := np.minimum(a, b) >= 0).any()]
