"""`spcl finetune`: the cells of a study with init=MODEL, run in this process, and reported as a comparison."""

from dataclasses import replace
from pathlib import Path

from spcl import hardware
from spcl.commands.evaluate.command import scoring_into_draft, with_configured, write_folder
from spcl.commands.evaluate.output import ALWAYS_WRITTEN, require_free, require_inputs_kept
from spcl.config.groups import FINETUNING_KEYS, MACHINE_KEYS, VIEW_KEYS
from spcl.config.init import ModelDescription
from spcl.config.keys import Keys
from spcl.config.presets import Request, check_paths
from spcl.config.settings import KEYS, NEW_HEAD
from spcl.errors import UserError
from spcl.files import read_json
from spcl.jobs.network import Network
from spcl.models.model_folder import FOLDER_FILES, read_finetuned, write_model_folder
from spcl.outputs.cells import TRAINING
from spcl.plan.comparison import READ_KEYS, Comparison, model_folder
from spcl.plan.init import describe_model
from spcl.plan.rows import PlanRow, choose_evaluations, require_all, why_not
from spcl.plan.study import Study
from spcl.report.write import Report
from spcl.store.entries import Entry, read_record

NAME, PLAIN_NAME = "Fine-tuned", "Plain fine-tuning"
RECIPE_KEYS = (
    *("backbone", "epochs", "seeds", "batch_size", "optimiser", "lr", "momentum", "weight_decay"),
    *("crop_scale", "flip"),
)
OWN_HEAD_KEYS = ("views", "blend", "max_loss")
TAKEN_KEYS = {*READ_KEYS, *FINETUNING_KEYS, *MACHINE_KEYS, *RECIPE_KEYS} - {"init", "datasets", "gpus", "max_minutes"}


def finetune(argument: str, given: Keys, out: Path) -> Report:
    """Writes the model and its report into `out`."""
    keys = with_configured(given)
    request = Request({"threads": hardware.cores()} | keys | {"init": argument})
    _check(request, keys)
    require_free(out, (*ALWAYS_WRITTEN, *FOLDER_FILES))
    require_inputs_kept(out, [argument], keys)
    model = describe_model(argument, keys, request.settings.store, remember=False)
    study = Study.of_grids(replace(request, init=model), remember=True, folder=out)
    before, *trained = map(study.network, study.cells)
    after, source = trained[-1], before.data.source
    if not after.keeps_head:  # so that a probe answers the same classes as the new head
        before = replace(before, outputs=0, classes=())
    names, titles = _choose_evaluations(after, keys), [PLAIN_NAME, NAME][-len(trained) :]
    rows = [PlanRow(model_folder(1, model.name), before, names)]
    for number, (title, network) in enumerate(zip(titles, trained, strict=True), 2):
        rows.append(PlanRow(model_folder(number, title), network, [TRAINING, *names]))
    models = [model, *(replace(model, argument="", name=title, cell=None) for title in titles)]
    comparison = Comparison(out, after.settings, source, study.paintings, models, rows, rows[0].pictures)
    new_head = "" if after.keeps_head else f", with a new head for {len(source.classes):,} classes"
    print(f"{model.name}: {model.summary}. It will train {_budget(after)}{new_head}.", flush=True)
    if after.keeps_head and after.probe_classes and not after.head_answers_held_out:
        print(f"The model does not know the classes of {source.name}. To train a classifier for them, add head=new.")
    with scoring_into_draft(comparison, keys) as (draft, saved):
        for row, described in zip(rows[1:], saved["models"][1:], strict=True):
            images = read_json(draft / row.folder / f"{TRAINING}.json")["details"]["trained_images"]
            described["account"] = f"fine-tuned it {_budget(row.network)} on {images:,} images{new_head}"
            described["account"] += f", by the method {row.network.training[-1].segment.phase}"
        report = write_folder(draft, saved | {"finetuned": True, "recipe": after.settings.pick(*KEYS)})
        _write_model(draft, model, after, report)
        return report


def _budget(network: Network) -> str:
    epochs = network.training[-1].segment.budget
    return "for one epoch" if epochs == 1 else f"for {epochs:,} epochs"


def _write_model(folder: Path, initial: ModelDescription, network: Network, report: Report) -> None:
    settings, data = network.settings, network.data
    weights, pack = (Entry(settings.store, job.stage, job.key).folder for job in (network.weights, data.train))
    model = read_finetuned(initial, weights, pack, view=settings.pick(*VIEW_KEYS), pixel_range=data.source.pixel_range)
    blend = read_record(weights)["summary"].get("blend", 1)
    scores = f"This model is the row {NAME}. It started from {initial.name}.\n\n{report.answer.text}"
    if write_model_folder(folder, model, scores, init=initial.name, blend=blend) == "spcl":
        print("Neither timm nor transformers loads this model's folder. Its README.md says how to export it.")


def _check(request: Request, keys: Keys) -> None:
    settings = request.settings
    if unread := [key for key in keys if key not in TAKEN_KEYS]:
        raise UserError(
            f"spcl finetune has no use for {', '.join(unread)}. Leave it out, or use `spcl run init=MODEL`."
        )
    if settings.head == NEW_HEAD and (unread := [key for key in OWN_HEAD_KEYS if key in keys]):
        raise UserError(f"head=new has no use for {', '.join(unread)}, which is for a model that keeps its head.")
    if not settings.images:
        raise UserError("Give images=FOLDER to train on. The images need labels only for head=new.")
    if len(settings.seeds) > 1 or len(settings.epochs) > 1:
        raise UserError("spcl finetune makes one model. For several seeds or budgets, use `spcl run init=MODEL`.")
    check_paths(settings)


def _choose_evaluations(network: Network, keys: Keys) -> list[str]:
    """By default those that apply, and `linear` for a new head, or if no test set gives an accuracy."""
    is_default = "evaluations" not in keys
    names = choose_evaluations(network, [] if is_default else network.settings.evaluations, is_default)
    if is_default and not ("test" in names and network.keeps_head) and not why_not(network, "linear"):
        names.insert(0, "linear")
    require_all(network, names, "The fine-tuned model")
    return names
