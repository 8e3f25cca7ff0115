"""Carry out a comparison in this process, and write its folder."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spcl.commands.evaluate.description import FORMAT, read_comparison
from spcl.commands.evaluate.output import replacing_report, require_free, require_inputs_kept, require_no_class_hidden
from spcl.commands.evaluate.scoring import run_comparison
from spcl.config.groups import CHECKPOINT_KEYS, VIEW_KEYS
from spcl.config.init import is_checkpoint
from spcl.config.keys import Keys, lay_over_config, to_settings
from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.paths import COMPARISON_FILE
from spcl.plan.comparison import READ_KEYS, Comparison, check_keys, plan_comparison
from spcl.plan.init import describe_models
from spcl.report.write import Report, write_new_report
from spcl.runner.publish import copy_result
from spcl.store.entries import Entry
from spcl.store.registry import entry_names, identify, register, using
from spcl.store.trained import find_cell

# config.yaml describes a study, whose grid, sizes and backbone are no model's own.
CONFIGURED_KEYS = set(READ_KEYS) - {"datasets", "evaluations", "probe", "stored_size", *VIEW_KEYS}


def evaluate(arguments: Sequence[str], given: Keys, out: Path) -> Report:
    own = {key: value for key, value in given.items() if key not in CHECKPOINT_KEYS}
    check_keys(own)
    if not arguments:
        raise UserError("Name a model: a cell's folder, a checkpoint, timm:NAME or hf:NAME.")
    require_free(out)
    if (out / COMPARISON_FILE).exists() and read_json(out / COMPARISON_FILE).get("finetuned"):
        raise UserError(f"{out} holds a fine-tuned model, which a new report would move away. Choose another --out.")
    keys = with_configured(own)
    require_inputs_kept(out, arguments, given | keys)
    models = describe_models(arguments, given, to_settings(keys).store, remember=False)
    if len({model.name for model in models}) < len(arguments):
        raise UserError("One model is named twice, or two cells have the same path from their study's name on.")
    comparison = plan_comparison(models, keys, out)
    for model, row in zip(comparison.models, comparison.rows, strict=True):
        print(f"{model.name}: {model.summary}. It sees {row.network.settings.image_size} px.", flush=True)
    with scoring_into_draft(comparison, given | keys) as (draft, saved):
        return write_folder(draft, saved)


def with_configured(given: Keys) -> Keys:
    return {key: value for key, value in lay_over_config(given).items() if key in given or key in CONFIGURED_KEYS}


@contextmanager
def scoring_into_draft(comparison: Comparison, keys: Keys) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Run the jobs. Yield a folder with their results, which then replaces the last report, and its description."""
    out, store = comparison.folder, comparison.store
    require_no_class_hidden(out, comparison.settings.images)
    for note in (*(comparison.source.notes if comparison.source else ()), *comparison.notes()):
        print(note, flush=True)
    cells = [find_cell(model.cell) for model in comparison.models if model.cell]
    entries = sorted({*entry_names(comparison.jobs.values()), *(name for cell in cells for name in cell.entries())})
    out.mkdir(parents=True, exist_ok=True)
    with using(store, out, entries):
        run_comparison(comparison)
        with replacing_report(out) as draft:
            names = {row.folder: model.name for row, model in zip(comparison.rows, comparison.models, strict=True)}
            for path, job in comparison.results.items():
                name = names.get(path.rpartition("/")[0])
                copy_result(Entry(store, job.stage, job.key), draft / path, **({"model": name} if name else {}))
            yield draft, _describe(comparison, keys) | {"entries": entries}
        for each in {store, *(cell.weights().parents[1] for cell in cells)}:
            register(each, out)


def write_folder(draft: Path, saved: dict[str, Any]) -> Report:
    write_json(draft / COMPARISON_FILE, saved)
    return write_new_report(read_comparison(draft))


def _describe(comparison: Comparison, keys: Keys) -> dict[str, Any]:
    """The content of evaluation.json."""
    models = [
        {
            "name": model.name,
            "folder": row.folder,
            "account": model.summary,
            "typed": "" if model.is_live else model.argument,
            "is_checkpoint": is_checkpoint(model.argument),
            "cell": model.cell and find_cell(model.cell).cell._asdict(),
            "view": row.network.settings.pick(*VIEW_KEYS, "stored_size"),
            "results": list(row.names),
        }
        for model, row in zip(comparison.models, comparison.rows, strict=True)
    ]
    return {
        "format": FORMAT,
        "keys": keys,
        "source": comparison.source and asdict(comparison.source),
        "recipe": comparison.settings.pick(*READ_KEYS),
        "paintings": comparison.paintings,
        "samples": [Path(path).stem for path in comparison.pictures],
        "models": models,
        "out": str(comparison.folder),
        "id": identify(comparison.folder) or uuid.uuid4().hex,
    }
