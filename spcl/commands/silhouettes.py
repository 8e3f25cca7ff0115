"""`spcl silhouettes`: masks for a folder of images, outside any study."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.config.keys import lay_over_config, parse_pairs, to_settings
from spcl.config.presets import check_paths
from spcl.config.sweeps import without_sweeps
from spcl.devices import claim_device
from spcl.errors import UserError, suggest
from spcl.plan.data_jobs import plan_silhouette_weights
from spcl.silhouettes.export import plan_targets, write_silhouettes
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs
from spcl.store.registry import entry_names, using


def write_folder(source: Path, destination: Path, backend: str, pairs: Sequence[str]) -> dict[str, int]:
    if backend not in SILHOUETTE_BACKENDS:
        raise UserError(f"There is no silhouette backend {backend!r}. {suggest(backend, SILHOUETTE_BACKENDS)}")
    settings = to_settings(without_sweeps(lay_over_config(parse_pairs(pairs))))
    check_paths(settings)
    plan_targets(source, destination)  # refuse a bad folder before any download
    with ExitStack() as held:
        download, weights = plan_silhouette_weights(backend, settings).get("weights"), None
        if download:
            held.enter_context(using(settings.store, destination, entry_names([download])))
            run_jobs([download], settings.store, 1)
            weights = Entry(settings.store, download.stage, download.key).folder
        device = claim_device(settings.device, min(settings.threads, os.cpu_count() or 1))
        return write_silhouettes(source, destination, backend, weights, device, settings.pixel_range)
