"""report.html: one file that opens offline, written for a reader who did not run it."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from spcl.config.keys import meanings
from spcl.config.methods import describe
from spcl.datasets.test_sets import HELD_OUT
from spcl.files import printable
from spcl.outputs.cells import data_result
from spcl.outputs.results import Result
from spcl.report.claims import MATCH_MARGIN, judge_claims
from spcl.report.comparison import ComparisonResults
from spcl.report.formats import beside_published
from spcl.report.results import Results, StudyResults, method_name
from spcl.report.table import Table, Value, describe_counterfactuals, describe_silhouettes, group_by_flag

GRID_KEYS = ("study", "datasets", "methods", "epochs", "seeds", "evaluations")
WIDEST_ON_A_PHONE = 1100  # pixels of a figure that can be shrunk to fit and still be read
Parts = Mapping[str, Table | None]  # each item that has been written, by name, with its table if it is one


def study_page(study: StudyResults, parts: Parts) -> str:
    results = {path: study.read(path) for path in study.report_items["report"].results}
    finished = {path: result for path, result in results.items() if result}
    own_values = {
        (method_name(method), " ".join(f"{key}={_as_text(value)}" for key, value in values.items()))
        for dataset in study.datasets
        for method, values in study.own_values(dataset).items()
    }
    claims = list(judge_claims(study))
    return _render(
        "study",
        study,
        parts,
        cells=study.cells,
        seeds=sorted({cell.seed for cell in study.cells}),
        budgets=sorted({cell.epochs for cell in study.cells}),
        missing=[path for path in results if path not in finished],
        collapsed=sorted({path.rpartition("/")[0] for path in finished if finished[path]["details"].get("collapsed")}),
        methods=dict(describe(part) for cell in study.cells for part in cell.method.split("+")),
        has_hybrid=any("+" in cell.method for cell in study.cells),
        own_values=sorted(own_values),
        claims=claims if any(claim.findings for claim in claims) else [],
        match_margin=MATCH_MARGIN,
        settings=list(_settings(study)),
        machines=_machines(list(finished.values()), "pretrain"),
    )


def comparison_page(results: ComparisonResults, parts: Parts) -> str:
    finished = [results.read(cell.result(name)) for cell, names in results.cells.items() for name in names]
    sets = (name for cell in results.cells for name in results.details(cell[:3], "test").get("sets", ()))
    scored_on = [*results.datasets, *dict.fromkeys(name for name in sets if name != HELD_OUT)]
    scored_on += ["the model-vs-human benchmark"] if "tables/ood" in parts else []
    machines = _machines(list(filter(None, finished)), "evaluate_")
    return _render("comparison", results, parts, machines=machines, scored_on=scored_on)


def _render(template: str, results: Results, parts: Parts, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("spcl.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["beside_published"] = beside_published
    environment.tests["value"] = lambda value: isinstance(value, Value)
    return environment.get_template(f"{template}.html.jinja").render(
        name=printable(results.folder.absolute().name),
        saved=results.saved,
        report_items={name: _show(results, name, table) for name, table in parts.items()},
        datasets=list(_datasets(results)),
        flagged=group_by_flag(value for table in parts.values() if table for value in table.values if value.estimate),
        **context,
    )


def _show(results: Results, name: str, table: Table | None) -> dict[str, Any]:
    item = results.report_items[name]
    if table:
        return {"title": item.title, "table": table, "form": item.form}
    file = results.folder / item.files[0]
    with Image.open(file) as picture:
        is_wide = picture.width > WIDEST_ON_A_PHONE
    return {"title": item.title, "png": base64.b64encode(file.read_bytes()).decode(), "is_wide": is_wide}


def _datasets(results: Results) -> Iterator[dict[str, Any]]:
    for name, dataset in results.datasets.items():
        samples = {part: results.read(data_result(name, part)) for part in ("images", "silhouettes", "doubts", "cues")}
        yield {
            "name": name,
            **{part: result["details"] if result else None for part, result in samples.items()},
            "silhouettes_are": describe_silhouettes(dataset),
            "counterfactuals_are": describe_counterfactuals(dataset),
            "departures": dataset.get("departures"),
        }


def _settings(study: StudyResults) -> Iterator[tuple[str, list[str], str | None]]:
    """Each key that has a value, with that value for each data set."""
    for key, meaning in meanings().items():
        values = [dataset["recipe"].get(key) for dataset in study.datasets.values()]
        if key not in GRID_KEYS and any(value not in (None, []) for value in values):
            yield key, list(map(_as_text, values)), meaning


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _machines(results: list[Result], stage: str) -> list[str]:
    jobs = (job for result in results for job in result["provenance"]["jobs"] if job["stage"].startswith(stage))
    return sorted(set(map(_machine, jobs)))


def _machine(job: dict[str, Any]) -> str:
    code, hardware = job["code"], job["hardware"]
    commit = f" ({code['commit']})" if code["commit"] else ""
    device = hardware.get("gpu") or f"{hardware['cpu']}, {hardware['threads']} thread(s)"
    return f"spcl {code['spcl']}{commit} with torch {job['libraries']['torch']} on {device}"
