"""Carry out a comparison in this process, and write its folder."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spcl.errors import UserError
from spcl.evaluate.folder import replacing_report, require_free, require_no_class_hidden
from spcl.evaluate.hints import CHECKPOINT_KEYS, read_hints
from spcl.evaluate.models import read_model
from spcl.evaluate.planning import READ_KEYS, Comparison, check_keys, plan_comparison
from spcl.files import write_json
from spcl.report.comparison import FORMAT, ComparisonResults
from spcl.report.grid import Table
from spcl.report.write import write_comparison
from spcl.scripts.entries import make_entry
from spcl.scripts.publish_result import copy_result
from spcl.study.folders import slug
from spcl.study.jobs import Job
from spcl.study.keys import Keys, lay_over_config
from spcl.study.orders import store_order
from spcl.study.paths import COMPARISON_FILE
from spcl.study.plan import upstream
from spcl.study.registry import entry_names, identify, register, using
from spcl.study.settings import Settings
from spcl.study.store import Entry
from spcl.study.supplies import VIEW_KEYS

# config.yaml describes a study, whose grid, sizes and backbone are no model's own.
CONFIGURED_KEYS = set(READ_KEYS) - {"datasets", "evaluations", "probe", "stored_size", *VIEW_KEYS}
log = logging.getLogger(__name__)


def evaluate(typed: Sequence[str], given: Keys, out: Path, prefix: str | None = None) -> dict[str, Table]:
    """Returns the report's tables, by name."""
    own = {key: value for key, value in given.items() if key not in CHECKPOINT_KEYS}
    check_keys(own)
    if not typed:
        raise UserError("Name a model: a cell's folder, a checkpoint, or timm:NAME.")
    require_free(out)
    keys = {key: value for key, value in lay_over_config(own).items() if key in own or key in CONFIGURED_KEYS}
    hints = read_hints(typed, given, prefix)
    models = {each: read_model(each, hints) for each in typed}
    if len({model.name for model in models.values()}) < len(typed):
        raise UserError("One model is named twice, or two cells have the same path from their study's name on.")
    comparison = plan_comparison(models, hints, keys, out)
    require_no_class_hidden(out, comparison.settings.images)
    for note in comparison.source.notes if comparison.source else ():
        print(note, flush=True)
    for entrant in comparison.entrants:
        print(f"{entrant.model.name}: {entrant.model.account}. It sees {entrant.settings.image_size} px.", flush=True)
    out.mkdir(parents=True, exist_ok=True)
    store, entrants = comparison.settings.store, comparison.entrants
    jobs = upstream(job for each in entrants for job in (*each.samples.values(), *each.results.values()))
    cells = [entrant.model.cell for entrant in entrants if entrant.model.cell]
    entries = sorted({*entry_names(jobs.values()), *(name for cell in cells for name in cell.entries())})
    cell_stores = {cell.weights().parents[1] for cell in cells}
    with using(store, out, entries):
        run_jobs(jobs, comparison.settings)
        with replacing_report(out) as draft:
            tables = _write_folder(comparison, draft, {"id": identify(out) or uuid.uuid4().hex, "entries": entries})
        for each in {store, *cell_stores}:
            register(each, out)
    return tables


def run_jobs(jobs: dict[str, Job], settings: Settings) -> None:
    """The inputs of all models come first, so that a fault in any shows before the long passes begin."""
    slow_inputs = upstream(job for job in jobs.values() if job.stage in ("stylise_images", "collect_samples"))
    checks = upstream(job for job in jobs.values() if job.stage in ("download", "pack_ood", "make_cues"))
    for job in (checks | slow_inputs | jobs).values():
        entry = Entry(settings.store, job.stage, job.key)
        if entry.record() is None:
            log.info("%s: %s", job.stage.replace("_", " "), job.label)
        make_entry(store_order(job, settings.store), settings.threads, None)


def _write_folder(comparison: Comparison, out: Path, for_cleaning: dict[str, Any]) -> dict[str, Table]:
    store, source = comparison.settings.store, comparison.source
    models = list(_describe_models(comparison))
    for entrant, model in zip(comparison.entrants, models, strict=True):
        for name, job in entrant.results.items():
            copy_result(Entry(store, job.stage, job.key), out / model["folder"] / f"{name}.json", model=model["name"])
    shown = max(comparison.entrants, key=lambda entrant: entrant.settings.image_size)
    for name, job in shown.samples.items():
        assert source
        copy_result(Entry(store, job.stage, job.key), out / "data" / source.name / f"{name}.json")
    saved = {
        "format": FORMAT,
        "keys": comparison.keys | {key: value for key, value in asdict(comparison.hints).items() if value},
        "source": source and asdict(source),
        "recipe": comparison.settings.pick(*READ_KEYS),
        "paintings": comparison.paintings,
        "samples": list(shown.samples),
        "models": models,
        **for_cleaning,
    }
    write_json(out / COMPARISON_FILE, saved)
    return write_comparison(ComparisonResults(out))


def _describe_models(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for number, entrant in enumerate(comparison.entrants, 1):
        model = entrant.model
        yield {
            "name": model.name,
            "folder": f"models/{number}-{slug(model.name)}".rstrip("-"),
            "account": model.account,
            "cell": model.cell and model.cell.cell._asdict(),
            "view": entrant.settings.pick(*VIEW_KEYS, "stored_size"),
            "results": list(entrant.results),
            "own_classifier": "ood" in entrant.results and "linear" not in entrant.results["ood"].needs,
        }
