"""A network job's work, and the generous bounds that it asks of a cluster, from a count of operations."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil

from spcl.config.backbones import size_of
from spcl.config.methods import Phase
from spcl.config.settings import AUTO, Settings
from spcl.store.jobs import Cost, Job

# One thread of an AMD EPYC, in fp32: billions of operations, and passes of an image through a network of no size.
OPERATIONS_A_SECOND, PASSES_A_SECOND = 90, 6_000
SLOW_GPU, SLOW_THREAD = 10_000, 15  # billions of operations a second
LEAST_OPERATIONS_ON_GPU = 0.5  # billions. A smaller pass waits on other things
START_MINUTES = 10
KEPT_MB = 5.5  # for the backward pass, in half precision, for each billion operations of the forward one


def wants_gpu(settings: Settings) -> bool:
    return settings.device == "cuda" or (settings.device == "auto" and settings.gpus not in (0, AUTO))


def network_cost(
    settings: Settings, operations: float, memory_mb: float = 0, disk_mb: float = 1, processes: int = 1
) -> Cost:
    """For a job that runs billions of `operations` on a GPU, or else on the job's threads."""
    on_gpu = wants_gpu(settings)
    speed = processes * (SLOW_GPU if on_gpu else SLOW_THREAD * settings.threads)
    return Cost(
        threads=settings.threads * processes,
        memory_mb=ceil((processes * (8000 if on_gpu else 1500) + memory_mb) / 100) * 100,
        minutes=START_MINUTES + ceil(operations / speed / 60),
        gpus=processes if on_gpu else 0,
        disk_mb=disk_mb,
        work=operations / OPERATIONS_A_SECOND,
        in_network=True,
    )


def passes_cost(settings: Settings, passes: float, images: int, disk_mb: float = 1, processes: int = 1) -> Cost:
    """For `passes` of the study's backbone, forward, over `images` images."""
    each = size_of(settings.backbone).operations * (settings.image_size / 224) ** 2
    activations_mb = 0 if wants_gpu(settings) else 15 * each * settings.batch_size
    tables_mb = 0.02 * images * processes
    bound = max(each, LEAST_OPERATIONS_ON_GPU) if wants_gpu(settings) else each
    cost = network_cost(settings, passes * images * bound, activations_mb + tables_mb, disk_mb, processes)
    return replace(cost, work=passes * images * (each / OPERATIONS_A_SECOND + 1 / PASSES_A_SECOND))


def with_packs(cost: Cost, packs: Iterable[Job]) -> Cost:
    return replace(cost, packs_mb=100 * ceil(sum(job.cost.disk_mb for job in packs) / 100))


def training_cost(settings: Settings, phase: Phase, images: int, epochs: int, clustered_epochs: int) -> Cost:
    # On disk: two encoders, the optimiser's momentum and the backbone alone, and two bytes an assignment.
    disk_mb = 16 * size_of(settings.backbone).parameters + 2e-6 * images * len(settings.clusters) * clustered_epochs
    passes = phase.traits.passes + (1 if phase.traits.has_prototypes and phase.prototypes else 0)
    cost = passes_cost(settings, passes * epochs, images, disk_mb, settings.processes)
    size, views = size_of(settings.backbone), phase.traits.trained_views
    kept = views * settings.batch_size / settings.processes * size.operations * (settings.image_size / 224) ** 2
    kept_mb = KEPT_MB * kept * (2 if settings.precision == "fp32" else 1)
    return replace(cost, gpu_mb=1000 + 20 * size.parameters + kept_mb)
