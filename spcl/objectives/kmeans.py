"""k-means with the settings of PCL's code: faiss on a CPU, and the same algorithm in torch on a GPU or without it."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import torch
from torch import Tensor

ITERATIONS = 20
RESTARTS = 5
MOST_POINTS_PER_CENTROID = 1000  # beyond this, centroids are fitted on a sample
DISTANCES_AT_ONCE = 2**27
SMALL_PROBLEM = 2**20  # distances
MANY_CLUSTERS = 1000  # from this count on, most centroids stop moving after two iterations
FAISS_RESTART_STRIDE = 15_486_557  # what faiss adds to its seed for each restart
SPLIT_NUDGE = 1 / 1024


def kmeans(points: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Centroids (K, D) of `points` (N, D), and each point's nearest (N,), on the points' device."""
    return kmeans_at(points, {count: seed})[0]


def kmeans_at(points: Tensor, seeds: Mapping[int, int]) -> list[tuple[Tensor, Tensor]]:
    """`kmeans` at several counts, each with its own seed."""
    # On a Mac, faiss and torch each bring an OpenMP, and a process that loads both aborts.
    if points.device.type != "cpu" or sys.platform == "darwin" or not find_spec("faiss"):
        return [torch_kmeans(points, count, seed) for count, seed in seeds.items()]
    threads = torch.get_num_threads()
    # Threads that share a small problem mostly wait, so each takes a count of its own.
    side_by_side = threads if len(points) * max(seeds) <= SMALL_PROBLEM else 1
    if side_by_side == 1:
        fits = {k: _faiss_centroids(points, k, seeds[k], threads) for k in seeds}
    else:
        with ThreadPoolExecutor(side_by_side) as pool:
            counts = sorted(seeds, reverse=True)
            fits = dict(zip(counts, pool.map(lambda k: _faiss_centroids(points, k, seeds[k], 1), counts), strict=True))
    return [(fits[count], _nearest(points, fits[count])[0]) for count in seeds]


def _faiss_centroids(points: Tensor, count: int, seed: int, threads: int) -> Tensor:
    import faiss  # a GPU machine may not have it

    faiss.omp_set_num_threads(threads)  # for this thread alone

    def fit(seed: int, iterations: int, restarts: int = 1) -> tuple[Tensor, float]:
        limits = {"min_points_per_centroid": 1, "max_points_per_centroid": MOST_POINTS_PER_CENTROID}
        model = faiss.Kmeans(points.shape[1], count, niter=iterations, nredo=restarts, seed=seed, **limits)
        error = model.train(points.numpy())
        return torch.from_numpy(model.centroids), error

    if count < MANY_CLUSTERS or len(points) > count * MOST_POINTS_PER_CENTROID:
        return fit(seed, ITERATIONS, RESTARTS)[0]
    seeds = range(seed, seed + RESTARTS * FAISS_RESTART_STRIDE, FAISS_RESTART_STRIDE)
    fits = [_finish_fit(points, fit(each, 1)[0]) or fit(each, ITERATIONS) for each in seeds]
    return min(fits, key=lambda found: found[1])[0]


def _finish_fit(points: Tensor, centroids: Tensor) -> tuple[Tensor, float] | None:
    """faiss's iterations after its first, and their error, without the distances that cannot have changed.

    Returns None if a cluster becomes empty, since faiss would then split another by its own random numbers.
    """
    import faiss

    def search(some: Tensor, among: Tensor) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(each[:, 0]) for each in faiss.knn(some.numpy(), among.numpy(), 1))

    distances, nearest = search(points, centroids)
    for left in reversed(range(ITERATIONS - 1)):
        sizes = torch.bincount(nearest, minlength=len(centroids))[:, None]
        if not sizes.all():
            return None
        before, centroids = centroids, torch.zeros_like(centroids).index_add_(0, nearest, points) * (1 / sizes)
        has_moved = (centroids != before).any(dim=1)
        if not (left and has_moved.any()):
            break
        # A point whose centroid has not moved can only change to one that has.
        is_loose = has_moved[nearest]
        rest = (~is_loose).nonzero()[:, 0]
        distances[is_loose], nearest[is_loose] = search(points[is_loose], centroids)
        rival_distances, rivals = search(points[rest], centroids[has_moved])
        wins = rival_distances < distances[rest]
        distances[rest[wins]], nearest[rest[wins]] = rival_distances[wins], has_moved.nonzero()[rivals[wins], 0]
    return centroids, float(distances.sum())


def torch_kmeans(points: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Lloyd's algorithm from random points, best of several starts, with no wait for the device."""
    generator = torch.Generator(points.device).manual_seed(seed)
    shuffled = torch.randperm(len(points), generator=generator, device=points.device)
    sample = points[shuffled[: count * MOST_POINTS_PER_CENTROID]]
    fits = [_fit(sample, count, generator) for _ in range(RESTARTS)]
    errors = torch.stack([_nearest(sample, centroids)[1].sum() for centroids in fits])
    centroids = torch.stack(fits)[errors.argmin()[None]][0]
    return centroids, _nearest(points, centroids)[0]


def _fit(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    def random_points() -> Tensor:
        return torch.randperm(len(points), generator=generator, device=points.device)[:count]

    centroids = points[random_points()]
    ones = torch.ones(len(points), device=points.device)
    nudge = SPLIT_NUDGE * (1 - 2 * (torch.arange(points.shape[1], device=points.device) % 2))
    for _ in range(ITERATIONS):
        nearest, _ = _nearest(points, centroids)
        sizes = ones.new_zeros(count).index_add_(0, nearest, ones)[:, None]
        centroids = torch.zeros_like(centroids).index_add_(0, nearest, points) / sizes.clamp(min=1)
        # As in faiss, an empty cluster splits another, picked in proportion to its size.
        centroids = torch.where(sizes > 0, centroids, centroids[nearest[random_points()]] * (1 + nudge))
    return centroids


def _nearest(points: Tensor, centroids: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's nearest centroid, and its squared distance less the point's own squared length."""
    lengths = centroids.square().sum(dim=1)
    parts = points.split(max(1, DISTANCES_AT_ONCE // len(centroids)))
    best = [torch.addmm(lengths, part, centroids.T, alpha=-2).min(dim=1) for part in parts]
    return torch.cat([found.indices for found in best]), torch.cat([found.values for found in best])
