"""report.html: one file that opens offline, written for a reader who did not run it."""

import base64
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from spcl.config.keys import meanings
from spcl.config.methods import describe, is_defined, phases_of
from spcl.config.sweeps import PREFIX, base_of
from spcl.datasets.test_sets import HELD_OUT
from spcl.files import printable
from spcl.outputs.cells import data_result
from spcl.outputs.results import Result
from spcl.report.claims import MATCH_MARGIN, judge_claims
from spcl.report.comparison import ComparisonResults
from spcl.report.findings import Answer
from spcl.report.formats import as_files, beside_published
from spcl.report.results import Results, StudyResults, as_typed, method_name, typed_keys
from spcl.report.summary import shape_and_accuracy
from spcl.report.table import Line, Table, Value, describe_counterfactuals, describe_silhouettes

GRID_KEYS = ("study", "datasets", "methods", "epochs", "seeds", "evaluations")
WIDEST_ON_A_PHONE = 1100  # pixels of a figure that can be shrunk to fit and still be read
DOWNLOADS = {"csv": ("CSV", "text/csv"), "tex": ("LaTeX", "application/x-tex"), "pdf": ("PDF", "application/pdf")}
LABELS = {"Epochs": "{} epochs", "Against": "minus {}"}
Parts = Mapping[str, Table | None]  # each item that has been written, by name, with its table if it is one


def render_page(results: StudyResults | ComparisonResults, parts: Parts, answer: Answer, metrics: bytes) -> str:
    environment = Environment(
        loader=PackageLoader("spcl.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters |= {"beside_published": beside_published, "command": lambda each: results.command(each.sources)}
    environment.tests["value"] = lambda value: isinstance(value, Value)
    template = "study" if isinstance(results, StudyResults) else "comparison"
    summary = results.report_items.get("figures/summary")
    return environment.get_template(f"{template}.html.jinja").render(
        name=printable(results.folder.absolute().name),
        saved=results.saved,
        answer=answer,
        report_items={name: _show(results, name, table) for name, table in parts.items()},
        summary_axes=summary and shape_and_accuracy(results, summary.rows),
        planned={name for names in results.cells.values() for name in names},
        seeds=sorted({cell.seed for cell in results.cells}),
        datasets=list(_datasets(results)),
        metrics=_downloads("metrics", {"csv": metrics}),
        sections=[],
        **(_of_study(results) if isinstance(results, StudyResults) else _of_comparison(results, parts)),
    )


def _of_study(study: StudyResults) -> dict[str, Any]:
    results = {path: study.read(path) for path in study.report_items["report"].results}
    finished = {path: result for path, result in results.items() if result}
    own_values = {
        (method_name(method), " ".join(typed_keys(values)))
        for dataset in study.datasets
        for method, values in study.own_values(dataset).items()
    }
    claims = [claim for claim in judge_claims(study) if claim.findings]
    phases = [phase for cell in study.cells if is_defined(cell.method) for phase in phases_of(cell.method)]
    return {
        "cells": study.cells,
        "budgets": sorted({cell.epochs for cell in study.cells}),
        "missing": [path for path in results if path not in finished],
        "collapsed": sorted(
            {path.rpartition("/")[0] for path in finished if finished[path]["details"].get("collapsed")}
        ),
        "methods": dict(describe(part) for cell in study.cells for part in base_of(cell.method).split("+")),
        "has_hybrid": any("+" in base_of(cell.method) for cell in study.cells),
        "has_prototypes": any(phase.prototypes for phase in phases),
        "uses_silhouettes": any(phase.needs_silhouettes for phase in phases),
        "own_values": sorted(own_values),
        "sweeps": [
            name.removeprefix(f"tables/{PREFIX}") for name in study.report_items if name.startswith(f"tables/{PREFIX}")
        ],
        "claims": claims,
        "match_margin": MATCH_MARGIN,
        "settings": _show_table("settings", _settings(study)),
        "command": shlex.join(["spcl", "run", *typed_keys(study.saved["keys"] | {"study": study.folder.name})]),
        "machines": _machines(list(finished.values()), "pretrain"),
    }


def _of_comparison(results: ComparisonResults, parts: Parts) -> dict[str, Any]:
    finished = [results.read(cell.result(name)) for cell, names in results.cells.items() for name in names]
    sets = (name for cell in results.cells for name in results.details(cell[:3], "test").get("sets", ()))
    scored_on = [*results.datasets, *dict.fromkeys(name for name in sets if name != HELD_OUT)]
    scored_on += ["the model-vs-human benchmark"] if "tables/ood" in parts else []
    return {
        "scored_on": scored_on,
        "command": results.command(None),
        "machines": _machines(list(filter(None, finished)), "evaluate_"),
    }


def _show(results: Results, name: str, table: Table | None) -> dict[str, Any]:
    item, stem = results.report_items[name], name.partition("/")[2]
    if table:
        return _show_table(stem, table) | {"form": item.form}
    png, pdf = (results.folder / file for file in item.files)
    with Image.open(png) as picture:
        is_wide = picture.width > WIDEST_ON_A_PHONE
    downloads = _downloads(stem, {"pdf": pdf.read_bytes()})
    return {"title": item.title, "png": _url("image/png", png.read_bytes()), "is_wide": is_wide, "downloads": downloads}


def _show_table(stem: str, table: Table) -> dict[str, Any]:
    """A row's labels share one cell, which stays in view while the rest scrolls."""
    downloads, table = _downloads(stem, as_files(table, stem)), table.without_constant_labels()
    heads = table.columns[: table.labels]
    labels = [
        [LABELS.get(head, "{}").format(each) for head, each in zip(heads, row, strict=False)] for row in table.rows
    ]
    numbers = table.keeping(range(table.labels, len(table.columns)))
    return {
        "title": table.title,
        "corner": ", ".join(head for head in heads if head not in LABELS),
        "labels": labels,
        "table": numbers,
        "downloads": downloads,
    }


def _downloads(stem: str, files: Mapping[str, bytes]) -> list[dict[str, str]]:
    return [
        {"title": title, "file": f"{stem}.{suffix}", "url": _url(kind, files[suffix])}
        for suffix, (title, kind) in DOWNLOADS.items()
        if suffix in files
    ]


def _url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _datasets(results: Results) -> Iterator[dict[str, Any]]:
    for name, dataset in results.datasets.items():
        samples = {part: results.read(data_result(name, part)) for part in ("images", "silhouettes", "doubts", "cues")}
        cells = (cell for cell in results.cells if cell.dataset == name)
        own = [results.read(cell.result(each)) for cell in cells for each in results.cells[cell]]
        finished = list(filter(None, [*own, *samples.values()]))
        yield {
            "name": name,
            **{part: result["details"] if result else None for part, result in samples.items()},
            "silhouettes_are": describe_silhouettes(dataset, finished),
            "counterfactuals_are": describe_counterfactuals(dataset),
            "departures": dataset.get("departures"),
        }


def _settings(study: StudyResults) -> Table:
    """Each key that has a value, with that value for each data set."""
    rows: list[Line] = []
    for key, meaning in meanings().items():
        values = [dataset["recipe"].get(key) for dataset in study.datasets.values()]
        if key not in GRID_KEYS and any(value not in (None, []) for value in values):
            rows.append([key, *map(as_typed, values), meaning.replace("`", "")])
    return Table("Every setting", ["Key", *study.datasets, "Meaning"], rows, [])


def _machines(results: list[Result], stage: str) -> list[str]:
    jobs = (job for result in results for job in result["provenance"]["jobs"] if job["stage"].startswith(stage))
    return sorted(set(map(_machine, jobs)))


def _machine(job: dict[str, Any]) -> str:
    code, hardware = job["code"], job["hardware"]
    commit = f" ({code['commit']})" if code["commit"] else ""
    device = hardware.get("gpu") or f"{hardware['cpu']}, {hardware['threads']} thread(s)"
    return f"spcl {code['spcl']}{commit} with torch {job['libraries']['torch']} on {device}"
