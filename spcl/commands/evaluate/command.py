"""Carry out a comparison in this process, and write its folder."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spcl.commands.evaluate.jobs import READ_KEYS, Comparison, check_keys, plan_comparison
from spcl.commands.evaluate.output import replacing_report, require_free, require_inputs_kept, require_no_class_hidden
from spcl.commands.evaluate.scoring import score
from spcl.config.groups import CHECKPOINT_KEYS, VIEW_KEYS
from spcl.config.init import Hints, is_checkpoint, read_hints
from spcl.config.keys import Keys, lay_over_config
from spcl.config.settings import KEYS
from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.models.reading import read_model
from spcl.paths import COMPARISON_FILE, slug
from spcl.report.comparison import FORMAT, ComparisonResults
from spcl.report.write import Report, write_comparison
from spcl.runner.publish import copy_result
from spcl.store.entries import Entry
from spcl.store.jobs import upstream
from spcl.store.registry import entry_names, identify, register, using

# config.yaml describes a study, whose grid, sizes and backbone are no model's own.
CONFIGURED_KEYS = set(READ_KEYS) - {"datasets", "evaluations", "probe", "stored_size", *VIEW_KEYS}


def evaluate(typed: Sequence[str], given: Keys, out: Path, hints: Hints | None = None) -> Report:
    """Without `hints`, they are read from the `given` keys."""
    own = {key: value for key, value in given.items() if key not in CHECKPOINT_KEYS}
    check_keys(own)
    if not typed:
        raise UserError("Name a model: a cell's folder, a checkpoint, timm:NAME or hf:NAME.")
    require_free(out)
    if (out / COMPARISON_FILE).exists() and read_json(out / COMPARISON_FILE).get("finetuned"):
        raise UserError(f"{out} holds a fine-tuned model, which a new report would move away. Choose another --out.")
    keys = with_configured(own)
    require_inputs_kept(out, typed, given | keys)
    hints = hints or read_hints(given, any(map(is_checkpoint, typed)))
    models = {each: read_model(each, hints) for each in typed}
    if len({model.name for model in models.values()}) < len(typed):
        raise UserError("One model is named twice, or two cells have the same path from their study's name on.")
    comparison = plan_comparison(models, hints, keys, out)
    for scored in comparison.scored_models:
        print(f"{scored.model.name}: {scored.model.account}. It sees {scored.settings.image_size} px.", flush=True)
    return carry_out(comparison, out)


def with_configured(given: Keys) -> Keys:
    return {key: value for key, value in lay_over_config(given).items() if key in given or key in CONFIGURED_KEYS}


def carry_out(comparison: Comparison, out: Path, add_files: Callable[[Path], None] = lambda draft: None) -> Report:
    """Run the jobs and write the report. `add_files` may put more files beside it."""
    require_no_class_hidden(out, comparison.settings.images)
    for note in comparison.source.notes if comparison.source else ():
        print(note, flush=True)
    out.mkdir(parents=True, exist_ok=True)
    store, scored_models = comparison.settings.store, comparison.scored_models
    jobs = upstream(job for each in scored_models for job in (*each.samples.values(), *each.results.values()))
    cells = [scored.model.cell for scored in scored_models if scored.model.cell]
    entries = sorted({*entry_names(jobs.values()), *(name for cell in cells for name in cell.entries())})
    cell_stores = {cell.weights().parents[1] for cell in cells}
    with using(store, out, entries):
        score(comparison)
        with replacing_report(out) as draft:
            about = {"out": str(out), "id": identify(out) or uuid.uuid4().hex, "entries": entries}
            report = _write_folder(comparison, draft, about)
            add_files(draft)
        for each in {store, *cell_stores}:
            register(each, out)
    return report


def _write_folder(comparison: Comparison, out: Path, about: dict[str, Any]) -> Report:
    store, source = comparison.settings.store, comparison.source
    models = list(_describe_models(comparison))
    for scored, model in zip(comparison.scored_models, models, strict=True):
        for name, job in scored.results.items():
            copy_result(Entry(store, job.stage, job.key), out / model["folder"] / f"{name}.json", model=model["name"])
    shown = max(comparison.scored_models, key=lambda scored: scored.settings.image_size)
    for name, job in shown.samples.items():
        assert source
        copy_result(Entry(store, job.stage, job.key), out / "data" / source.name / f"{name}.json")
    saved = {
        "format": FORMAT,
        "keys": comparison.keys | {key: value for key in CHECKPOINT_KEYS if (value := getattr(comparison.hints, key))},
        "source": source and asdict(source),
        "recipe": comparison.settings.pick(*(KEYS if comparison.finetuned else READ_KEYS)),
        "paintings": comparison.paintings,
        "samples": list(shown.samples),
        "models": models,
        "finetuned": comparison.finetuned,
        **about,
    }
    write_json(out / COMPARISON_FILE, saved)
    return write_comparison(ComparisonResults(out))


def _describe_models(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for number, scored in enumerate(comparison.scored_models, 1):
        model = scored.model
        yield {
            "name": model.name,
            "folder": f"models/{number}-{slug(model.name)}".rstrip("-"),
            "account": model.account,
            "typed": scored.typed,
            "is_checkpoint": is_checkpoint(scored.typed),
            "cell": model.cell and model.cell.cell._asdict(),
            "view": scored.settings.pick(*VIEW_KEYS, "stored_size"),
            "results": list(scored.results),
            "own_classifier": "ood" in scored.results and "linear" not in scored.results["ood"].needs,
        }
