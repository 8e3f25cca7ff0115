"""What a study remembers, in results/<study>/study.json: its settings, data sets and cells."""

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spcl.errors import UserError, suggest
from spcl.files import check_format, read_json, write_json
from spcl.study.cells import Cell
from spcl.study.exhibits import Exhibit
from spcl.study.jobs import digest
from spcl.study.methods import check_method
from spcl.study.paintings import Painting
from spcl.study.paths import RESULTS
from spcl.study.plan import Plan, upstream
from spcl.study.presets import Request
from spcl.study.published import departures, method_departures
from spcl.study.settings import KEYS
from spcl.study.sources import Source
from spcl.study.state import State

FORMAT = 1
FILE = "study.json"
Saved = dict[str, Any]


def load_study(folder: Path) -> Saved | None:
    if not (folder / FILE).exists():
        return None
    saved = read_json(folder / FILE)
    check_format(saved["format"], FORMAT, folder / FILE)
    return saved


def local_studies() -> list[str]:
    return sorted(path.parent.name for path in RESULTS.glob(f"*/{FILE}"))


def require_study(name: str) -> Saved:
    saved = load_study(RESULTS / name)
    if saved is None:
        hint = suggest(name, local_studies()) if local_studies() else "Start one with `spcl run`."
        raise UserError(f"There is no study {name!r} under {RESULTS.absolute()}. {hint}")
    return saved


def save_study(plan: Plan, exhibits: Collection[Exhibit]) -> None:
    saved = {
        "format": FORMAT,
        "keys": plan.request.keys,
        "preset": plan.request.preset,
        "notes": list(plan.notes()),
        "paintings": plan.paintings,
        "folders": plan.folders,
        "datasets": {
            name: {
                "source": asdict(dataset.source),
                "location": dataset.location,
                "recipe": dataset.recipe.pick(*KEYS),
                "departures": departures(dataset.source, dataset.recipe),
                "methods": {
                    method: {"values": dataset.own_values(method), "departures": method_departures(dataset, method)}
                    for method in plan.planner(name).recipes
                },
            }
            for name, dataset in plan.datasets.items()
        },
        "cells": [{**cell._asdict(), "results": names} for cell, names in plan.cells.items()],
        "exhibits": [asdict(exhibit) for exhibit in exhibits],
        "entries": sorted(f"{job.stage}/{key}" for key, job in upstream(plan.results.values()).items()),
    }
    write_json(plan.folder / FILE, saved)
    # Studies in other working folders may share the store, and `spcl clean` must find them all.
    where = str(plan.folder.resolve())
    write_json(plan.store / "studies" / f"{digest(where)}.json", where)


def saved_cells(saved: Saved) -> dict[Cell, list[str]]:
    return {Cell(*(cell[field] for field in Cell._fields)): cell["results"] for cell in saved["cells"]}


def keep_finished_cells(plan: Plan, saved: Saved, named: Collection[str]) -> None:
    """Add to `plan` the study's finished cells whose recipe and images still hold.

    An earlier run's data set stays if it keeps a cell, or if a target has `named` it.
    """
    for name, dataset in saved["datasets"].items():
        source, location = Source(**dataset["source"]), dataset["location"]
        if name in plan.datasets:
            if plan.datasets[name].source.available or "imagenet" not in location:
                continue
            location = plan.request.keys | {"imagenet": location["imagenet"]}
        try:
            plan.add_dataset(source.kind, location)
        except UserError as error:
            plan.add_dataset(source.kind, dataset["location"], source)
            plan.warnings.append(f"{name}: its results are of the images as they were last read. {error}")
    state = State(plan)
    for cell, names in saved_cells(saved).items():
        try:
            check_method(cell.method)
        except ValueError:  # a method that was added, and has since been renamed or removed
            continue
        planner = plan.planner_for(cell)
        keys = {name: planner.result(cell, name).key for name in names if not planner.why_not(cell, name)}
        if kept := [name for name, key in keys.items() if (state.result(cell.result(name)) or {}).get("key") == key]:
            plan.add_cell(cell, kept)
    for name in set(plan.datasets) - {cell.dataset for cell in plan.cells} - set(named):
        del plan.datasets[name]


def saved_plan(name: str) -> Plan:
    """A study as its last run planned it, without looking at its images again."""
    saved = require_study(name)
    paintings = [Painting(*painting) for painting in saved["paintings"]]
    plan = Plan(Request(saved["keys"]), paintings, saved.get("folders", {}), remember=False)
    for dataset in saved["datasets"].values():
        plan.add_dataset(dataset["source"]["kind"], dataset["location"], Source(**dataset["source"]))
    for cell, names in saved_cells(saved).items():
        plan.add_cell(cell, names)
    return plan
