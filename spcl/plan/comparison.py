"""From models and a user's keys to the job behind each result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from spcl import hardware
from spcl.config.backends import EXACT
from spcl.config.datasets import DATASETS, OWN_IMAGES
from spcl.config.groups import DATA_KEYS, EVALUATION_KEYS, VIEW_KEYS
from spcl.config.init import ModelDescription
from spcl.config.keys import Keys, to_settings
from spcl.config.presets import NO_EXACT_MASKS, check_paths
from spcl.config.settings import Settings
from spcl.datasets.base import Source, describe_source, find_dataset
from spcl.datasets.paintings import Painting, choose_paintings
from spcl.errors import UserError
from spcl.evaluations.base import all_evaluations, find_evaluation
from spcl.jobs.data_jobs import DataJobs
from spcl.jobs.network import Network
from spcl.jobs.sample import SAMPLING_KEYS
from spcl.paths import slug
from spcl.plan.galleries import plan_galleries
from spcl.plan.init import plan_import
from spcl.plan.resplit import mark_resplit
from spcl.plan.rows import Plan, PlanRow, choose_evaluations, fingerprint_folders, require_all
from spcl.store.jobs import Job
from spcl.store.trained import find_cell

READ_KEYS = (
    *DATA_KEYS,
    *EVALUATION_KEYS,
    *VIEW_KEYS,
    "datasets",
    "evaluations",
    "store",
    "device",
    "threads",
    "precision",
)
SAMPLE = 2000  # held-out images, whose 95% interval is at most ±2.2 points
SMOOTHGRAD_SAMPLES = 20
STORED_OVER_SEEN = 2  # as in the paper preset


@dataclass
class Comparison(Plan):
    """A plan whose rows are a few named models, on at most one data set."""

    folder: Path
    settings: Settings
    source: Source | None
    paintings: list[Painting]
    models: list[ModelDescription]  # of each row
    rows: list[PlanRow]
    pictures: dict[str, Job]

    @cached_property
    def results(self) -> dict[str, Job]:
        return super().results | plan_galleries(self.rows)


def model_folder(number: int, name: str) -> str:
    return f"models/{number}-{slug(name)}".rstrip("-")


def check_keys(keys: Keys) -> None:
    to_settings(keys)
    if unread := [key for key in keys if key not in READ_KEYS]:
        raise UserError(f"spcl evaluate trains nothing, and has no use for {', '.join(unread)}. Leave it out.")


def plan_comparison(models: list[ModelDescription], keys: Keys, out: Path) -> Comparison:
    of_cell = _data_of_cell(models, keys)
    keys = of_cell | keys
    settings = to_settings(_defaults(keys, is_of_cell=bool(of_cell)) | keys)
    check_paths(settings)
    if settings.probe == "head":
        raise UserError("probe=head is for a study's supervised cells. Choose logistic or sgd.")
    source = _describe_images(settings, keys)
    source = source and mark_resplit(source, settings, out)
    is_default = "evaluations" not in keys
    listed = (
        [each.name for each in all_evaluations() if each.by_default and source] if is_default else settings.evaluations
    )
    paintings, folders, rows = choose_paintings(settings), fingerprint_folders(settings, remember=True), []
    for number, model in enumerate(models, 1):
        own, label = _own_settings(model, settings, keys), f"model{number}"
        weights = plan_import(label, model)
        data = DataJobs(source, own, paintings, folders, keeps_views=bool(of_cell)) if source else None
        network = Network(label, weights, own, data, folders, init=weights, keeps_head=True)
        if not (model.has_probe and source):  # a new probe, on these images, takes the place of a cell's
            network = replace(network, outputs=model.outputs, classes=model.classes)
        if not (names := choose_evaluations(network, listed, is_default)):
            raise UserError("There is nothing to score on. Give images=FOLDER, test=FOLDER, dist=FOLDER or --ood.")
        require_all(network, names, model.name)
        rows.append(PlanRow(model_folder(number, model.name), network, names))
    shown = max(rows, key=lambda row: row.network.settings.image_size)
    pictures = shown.pictures
    if shown.network.dataset and any("index" in job.after for job in shown.results.values()):
        pictures = shown.network.data.by_path({"images": shown.network.data.overview}) | pictures
    return Comparison(out, settings, source, paintings, models, rows, pictures)


def _defaults(keys: Keys, is_of_cell: bool) -> Keys:
    """A cell on its own data set is scored as its study would. Anything else is scored on a sample, if it can be."""
    asked, defaults = to_settings(keys), {"probe": "logistic", "threads": hardware.cores()}
    if "datasets" in keys and asked.datasets == ("shapes",):
        defaults["silhouettes"] = EXACT
    if not is_of_cell:
        defaults["smoothgrad_samples"] = SMOOTHGRAD_SAMPLES
        if not asked.smoothgrad_images and not any(find_evaluation(name).needs_masks for name in asked.evaluations):
            defaults["sample"] = max(SAMPLE, asked.cue_images)
    return defaults


def _data_of_cell(models: Sequence[ModelDescription], keys: Keys) -> Keys:
    """If no images are given, score on the first cell's data set, with its study's settings."""
    trained = next((find_cell(model.cell) for model in models if model.cell), None)
    if trained is None or {"images", "datasets", "ood", "test", "dist"} & set(keys):
        return {}
    kind = trained.dataset["source"]["kind"]
    elsewhere = {key for other in (*DATASETS, OWN_IMAGES) if other != kind for key in find_dataset(other).location_keys}
    scoring = [key for evaluation in all_evaluations() for key in evaluation.settings]
    inherited = [key for key in (*DATA_KEYS, *scoring, *SAMPLING_KEYS) if key not in (*elsewhere, "stored_size")]
    own = {key: trained.recipe.get(key) for key in inherited}
    own = {key: value for key, value in own.items() if value not in (None, [])}
    own["store"] = str(trained.weights().parents[1])
    return own | ({} if "images" in own else {"datasets": kind})


def _describe_images(settings: Settings, keys: Keys) -> Source | None:
    built_in = list(settings.datasets) if "datasets" in keys else []
    if len(built_in) + bool(settings.images) > 1:
        raise UserError("spcl evaluate scores on one data set at a time. Give images=, or one name in datasets=.")
    if not built_in and not settings.images:
        return None
    source = describe_source(built_in[0] if built_in else OWN_IMAGES, settings, remember=True)
    if not source.labelled:
        fault = f"{source.name} has no class folders or labels, so nothing can be scored on it."
        raise UserError(" ".join([fault, *source.notes, "Sort it into classes, or give a table of labels."]))
    if not source.available:
        raise UserError("imagenet100 needs your copy of ImageNet, which spcl cannot download: give imagenet=FOLDER.")
    if settings.silhouettes == EXACT and not source.has_masks:
        raise UserError(NO_EXACT_MASKS)
    return source


def _own_settings(model: ModelDescription, settings: Settings, keys: Keys) -> Settings:
    """Each model gets images of its own size, so that its scores do not depend on the other models."""
    view = {key: getattr(settings, key) if key in keys else model.view[key] for key in VIEW_KEYS}
    is_own_size = view["image_size"] == model.view["image_size"]
    stored = (is_own_size and model.view.get("stored_size")) or view["image_size"] * STORED_OVER_SEEN
    return replace(settings, **view, stored_size=settings.stored_size if "stored_size" in keys else stored)
