"""report.html: one file that opens offline, written for a reader who did not run it."""

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from spcl.config.keys import meanings
from spcl.files import printable
from spcl.outputs.cells import data_result
from spcl.report.claims import MATCH_MARGIN, judge_claims
from spcl.report.findings import Answer
from spcl.report.folder import Folder, by_dataset, results_of
from spcl.report.formats import as_files, beside_published
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.study import as_argument
from spcl.report.summary import axes_of_shape_and_accuracy
from spcl.report.table import Line, Table, describe_counterfactuals, describe_silhouettes

GRID_KEYS = ("study", "datasets", "methods", "epochs", "seeds", "evaluations")
DOWNLOADS = {"csv": ("CSV", "text/csv"), "tex": ("LaTeX", "application/x-tex"), "pdf": ("PDF", "application/pdf")}
LABELS = {"Epochs": "{} epochs", "Against": "minus {}"}
Parts = Mapping[str, Table | None]  # each item that has been written, by name, with its table if it is one


def render_page(scores: ScoreTable, parts: Parts, answer: Answer, metrics: bytes) -> str:
    folder = scores.folder
    environment = Environment(
        loader=PackageLoader("spcl.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters["beside_published"] = beside_published
    environment.tests["score"] = lambda entry: isinstance(entry, Score)
    return environment.get_template(f"{folder.template}.html.jinja").render(
        name=printable(folder.path.absolute().name),
        folder=folder,
        saved=folder.saved,
        seeds=folder.seeds,
        answer=answer,
        report_items={name: _show(folder, name, table) for name, table in parts.items()},
        evaluations=sorted(scores.folder.evaluations, key=lambda each: (not each.opens_the_page, each.order)),
        planned={name for row in folder.planned_rows for name in row.planned},
        summary_axes=axes_of_shape_and_accuracy(scores, folder.rows_of("figures/summary")),
        datasets=list(_datasets(folder)),
        claims=[claim for claim in judge_claims(scores) if claim.findings],
        match_margin=MATCH_MARGIN,
        settings=_show_table("settings", _settings(folder)),
        jobs=[job for result in results_of(folder.planned_rows) for job in result["provenance"]["jobs"]],
        metrics=_downloads("metrics", {"csv": metrics}),
        sections=[],
        **folder.page,
    )


def _show(folder: Folder, name: str, table: Table | None) -> dict[str, Any]:
    item, stem = folder.items[name], name.partition("/")[2]
    if table:
        return _show_table(stem, table)
    png, pdf = (folder.path / file for file in item.files)
    with Image.open(png) as picture:
        inches = round(picture.width / picture.info["dpi"][0], 2)
    downloads = _downloads(stem, {"pdf": pdf.read_bytes()})
    return {"title": item.title, "png": _url("image/png", png.read_bytes()), "inches": inches, "downloads": downloads}


def _show_table(stem: str, table: Table) -> dict[str, Any]:
    """A row's labels share one cell, which stays in view while the rest scrolls."""
    downloads, table = _downloads(stem, as_files(table, stem)), table.without_constant_labels()
    heads = table.labels
    return {
        "title": table.heading,
        "corner": ", ".join(head for head in heads if head not in LABELS),
        "labels": [[LABELS.get(head, "{}").format(line[head]) for head in heads if line[head]] for line in table.lines],
        "table": table.without(heads),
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


def _datasets(folder: Folder) -> Iterator[dict[str, Any]]:
    for name, dataset in folder.datasets.items():
        paths = {path for item in folder.items.values() for path in item.results if path.startswith(f"data/{name}/")}
        samples = [result for path in {*paths, data_result(name, "images")} if (result := folder.read(path))]
        scored = results_of(by_dataset(folder.planned_rows).get(name, ()))
        yield {
            "name": name,
            "samples": {result["file"].stem: result["details"] for result in samples},
            "silhouettes_are": describe_silhouettes(dataset, [*samples, *scored]),
            "counterfactuals_are": describe_counterfactuals(dataset),
            "departures": dataset.get("departures"),
        }


def _settings(folder: Folder) -> Table:
    """Each key that has a value, with that value for each data set, or for each model of a fine-tuning."""
    recipes = folder.page.get("recipes") or {
        name: {key: value for key, value in dataset["recipe"].items() if key not in GRID_KEYS}
        for name, dataset in folder.datasets.items()
    }
    lines: list[Line] = []
    for key, meaning in meanings().items():
        values = {name: as_argument(recipe.get(key)) for name, recipe in recipes.items()}
        if key == "crop_mode":  # see `packs.transform.Transform`
            values = {name: re.sub(r' {"class": "(\w+)".*', r", by its \1", each) for name, each in values.items()}
        if any(values.values()):
            lines.append({"Key": key, **values, "Meaning": meaning.replace("`", "")})
    return Table("Every setting", lines)
