"""What to ask a cluster for. These are generous bounds from a count of operations, not measurements."""

from dataclasses import replace
from math import ceil

from spcl.config.backbones import size_of
from spcl.config.methods import BYOL, DINO, DISTIL, MOCO, SUPERVISED, Phase
from spcl.config.settings import Settings
from spcl.store.jobs import Cost

SLOW_GPU, SLOW_THREAD = 10_000, 15  # billions of operations a second
MOST_IMAGES_PER_SECOND = 5_000
START_MINUTES = 10
OVERHEAD = 0.012  # seconds for each billion operations of a small network, which cannot keep a CPU busy
# Forward passes that an image costs an epoch. A backward pass counts two, and MoCo's include clustering.
PASSES = {MOCO: 5, SUPERVISED: 3, BYOL: 8, DINO: 8, DISTIL: 13}
PASSES_OF_PAIRS = 6


def wants_gpu(settings: Settings) -> bool:
    return settings.device == "cuda" or (settings.device == "auto" and settings.gpus > 0)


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
        gpus=processes * on_gpu,
        disk_mb=disk_mb,
        operations=operations,
    )


def passes_cost(settings: Settings, passes: float, images: int, disk_mb: float = 1, processes: int = 1) -> Cost:
    """For `passes` of the study's backbone, forward, over `images` images."""
    each = size_of(settings.backbone).operations * (settings.image_size / 224) ** 2
    if wants_gpu(settings):
        each = max(each, SLOW_GPU / MOST_IMAGES_PER_SECOND / 4)  # small networks wait on other things
    activations_mb = 0 if wants_gpu(settings) else 15 * each * settings.batch_size
    tables_mb = 0.02 * images * processes
    cost = network_cost(settings, passes * images * each, activations_mb + tables_mb, disk_mb, processes)
    return replace(cost, seconds=0 if wants_gpu(settings) else passes * images * min(each, 0.05) * OVERHEAD)


def training_cost(settings: Settings, phase: Phase, images: int, epochs: int, clustered_epochs: int) -> Cost:
    # On disk: two encoders, the optimiser's momentum and the backbone alone, and two bytes an assignment.
    disk_mb = 16 * size_of(settings.backbone).parameters + 2e-6 * images * len(settings.clusters) * clustered_epochs
    return passes_cost(
        settings, PASSES.get(phase.learner, PASSES_OF_PAIRS) * epochs, images, disk_mb, max(1, settings.gpus)
    )
