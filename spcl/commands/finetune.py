"""`spcl finetune`: a study's cells `initial` and `distil`, run in this process, and reported as a comparison."""

from dataclasses import replace
from pathlib import Path

from spcl import hardware
from spcl.commands.evaluate.command import carry_out, with_configured
from spcl.commands.evaluate.jobs import READ_KEYS, Comparison, ScoredModel
from spcl.commands.evaluate.output import ALWAYS_WRITTEN, require_free, require_inputs_kept
from spcl.config.datasets import OWN_IMAGES
from spcl.config.groups import FINETUNING_KEYS, MACHINE_KEYS, VIEW_KEYS
from spcl.config.init import is_checkpoint, read_hints
from spcl.config.keys import Keys
from spcl.config.methods import INITIAL
from spcl.config.presets import Request, check_paths, check_recipe
from spcl.data.packed import read_manifest
from spcl.datasets.base import describe_source
from spcl.datasets.paintings import choose_paintings
from spcl.errors import UserError
from spcl.models.checkpoints import load_checkpoint
from spcl.models.exports import write_export
from spcl.models.history import read_history
from spcl.models.model import Model
from spcl.models.reading import describe, read_model
from spcl.outputs.cells import TRAINING, Cell
from spcl.plan.cell_jobs import CellJobs
from spcl.plan.evaluation_jobs import samples_for
from spcl.plan.extra_inputs import fingerprint_folders
from spcl.plan.resplit import mark_resplit
from spcl.plan.study import StudyDataset
from spcl.report.write import Report
from spcl.store.entries import BACKBONE, Entry, read_record
from spcl.store.jobs import Job

MODEL_FILE, METHOD = "model.safetensors", "distil"
RECIPE_KEYS = ("backbone", "epochs", "seeds", "batch_size", "optimiser", "lr", "momentum", "weight_decay", "crop_scale")
TAKEN_KEYS = {*READ_KEYS, *FINETUNING_KEYS, *MACHINE_KEYS, *RECIPE_KEYS} - {"init", "datasets", "gpus", "max_minutes"}


def finetune(typed: str, given: Keys, out: Path) -> Report:
    """Writes the model and its report into `out`."""
    keys = with_configured(given)
    request = Request({"threads": hardware.cores()} | keys | {"init": typed})
    _check(request, keys)
    require_free(out, (*ALWAYS_WRITTEN, MODEL_FILE))
    require_inputs_kept(out, [typed], keys)
    hints = read_hints(keys, is_checkpoint(typed))
    model = read_model(typed, hints)
    request = replace(request, init=describe(typed, hints, model))
    jobs = _plan_jobs(request, out)
    grid, images = request.settings, jobs.source.pretraining_images
    (epochs,), (seed,) = request.budgets(grid, METHOD, images), grid.seeds
    before, after = (Cell(jobs.source.name, method, epochs, seed) for method in (INITIAL, METHOD))
    names = _choose_evaluations(request, jobs, after)
    jobs.paintings = choose_paintings(grid) if "styles" in samples_for(names) else []

    budget = f"for {epochs:,} epoch{'s' * (epochs > 1)} on {images:,} images"
    account = f"fine-tuned it {budget}"
    scored = [
        ScoredModel(each, jobs.recipes[cell.method], {name: jobs.result(cell, name) for name in names})
        for each, cell in ((model, before), (replace(model, name="Fine-tuned", account=account, cell=None), after))
    ]
    scored[0].typed = typed
    weights = jobs.result(after, TRAINING)
    scored[1].results = {TRAINING: weights, **scored[1].results}
    scored[0].samples = {name: jobs.samples(name) for name in samples_for(names) if name in ("styles", "cues")}
    print(f"{model.name}: {model.account}. It will train {budget}.", flush=True)
    comparison = Comparison(keys, hints, jobs.recipes[METHOD], jobs.source, jobs.paintings, scored, finetuned=True)
    return carry_out(comparison, out, lambda draft: _write_model(model, weights, jobs, draft / MODEL_FILE))


def _check(request: Request, keys: Keys) -> None:
    settings = request.settings
    if unread := [key for key in keys if key not in TAKEN_KEYS]:
        raise UserError(
            f"spcl finetune has no use for {', '.join(unread)}. Leave it out, or use `spcl run init=MODEL`."
        )
    if not settings.images:
        raise UserError("Give images=FOLDER to train on. The images need no labels.")
    if len(settings.seeds) > 1 or len(settings.epochs) > 1:
        raise UserError("spcl finetune makes one model. For several seeds or budgets, use `spcl run init=MODEL`.")
    check_paths(settings)


def _plan_jobs(request: Request, out: Path) -> CellJobs:
    recipe = request.recipe(OWN_IMAGES)
    source = mark_resplit(describe_source(OWN_IMAGES, recipe, remember=True), recipe, out)
    dataset = StudyDataset(source, {}, request)
    recipes = {method: dataset.recipe_for(method) for method in (INITIAL, METHOD)}
    check_recipe(recipes[METHOD], METHOD, source.has_masks, source.labelled)
    folders = fingerprint_folders(recipe, remember=True)
    return CellJobs(source, dataset.recipe, [], folders, recipes, dataset.recipe_for, request.init)


def _choose_evaluations(request: Request, jobs: CellJobs, cell: Cell) -> list[str]:
    """By default the dial and, where the images have labels, accuracy on those that are held out."""
    settings = request.settings
    usual = [next((name for name in ("test", "linear") if jobs.why_not(cell, name) is None), "dial"), "dial"]
    asked = settings.evaluations if "evaluations" in request.keys else usual
    names = list(dict.fromkeys([*(name for name in ("test", "ood") if getattr(settings, name)), *asked]))
    for name in names:
        if reason := jobs.why_not(cell, name):
            raise UserError(f"{cell.dataset} has no {name} result: {reason}. Leave that out, or give labelled images.")
    return names


def _write_model(model: Model, weights: Job, jobs: CellJobs, file: Path) -> None:
    folder, images = (Entry(jobs.settings.store, job.stage, job.key).folder for job in (weights, jobs.images.train))
    history = read_history(folder)
    history = replace(history, checksums=history.checksums + (read_manifest(images).checksums or []), thumbnails=None)
    tuned = replace(
        model, weights=load_checkpoint(folder / BACKBONE)[0], history=history, view=jobs.settings.pick(*VIEW_KEYS)
    )
    if model.has_probe:  # it is no part of the cell's network
        tuned = replace(tuned, classifier={}, history=replace(history, classes=[]))
    write_export(file, tuned, init=model.name, blend=read_record(folder)["summary"].get("blend", 1))
