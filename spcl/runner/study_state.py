"""What a study remembers, in results/<study>/study.json: its settings, data sets and cells."""

import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from spcl.config.init import ModelDescription
from spcl.config.methods import is_defined, needs_init
from spcl.config.presets import Request
from spcl.config.settings import KEYS
from spcl.datasets.base import Source
from spcl.datasets.paintings import Painting
from spcl.errors import UserError
from spcl.outputs.cells import TRAINING, Cell
from spcl.outputs.previous import with_snapshots
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import Result, read_result
from spcl.outputs.study_file import FORMAT, Saved, load_study, require_study, saved_cells
from spcl.plan.dataset_names import known_datasets
from spcl.plan.published import departures, method_departures
from spcl.plan.study import Study
from spcl.store.entries import Entry
from spcl.store.registry import entry_names, identify


def describe_study(plan: Study, report_items: Collection[ReportItem]) -> Saved:
    return {
        "format": FORMAT,
        "id": identify(plan.folder) or uuid.uuid4().hex,
        "keys": plan.request.remembered_keys,
        "preset": plan.request.preset,
        "notes": list(plan.notes()),
        "paintings": plan.paintings,
        "folders": plan.folders,
        **({"init": plan.request.init.saved()} if plan.request.init else {}),
        "datasets": {
            name: {
                "source": asdict(dataset.source),
                "location": dataset.location,
                "recipe": dataset.settings.pick(*KEYS),
                "departures": departures(dataset.source, dataset.settings),
                "methods": {
                    method: {"values": dataset.own_values(method), "departures": method_departures(dataset, method)}
                    for method in dataset.recipes
                },
            }
            for name, dataset in plan.datasets.items()
        },
        "cells": [{**cell._asdict(), "results": names} for cell, names in plan.cells.items()],
        "exhibits": [asdict(item) for item in report_items],
        "entries": entry_names(plan.jobs.values()),
    }


def keep_finished_cells(plan: Study, saved: Saved, named: Collection[str]) -> None:
    """Add the study's finished cells whose settings and images are unchanged, including those in previous/.

    An earlier run's data set stays if it keeps a cell, or if a target has `named` it.
    """
    for name, dataset in saved["datasets"].items():
        source, location = Source(**dataset["source"]), dataset["location"]
        if name in plan.datasets:
            if plan.datasets[name].source.available or "imagenet" not in location:
                continue
            location = plan.request.keys | {"imagenet": location["imagenet"]}
        try:
            plan.add_dataset(source.kind, location, name)
        except UserError as error:
            plan.add_dataset(source.kind, dataset["location"], name, source)
            plan.warnings.append(f"{name}: its results are of the images as they were last read. {error}")
    for name, dataset in known_datasets(plan.folder).items():
        if name not in plan.datasets:  # it left with all its cells, and its images may have been put right since
            with suppress(UserError):
                plan.add_dataset(dataset["source"]["kind"], dataset["location"], name)
    places = with_snapshots(plan.folder)
    for place in places:
        for cell, names in saved_cells(load_study(place) or {"cells": []}).items():
            if cell.dataset in plan.datasets and _is_method(cell.method, plan):
                unplanned = [name for name in names if name not in plan.cells.get(cell, ())]
                if kept := [name for name in unplanned if _is_kept(plan, places, place, cell, name)]:
                    plan.add_cell(cell, kept)
    for name in set(plan.datasets) - {cell.dataset for cell in plan.cells} - set(named):
        del plan.datasets[name]


def _is_method(name: str, plan: Study) -> bool:
    """The study may have lost its `init` since the method ran."""
    return is_defined(name) and bool(plan.request.init or not needs_init(name))


def _result_if_current(plan: Study, folder: Path, cell: Cell, name: str) -> Result | None:
    result = read_result(folder / cell.result(name))
    try:
        holds = result and plan.key_of(cell, name) == result["key"]
    except UserError as error:  # its masks can no longer be used
        if folder == plan.folder and (warning := f"{cell.dataset}: {error}") not in plan.warnings:
            plan.warnings.append(warning)
        return None
    return result if holds else None


def _is_kept(plan: Study, places: Sequence[Path], place: Path, cell: Cell, name: str) -> bool:
    """A result in previous/ comes back only if that needs no training."""
    result = _result_if_current(plan, place, cell, name)
    if result is None or place == plan.folder:
        return result is not None
    weights = plan.network(cell).training[-1].job
    if Entry(plan.store, weights.stage, weights.key).record():
        return True
    trained = next(filter(None, (_result_if_current(plan, each, cell, TRAINING) for each in places)), None)
    made = result["provenance"]
    return bool(trained and trained["provenance"]["stamp"] == made["input_stamps"].get("encoder", made["stamp"]))


def saved_plan(name: str) -> Study:
    """A study as its last run planned it, without looking at its images again."""
    saved = require_study(name)
    paintings = [Painting(*painting) for painting in saved["paintings"]]
    request = Request(
        saved["keys"] | {"study": name}, init=ModelDescription.load(saved["init"]) if "init" in saved else None
    )
    plan = Study(request, paintings, saved.get("folders", {}), remember=False)
    for own_name, dataset in saved["datasets"].items():
        plan.add_dataset(dataset["source"]["kind"], dataset["location"], own_name, Source(**dataset["source"]))
    for cell, names in saved_cells(saved).items():
        plan.add_cell(cell, names)
    return plan
