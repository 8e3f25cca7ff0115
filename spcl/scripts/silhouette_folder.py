"""`spcl silhouettes`: masks for a folder of images, outside any study."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from spcl.devices import claim_device
from spcl.errors import UserError, suggest
from spcl.scripts.entries import make_entry
from spcl.silhouettes.backends import BACKENDS
from spcl.silhouettes.export import plan_targets, write_silhouettes
from spcl.study.downloads import plan_download
from spcl.study.keys import lay_over_config, parse_pairs, to_settings
from spcl.study.orders import store_order
from spcl.study.presets import check_paths
from spcl.study.registry import entry_names, using
from spcl.study.store import Entry


def write_folder(source: Path, destination: Path, backend: str, pairs: Sequence[str]) -> dict[str, int]:
    if backend not in BACKENDS:
        raise UserError(f"There is no silhouette backend {backend!r}. {suggest(backend, BACKENDS)}")
    settings = to_settings(lay_over_config(parse_pairs(pairs)))
    check_paths(settings)
    plan_targets(source, destination)  # refuse a bad folder before any download
    with ExitStack() as held:
        weights = None
        if backend != "grabcut":
            job = plan_download(backend, settings.tracer_weights if backend == "tracer" else None)
            held.enter_context(using(settings.store, destination, entry_names([job])))
            make_entry(store_order(job, settings.store), 1, None)
            weights = Entry(settings.store, job.stage, job.key).folder
        device = claim_device(settings.device, min(settings.threads, os.cpu_count() or 1))
        return write_silhouettes(source, destination, backend, weights, device, settings.pixel_range)
