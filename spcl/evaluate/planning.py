"""From models and a user's keys to the job behind each result."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from spcl.errors import UserError
from spcl.evaluate.models import Hints, Model
from spcl.study.categories import why_not_ood
from spcl.study.evaluations import SGD_PROBE_KEYS, plan_evaluation
from spcl.study.jobs import Job
from spcl.study.keys import Keys, to_settings
from spcl.study.networks import takes_size
from spcl.study.outside import fingerprint_folders
from spcl.study.paintings import Painting, choose_paintings
from spcl.study.plan import LOCATION_KEYS
from spcl.study.presets import check_paths
from spcl.study.resplit import mark_resplit
from spcl.study.settings import Settings
from spcl.study.sources import Source, describe_source
from spcl.study.supplies import SAMPLE_KEYS, VIEW_KEYS, Supplies, plan_ood

ON_IMAGES = ("linear", "knn", "style", "smoothgrad", "cues")
DATA_KEYS = (
    *(key for keys in LOCATION_KEYS.values() for key in keys),
    *("shapes_per_class", "shapes_coloured", "val_fraction", "tuning", "skip_unreadable"),
    *("silhouettes", "tracer_weights", "styles", "paintings", "style_transfer", "adain_weights"),
    *("gram_features", "gram_steps", "gram_crop"),
)
SCORING_KEYS = (*SAMPLE_KEYS, "knn_neighbours", "smoothgrad_samples", "smoothgrad_noise", "cue_images")
READ_KEYS = (
    *(*DATA_KEYS, *SCORING_KEYS, *VIEW_KEYS, *SGD_PROBE_KEYS),
    *("datasets", "evaluations", "store", "stored_size", "probe", "ood", "ood_answers", "device", "threads"),
)
STORED_OVER_SEEN = 2  # as in the paper preset


@dataclass
class Entrant:
    model: Model
    settings: Settings
    results: dict[str, Job] = field(default_factory=dict)  # by evaluation
    samples: dict[str, Job] = field(default_factory=dict)


@dataclass
class Comparison:
    keys: Keys
    hints: Hints
    settings: Settings
    source: Source | None
    paintings: list[Painting]
    entrants: list[Entrant]


def check_keys(keys: Keys) -> None:
    to_settings(keys)
    if unread := [key for key in keys if key not in READ_KEYS]:
        raise UserError(f"spcl evaluate trains nothing, and has no use for {', '.join(unread)}. Leave it out.")


def plan_comparison(models: Mapping[str, Model], hints: Hints, keys: Keys, out: Path) -> Comparison:
    """`models` are by what the user typed."""
    of_cell = _data_of_cell(list(models.values()), keys)
    keys, defaults = of_cell | keys, {"probe": "logistic", "threads": len(os.sched_getaffinity(0))}
    defaults |= {"silhouettes": "exact"} if "datasets" in keys and to_settings(keys).datasets == ("shapes",) else {}
    settings = to_settings(defaults | keys)
    check_paths(settings)
    source = _describe_images(settings, keys)
    source = source and mark_resplit(source, settings, out)
    names = _choose_evaluations(settings, keys, source)
    paintings = choose_paintings(settings) if {"style", "smoothgrad"} & set(names) else []
    folders, entrants = fingerprint_folders(settings, remember=True), []
    for number, (typed, model) in enumerate(models.items(), 1):
        entrant, label = Entrant(model, _own_settings(model, settings, keys)), f"model{number}"
        reading = {"typed": typed, "hints": asdict(hints)}
        encoder = Job("import_model", label, {"fingerprint": model.fingerprint()}, options=reading)
        supplies = source and Supplies(source, entrant.settings, paintings, folders, {})
        for name in names:
            if name == "ood" and (supplies is None or (model.history.classes and model.cell is None)):
                entrant.results[name] = _ood_by_own_classifier(entrant, label, encoder, folders)
                continue
            assert source and supplies
            if name == "ood" and (reason := why_not_ood(source.classes)):
                raise UserError(f"{model.name} would answer by a probe on {source.name}, but {reason}.")
            entrant.results[name] = plan_evaluation(name, label, encoder, supplies, entrant.settings, 0)
        if supplies and set(names) != {"ood"}:
            wanted = ["images", *["styles"] * bool(paintings), *["cues"] * ("cues" in names)]
            entrant.samples = {name: supplies.samples(name) for name in wanted}
        entrants.append(entrant)
    return Comparison(keys, hints, settings, source, paintings, entrants)


def _data_of_cell(models: Sequence[Model], keys: Keys) -> Keys:
    """With nothing else to score on, the first cell's own data set serves, as its study scores on it."""
    trained = next((model.cell for model in models if model.cell), None)
    if trained is None or {"images", "datasets", "ood"} & set(keys):
        return {}
    kind = trained.dataset["source"]["kind"]
    elsewhere = {key for other, names in LOCATION_KEYS.items() if other != kind for key in names}
    own = {key: trained.recipe.get(key) for key in (*DATA_KEYS, *SCORING_KEYS) if key not in elsewhere}
    own = {key: value for key, value in own.items() if value not in (None, [])}
    own["store"] = str(trained.weights().parents[1])
    return own | ({} if "images" in own else {"datasets": kind})


def _describe_images(settings: Settings, keys: Keys) -> Source | None:
    built_in = list(settings.datasets) if "datasets" in keys else []
    if len(built_in) + bool(settings.images) > 1:
        raise UserError("spcl evaluate scores on one data set at a time. Give images=, or one name in datasets=.")
    if not built_in and not settings.images:
        return None
    source = describe_source(built_in[0] if built_in else None, settings, remember=True)
    if not source.labelled:
        raise UserError(f"{source.name} has no class folders, so nothing can be scored on it. Sort it into classes.")
    if not source.available:
        raise UserError("imagenet100 needs your copy of ImageNet, which spcl cannot download: give imagenet=FOLDER.")
    if settings.silhouettes == "exact" and not source.has_masks:
        raise UserError("silhouettes=exact is for datasets=shapes. Choose tracer, dinov2 or grabcut, or give masks=.")
    return source


def _choose_evaluations(settings: Settings, keys: Keys, source: Source | None) -> list[str]:
    names = list(settings.evaluations if "evaluations" in keys else ON_IMAGES if source else ())
    names += ["ood"] * (settings.ood is not None and "ood" not in names)
    if of_training := [name for name in names if name in ("ami", "prototypes")]:
        raise UserError(f"{of_training[0]} is of a training run. Add it to the evaluations of the cell's study.")
    if not names or (source is None and names != ["ood"]):
        raise UserError("There is nothing to score on. Give images=FOLDER, or --ood FOLDER for the benchmark alone.")
    if settings.probe == "head":
        raise UserError("probe=head is for a study's supervised cells. Choose logistic or sgd.")
    return names


def _own_settings(model: Model, settings: Settings, keys: Keys) -> Settings:
    """Each model gets images of its own size, so that its scores do not depend on its company."""
    view = {key: getattr(settings, key) if key in keys else model.view[key] for key in VIEW_KEYS}
    is_own_size = view["image_size"] == model.view["image_size"]
    if (
        not is_own_size
        and "timm_options" not in model.facts
        and not takes_size(model.facts["backbone"], view["image_size"])
    ):
        raise UserError(f"{model.name} cannot take image_size={view['image_size']}. Leave it out.")
    stored = (is_own_size and model.view.get("stored_size")) or view["image_size"] * STORED_OVER_SEEN
    return replace(settings, **view, stored_size=settings.stored_size if "stored_size" in keys else stored)


def _ood_by_own_classifier(entrant: Entrant, label: str, encoder: Job, folders: Mapping[str, str]) -> Job:
    model, settings = entrant.model, entrant.settings
    if not model.history.classes:
        raise UserError(f"{model.name} has no classifier of its own. Give images=FOLDER, to fit one on its classes.")
    if reason := why_not_ood(model.history.classes):
        raise UserError(f"{model.name} cannot take the benchmark: {reason}.")
    needs = {"encoder": encoder, "ood": plan_ood(settings, folders)}
    return Job("evaluate_ood", label, settings.pick(*VIEW_KEYS), needs, options=settings.pick("device"))
