"""report.html: one file that opens offline, written for a reader who did not run the study."""

import base64
from collections.abc import Iterator
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from spcl.report import tables
from spcl.report.claims import MATCH_MARGIN, judge_claims
from spcl.report.formats import beside_published
from spcl.report.results import StudyResults, method_name
from spcl.study.cells import data_result
from spcl.study.keys import meanings

GRID_KEYS = ("study", "datasets", "methods", "epochs", "seeds", "evaluations")
METHODS = {
    "random": "is the network as it is before training: the floor that any method must beat.",
    "moco": "learns to match two views of one image, against a queue of others.",
    "pcl": "also pulls each image to the centre of its cluster of photographs.",
    "spcl": "instead pulls each image to the centre of its silhouette's cluster, its shape prototype.",
    "shapeproto": "uses the shape prototypes and nothing else, after the warm-up.",
    "spcl-shuffled": "is a control that gives each image another image's silhouette.",
    "spcl-box": "is a control that replaces each silhouette by a square of the same area and place.",
}


def render_page(study: StudyResults) -> str:
    environment = Environment(
        loader=PackageLoader("spcl.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["beside_published"] = beside_published
    environment.tests["value"] = lambda value: isinstance(value, tables.Value)
    results = {path: study.read(path) for path in study.exhibits["report"].results}
    finished = {path: result for path, result in results.items() if result}
    parts = {part for cell in study.cells for part in cell.method.split("+")}
    return environment.get_template("page.html.jinja").render(
        name=study.folder.name,
        saved=study.saved,
        cells=study.cells,
        seeds=sorted({cell.seed for cell in study.cells}),
        budgets=sorted({cell.epochs for cell in study.cells}),
        missing=[path for path in results if path not in finished],
        collapsed=sorted(
            {path.rpartition("/")[0] for path, result in finished.items() if result["details"].get("collapsed")}
        ),
        methods={method_name(method): about for method, about in METHODS.items() if method in parts},
        has_hybrid=any("+" in cell.method for cell in study.cells),
        claims=list(judge_claims(study)),
        match_margin=MATCH_MARGIN,
        exhibits={name: _show(study, name) for name in study.exhibits if name != "report"},
        datasets=list(_datasets(study)),
        settings=list(_settings(study)),
        machines=sorted(
            {
                _machine(job)
                for result in finished.values()
                for job in result["provenance"]["jobs"]
                if job["stage"] == "pretrain"
            }
        ),
    )


def _show(study: StudyResults, name: str) -> dict[str, Any]:
    exhibit = study.exhibits[name]
    if exhibit.form in tables.FORMS:
        return {"title": exhibit.title, "table": tables.FORMS[exhibit.form](study, exhibit)}
    return {"title": exhibit.title, "png": base64.b64encode((study.folder / exhibit.files[0]).read_bytes()).decode()}


def _datasets(study: StudyResults) -> Iterator[dict[str, Any]]:
    for name, dataset in study.datasets.items():
        images, masks = (study.read(data_result(name, part)) for part in ("images", "silhouettes"))
        yield {
            "name": name,
            "images": images and images["details"],
            "masks": masks and masks["details"],
            "silhouettes": tables.describe_silhouettes(dataset),
            "departures": dataset["departures"],
        }


def _settings(study: StudyResults) -> Iterator[tuple[str, list[str], str | None]]:
    """Each key that has a value, with that value for each data set."""
    for key, meaning in meanings().items():
        values = [dataset["recipe"].get(key) for dataset in study.datasets.values()]
        if key not in GRID_KEYS and any(value not in (None, []) for value in values):
            yield key, list(map(_as_text, values)), meaning


def _as_text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)


def _machine(job: dict[str, Any]) -> str:
    code, hardware = job["code"], job["hardware"]
    commit = f" ({code['commit']})" if code["commit"] else ""
    device = hardware.get("gpu") or f"{hardware['cpu']}, {hardware['threads']} thread(s)"
    return f"spcl {code['spcl']}{commit} with torch {job['libraries']['torch']} on {device}"
