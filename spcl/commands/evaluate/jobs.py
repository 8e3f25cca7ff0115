"""From models and a user's keys to the job behind each result."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from spcl import hardware
from spcl.config.backends import EXACT
from spcl.config.datasets import DATASETS, OWN_IMAGES
from spcl.config.evaluations import EVALUATIONS
from spcl.config.groups import DATA_KEYS, EVALUATION_KEYS, VIEW_KEYS
from spcl.config.init import Hints
from spcl.config.keys import Keys, to_settings
from spcl.config.presets import NO_EXACT_MASKS, check_paths
from spcl.config.settings import Settings
from spcl.datasets.base import Source, describe_source, find_dataset
from spcl.datasets.categories import why_not_ood
from spcl.datasets.paintings import Painting, choose_paintings
from spcl.errors import UserError
from spcl.models.model import Model
from spcl.models.pretrained import runs_at
from spcl.models.stored import LIVE_MODULES, build_pretrained
from spcl.plan.data_jobs import DataJobs
from spcl.plan.evaluation_jobs import samples_for
from spcl.plan.extra_inputs import fingerprint_folders
from spcl.plan.head_jobs import HeadJobs
from spcl.plan.init import plan_import
from spcl.plan.resplit import mark_resplit
from spcl.plan.sample import SAMPLING_KEYS
from spcl.store.jobs import Job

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
class ScoredModel:
    model: Model
    settings: Settings
    results: dict[str, Job] = field(default_factory=dict)  # by evaluation
    samples: dict[str, Job] = field(default_factory=dict)
    typed: str = ""  # how the user named it, unless it is a module


@dataclass
class Comparison:
    keys: Keys
    hints: Hints
    settings: Settings
    source: Source | None
    paintings: list[Painting]
    scored_models: list[ScoredModel]
    finetuned: bool = False  # whether the second model is the first, fine-tuned


def check_keys(keys: Keys) -> None:
    to_settings(keys)
    if unread := [key for key in keys if key not in READ_KEYS]:
        raise UserError(f"spcl evaluate trains nothing, and has no use for {', '.join(unread)}. Leave it out.")


def plan_comparison(models: Mapping[str, Model], hints: Hints, keys: Keys, out: Path) -> Comparison:
    """`models` are by what the user typed."""
    of_cell = _data_of_cell(list(models.values()), keys)
    keys, defaults = of_cell | keys, {"probe": "logistic", "threads": hardware.cores()}
    defaults |= {} if of_cell else {"smoothgrad_samples": SMOOTHGRAD_SAMPLES}
    defaults |= {"silhouettes": "exact"} if "datasets" in keys and to_settings(keys).datasets == ("shapes",) else {}
    asked = to_settings(keys)
    needs_all = (
        of_cell or asked.smoothgrad_images or any("masks" in EVALUATIONS[each].needs for each in asked.evaluations)
    )
    settings = to_settings(defaults | ({} if needs_all else {"sample": max(SAMPLE, asked.cue_images)}) | keys)
    check_paths(settings)
    source = _describe_images(settings, keys)
    source = source and mark_resplit(source, settings, out)
    names = _choose_evaluations(settings, keys, source)
    paintings = choose_paintings(settings) if "styles" in samples_for(names) else []
    folders, scored_models = fingerprint_folders(settings, remember=True), []
    for number, (typed, model) in enumerate(models.items(), 1):
        scored, label = ScoredModel(model, _own_settings(model, settings, keys)), f"model{number}"
        scored.typed = "" if typed in LIVE_MODULES else typed
        encoder = plan_import(label, typed, asdict(hints), model.fingerprint())
        data_jobs = (
            DataJobs(source, scored.settings, paintings, folders, {}, keeps_views=bool(of_cell)) if source else None
        )
        classes = [] if model.has_probe and source else model.history.classes
        jobs = HeadJobs(label, encoder, classes, data_jobs, scored.settings, folders)
        if "ood" in names and not jobs.takes_benchmark:
            _require_probe_for_ood(model, source)
        has_test = bool(settings.test) or jobs.knows_held_out
        if "test" in names and not has_test:
            raise UserError(
                f"The head of {model.name} knows no test set's classes. Give test=FOLDER, or leave out test."
            )
        usual = ["test"] if has_test and "evaluations" not in keys else []
        scored.results = {name: jobs.plan(name) for name in (*names, *usual)}
        if data_jobs and set(names) - {"ood", "test"}:
            wanted = ["images", *(name for name in samples_for(names) if name in ("styles", "cues"))]
            scored.samples = {name: data_jobs.samples(name) for name in wanted}
        scored_models.append(scored)
    return Comparison(keys, hints, settings, source, paintings, scored_models)


def _data_of_cell(models: Sequence[Model], keys: Keys) -> Keys:
    """If no images are given, score on the first cell's data set, with its study's settings."""
    trained = next((model.cell for model in models if model.cell), None)
    if trained is None or {"images", "datasets", "ood", "test"} & set(keys):
        return {}
    kind = trained.dataset["source"]["kind"]
    elsewhere = {key for other in (*DATASETS, OWN_IMAGES) if other != kind for key in find_dataset(other).location_keys}
    scoring = [key for evaluation in EVALUATIONS.values() for key in evaluation.settings]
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
        raise UserError(f"{source.name} has no class folders, so nothing can be scored on it. Sort it into classes.")
    if not source.available:
        raise UserError("imagenet100 needs your copy of ImageNet, which spcl cannot download: give imagenet=FOLDER.")
    if settings.silhouettes == EXACT and not source.has_masks:
        raise UserError(NO_EXACT_MASKS)
    return source


def _choose_evaluations(settings: Settings, keys: Keys, source: Source | None) -> list[str]:
    usual = [name for name, evaluation in EVALUATIONS.items() if evaluation.by_default and source]
    names = list(settings.evaluations) if "evaluations" in keys else usual
    names += [name for name in ("test", "ood") if getattr(settings, name) and name not in names]
    if "dial" in names:
        raise UserError("dial is of a fine-tuning. `spcl finetune` makes it, and so does a study with init=MODEL.")
    if of_training := [name for name in names if EVALUATIONS[name].is_of_training]:
        raise UserError(f"{of_training[0]} is of a training run. Add it to the evaluations of the cell's study.")
    if not names or (source is None and set(names) - {"test", "ood"}):
        raise UserError("There is nothing to score on. Give images=FOLDER, test=FOLDER, or --ood FOLDER.")
    if settings.probe == "head":
        raise UserError("probe=head is for a study's supervised cells. Choose logistic or sgd.")
    return names


def _own_settings(model: Model, settings: Settings, keys: Keys) -> Settings:
    """Each model gets images of its own size, so that its scores do not depend on the other models."""
    view = {key: getattr(settings, key) if key in keys else model.view[key] for key in VIEW_KEYS}
    is_own_size = view["image_size"] == model.view["image_size"]
    if not is_own_size and not runs_at(build_pretrained(model.weights, model.facts), view["image_size"]):
        raise UserError(f"{model.name} cannot take image_size={view['image_size']}. Leave it out.")
    stored = (is_own_size and model.view.get("stored_size")) or view["image_size"] * STORED_OVER_SEEN
    return replace(settings, **view, stored_size=settings.stored_size if "stored_size" in keys else stored)


def _require_probe_for_ood(model: Model, source: Source | None) -> None:
    if source and (reason := why_not_ood(source.classes)):
        raise UserError(f"{model.name} would answer by a probe on {source.name}, but {reason}.")
    if not source and model.history.classes:
        raise UserError(f"{model.name} cannot take the benchmark: {why_not_ood(model.history.classes)}.")
    if not source:
        raise UserError(f"{model.name} has no classifier of its own. Give images=FOLDER, to fit one on its classes.")
