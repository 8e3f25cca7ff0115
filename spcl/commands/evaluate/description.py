"""Describe the folder of `spcl evaluate` or `spcl finetune` for its report, from its evaluation.json."""

import shlex
from collections.abc import Mapping
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from spcl.config.groups import CHECKPOINT_KEYS
from spcl.config.methods import RETEXTURED, phase_of
from spcl.config.settings import ALL, Settings
from spcl.evaluations.ood import BENCHMARK
from spcl.files import printable, read_versioned
from spcl.outputs.cells import TRAINING, data_result
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import settings_of
from spcl.paths import COMPARISON_FILE
from spcl.plan.galleries import TRAINING_VIEWS, changes_path, compared
from spcl.plan.report_items import HEADLINES, Contents, items_of_scores
from spcl.report.folder import Folder, Row
from spcl.report.score import Score
from spcl.report.study import as_arguments

FORMAT = 1
MOST_PAIRED = 5  # models, of which every pair is compared
UNJUDGED = (
    "Neither the outside benchmark nor DiST has judged this model's shape. To have them do so, run the same command "
    "with --ood FOLDER or dist=FOLDER. It will not train again."
)


def read_comparison(path: Path) -> Folder:
    saved = printable(read_versioned(path / COMPARISON_FILE, FORMAT))
    # Without images= there is no data set, and metrics.csv has the benchmark's name there, for test sets too.
    dataset = saved["source"]["name"] if saved["source"] else BENCHMARK
    rows = {(dataset, model["folder"], 0): _describe_model(dataset, model) for model in saved["models"]}
    samples = {data_result(dataset, name) for name in saved["samples"]}
    contents = Contents({key: row.planned for key, row in rows.items()}, samples)
    profile = contents.of_all("tables/profile", "profile", "The main scores side by side, in percent", *HEADLINES)
    items = [profile, *items_of_scores(contents, "shape_and_accuracy")]
    items += _galleries(path, list(rows.values()), bool(saved.get("finetuned")))
    if saved.get("finetuned"):
        items.append(contents.of_all("figures/training", "training", "Training", TRAINING))
    sizes = sorted({model["view"]["image_size"] for model in saved["models"]})
    folder = Folder(
        path,
        rows,
        {item.name: item for item in items if item.results},
        {dataset: {"source": saved["source"], "recipe": saved["recipe"]}} if saved["source"] else {},
        {dataset: f"at {' or '.join(map(str, sizes))} px"},
        partial(_evaluate_part, saved),
        "comparison",
        saved,
        pairs=list(combinations(rows.values(), 2)) if len(rows) <= MOST_PAIRED else [],
        page={"command": _evaluate(saved, saved["models"], saved["keys"], saved.get("out", ""))},
    )
    if saved.get("finetuned"):
        before, *plain, after = rows.values()
        before.name, after.name = "the initial model", "the fine-tuned model"
        for row in plain:
            row.name = row.name.lower()
        for row in (*plain, after):
            row.initial = row.floor = before
        after.rivals = plain
        folder.template, folder.command = "finetuning", lambda score: _finetune(saved, score.keys)
        folder.page = {"command": _finetune(saved, {}), **_describe_training([*plain, after])}
        is_judged = {BENCHMARK, "dist"} & set(after.planned) or folder.page["phase"].traits.trains_head
        folder.warnings = [] if is_judged else [UNJUDGED]
    return folder


def _galleries(path: Path, rows: list[Row], is_finetuning: bool) -> list[ReportItem]:
    """A folder that an earlier spcl wrote has none."""
    views = data_result(rows[0].dataset, TRAINING_VIEWS)
    items = [ReportItem("figures/training_views", "views", "What it was trained on", results=[views])]
    for before, after in compared(len(rows), is_finetuning):
        title, result = f"From {rows[before].title} to {rows[after].title}", changes_path(before, after)
        items.append(ReportItem(f"figures/{Path(result).stem}", "changes", title, results=[result]))
    return [item for item in items if (path / item.results[0]).exists()]


def _describe_training(rows: list[Row]) -> dict[str, Any]:
    """The last row's phase and views, and the settings that each row's training read."""
    recipes = {}
    for row in rows:
        trainings = row.finished(TRAINING)
        *_, read = settings_of(trainings, "pretrain")
        method = read["history"][-1][0]
        recipes[row.title] = {"methods": method, "epochs": read["budget"], "seeds": read["seed"], **read}
        for blending in settings_of(trainings, "blend_weights"):
            recipes[row.title] |= blending | {"image_size": read["image_size"]}
    phase = phase_of(method)
    # The key of a training on retextured views alone does not name them.
    return {"phase": phase, "views": phase.views(Settings(views=read.get("views", [RETEXTURED]))), "recipes": recipes}


def _describe_model(dataset: str, model: dict[str, Any]) -> Row:
    name, folder, cell = model["name"], model["folder"], model["cell"] or {"epochs": "", "seed": ""}
    planned = {each: {0: f"{folder}/{each}.json"} for each in model["results"]}
    identity = {"method": name, "epochs": cell["epochs"], "seed": cell["seed"]}
    tag = folder.removeprefix("models/")
    return Row(dataset, folder, 0, planned, heading={"Model": name}, label=name, name=name, tag=tag, identity=identity)


def _finetune(saved: dict[str, Any], keys: Mapping[str, str]) -> str:
    """A model under other `keys` goes to a new folder."""
    out = "-".join([saved.get("out", ""), *(key + value for key, value in keys.items())])
    return _command("finetune", saved["models"][:1], saved["keys"] | dict(keys), out)


def _evaluate_part(saved: dict[str, Any], score: Score) -> str:
    """A part goes to a new folder, since its report would lack the rest."""
    sources = score.sources
    if not all(name in row.planned for row, name in sources):
        return ""
    by_folder = {model["folder"]: model for model in saved["models"]}
    models = [by_folder[row.method] for row in dict(sources)]
    keys = saved["keys"] | {"evaluations": list(dict.fromkeys(name for _, name in sources))}
    if not any(model.get("is_checkpoint") for model in models):
        keys = {key: value for key, value in keys.items() if key not in CHECKPOINT_KEYS}
    return _evaluate(saved, models, keys, f"{saved.get('out', '')}-again")


def _evaluate(saved: dict[str, Any], models: list[dict[str, Any]], keys: dict[str, Any], out: str) -> str:
    if saved["source"]:  # the default sample depends on the other keys
        keys = keys | {"sample": saved["recipe"].get("sample", ALL)}
    return _command("evaluate", models, keys, out)


def _command(verb: str, models: list[dict[str, Any]], keys: dict[str, Any], out: str) -> str:
    """A module that was scored from Python has no command."""
    names = [model.get("typed", "") for model in models]
    return shlex.join(["spcl", verb, *names, *as_arguments(keys), "--out", out]) if names and all(names) else ""
