"""Describe a study's folder from its study.json."""

import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from spcl.config.groups import SPCL_OPTIONS
from spcl.config.methods import (
    INITIAL,
    RETEXTURED,
    UNTRAINED,
    baselines_of,
    describe,
    family,
    is_defined,
    is_spcl,
    is_trained,
    phases_of,
)
from spcl.config.settings import Settings
from spcl.config.sweeps import base_of, values_of, with_values, without_sweeps
from spcl.files import printable
from spcl.outputs.report_items import Planned, ReportItem, RowKey, counterparts, planned_by_row
from spcl.outputs.study_file import Saved, require_study, saved_cells
from spcl.paths import RESULTS
from spcl.report.folder import Folder, Row
from spcl.report.score import Score


def read_study(path: Path) -> Folder:
    saved = printable(require_study(path.name))
    cells = saved_cells(saved)
    planned = planned_by_row(cells)
    items = [ReportItem(**each | {"rows": list(map(tuple, each["rows"]))}) for each in saved["exhibits"]]
    keys = dict.fromkeys([*planned, *(key for item in items for key in item.rows)])
    rows = {key: describe_row(key, planned, saved) for key in keys}
    for key in (key for key in planned if is_trained(key[1])):
        _relate(key, rows)
    methods = list(dict.fromkeys(cell.method for cell in cells))
    shaped = [rows[key] for key in planned if _uses_silhouettes(saved, *key[:2])]
    question = "Does learning from silhouettes help?" if shaped else "Which method learns most?"
    trials = [(row, rival) for row in shaped for rival in row.rivals if rival not in shaped] if shaped else None
    if "init" in saved:
        question, trials = "Does fine-tuning teach shape?", [(row, row.initial) for row in rows.values() if row.initial]
    return Folder(
        path,
        rows,
        {item.name: item for item in items},
        saved["datasets"],
        {name: _describe_networks(saved, name, methods) for name in saved["datasets"]},
        partial(_command, path.name, saved),
        "study",
        saved,
        seeds=sorted({cell.seed for cell in cells}),
        shape_first="init" in saved,
        question=question,
        trials=trials,
        page=_for_the_page(path.name, saved, methods) | {"uses_silhouettes": bool(shaped)},
    )


def describe_row(key: RowKey, planned: Mapping[RowKey, Planned], saved: Saved) -> Row:
    dataset, method, epochs = key
    title = name = method_name(method)
    about = [f"{epochs} epochs"] if is_trained(method) else []
    if len(saved["datasets"]) > 1:
        about.append(dataset)
    if not is_trained(method):
        name = ("the untrained network" if base_of(method) == UNTRAINED else "the initial model") + _own_values(method)
    elif any(other[0] == dataset and other[2] != epochs for other in planned):
        name += f" at {epochs} epochs"
    heading: dict[str, str | int] = {"Data set": dataset, "Method": title, "Epochs": epochs}
    return Row(*key, planned.get(key, {}), heading, f"{title}\n{', '.join(about)}".strip(), name, f"{method}_e{epochs}")


def method_name(method: str) -> str:
    return " + ".join(describe(part).title for part in base_of(method).split("+")) + _own_values(method)


def _own_values(method: str) -> str:
    return f" ({', '.join(as_arguments(values_of(method)))})" if values_of(method) else ""


def as_argument(value: Any) -> str:
    if value is None:
        return ""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def as_arguments(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key}={as_argument(value)}" for key, value in keys.items()]


def _relate(key: RowKey, rows: Mapping[RowKey, Row]) -> None:
    """Give a trained row the rows that it is compared with."""
    row = rows[key]

    def rows_of(method: str) -> list[Row]:
        return [rows[each] for each in sorted(counterparts((each for each in rows if rows[each].planned), key, method))]

    def at_any_budget(method: str) -> Row | None:
        return min(rows_of(method), key=lambda other: other.epochs != row.epochs, default=None)

    row.initial = at_any_budget(INITIAL)
    row.floor = row.initial or at_any_budget(UNTRAINED)
    phases = phases_of(row.method) if is_defined(row.method) else []
    plain = ["moco" if phase.traits.has_prototypes else family(row.method) for phase in phases if phase.prototypes]
    for method in baselines_of(row.method) or plain[:1]:
        # At this budget or else the longest below, which a variant may continue from.
        if found := [other for other in rows_of(method) if other.epochs <= row.epochs]:
            row.rivals.append(max(found, key=lambda other: other.epochs))


def _command(study: str, saved: Saved, score: Score) -> str:
    """A model under other settings goes into a study of its own."""
    if score.keys:
        method = with_values(score.row.method, values_of(score.row.method) | dict(score.keys))
        keys = without_sweeps(saved["keys"]) | {"methods": method, "study": f"{study}-again"}
        return shlex.join(["spcl", "run", *as_arguments(keys)])
    paths = (path for row, name in score.sources for path in row.planned.get(name, {}).values())
    targets = dict.fromkeys(str(RESULTS / study / path) for path in paths)
    return shlex.join(["spcl", "run", "--force", *targets]) if targets else ""


def _describe_networks(saved: Saved, dataset: str, methods: Sequence[str]) -> str:
    recipe = saved["datasets"][dataset]["recipe"]
    network = f"from {saved['init']['name']}," if "init" in saved else f"{recipe['backbone']} backbone"
    parts = [f"{network} at {recipe['image_size']} px"]
    papers = Settings().pick(*SPCL_OPTIONS)
    extras = ", ".join(f"{key}={recipe[key]}" for key, off in papers.items() if recipe.get(key, off) != off)
    if extras and any(map(is_spcl, methods)):
        parts.append(f"with {extras}, so S-PCL is not the paper's")
    if any(map(values_of, methods)):
        parts.append("a value in a method's name goes over these")
    return "; ".join(parts)


def _uses_silhouettes(saved: Saved, dataset: str, method: str) -> bool:
    about = saved["datasets"][dataset]
    recipe = about["recipe"] | about.get("methods", {}).get(method, {}).get("values", {})
    settings = Settings(views=recipe.get("views", [RETEXTURED]))  # before that setting, there were no others
    return is_defined(method) and any(phase.needs_silhouettes(settings) for phase in phases_of(method))


def _for_the_page(study: str, saved: Saved, methods: Sequence[str]) -> dict[str, Any]:
    phases = [phase for method in methods if is_defined(method) for phase in phases_of(method)]
    own_values = {
        (method_name(method), " ".join(as_arguments(about["values"])))
        for dataset in saved["datasets"].values()
        for method, about in dataset.get("methods", {}).items()
        if about["values"]
    }
    return {
        "methods": dict(describe(part) for method in methods for part in base_of(method).split("+")),
        "has_hybrid": any("+" in base_of(method) for method in methods),
        "has_prototypes": any(phase.prototypes for phase in phases),
        "own_values": sorted(own_values),
        "command": shlex.join(["spcl", "run", *as_arguments(saved["keys"] | {"study": study})]),
    }
