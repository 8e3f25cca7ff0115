"""Score a classifier on the model-vs-human benchmark: the linear probe, or else the model's own head."""

from pathlib import PurePosixPath
from typing import Any

from torch import nn

from spcl.datasets.categories import known_categories
from spcl.datasets.stimuli import original_stem, parse_stimulus
from spcl.evaluations.measures import UNLEAKED
from spcl.evaluations.ood import BENCHMARK
from spcl.files import read_json, write_csv
from spcl.models.history import read_history
from spcl.packs.originals import read_index
from spcl.packs.packed import read_pack
from spcl.scoring.frozen_model import load_model
from spcl.scoring.leaks import DRAWN
from spcl.scoring.linear import load_classifier
from spcl.scoring.ood import make_trials, score_ood
from spcl.scoring.scores import Scores
from spcl.scoring.summary import summarise
from spcl.store.entries import read_record
from spcl.store.tasks import Task

CLASS_ORDER = ". Its head is read in ImageNet's usual class order, by WordNet id, and may have another"


def run(task: Task) -> dict[str, Any]:
    encoder = task.inputs["encoder"]
    fitted = task.inputs.get("linear", encoder)
    images = read_pack(task.inputs[BENCHMARK])
    history = read_history(encoder)
    classes, trained_on = history.classes, history.trained_on
    if "linear" in task.inputs:
        index = read_index(task.inputs["index"])
        classes = index.classes
        trained_on = trained_on + [record.path for record in index.train]
    has_probe = "linear" in task.inputs
    model = load_model(task, with_own_head=not has_probe)
    classifier = load_classifier(fitted, model.device) if has_probe else nn.Identity()
    stimuli = list(map(parse_stimulus, images.manifest.paths))
    known = known_categories(classes)
    stems = {original_stem(PurePosixPath(path).stem) for path in trained_on}
    trials = make_trials(stimuli, classifier(model.features(images)), classes, stems)
    answers = read_json(task.inputs[BENCHMARK] / "answers.json")
    scores, counts = score_ood(trials, known, answers, history.saw_imagenet, "" if trained_on else CLASS_ORDER)
    if history.saw_drawn:
        alike = [name for name in ("top1_edge", "top1_silhouette") if name in scores.metrics]
        means = [name + part for name in ("top1", "top1_style") for part in ("", "_partial")]
        scores.flag(DRAWN, alike + means if alike else [])
    if "linear" in task.inputs:
        linear = read_record(fitted)["summary"]
        scores.add(_clean_accuracy(linear))
        counts["clean_images"] = linear["images"]
    write_csv(task.out / "result.csv", (trial.as_row(known) for trial in trials))
    return summarise(task, scores, **counts, image_size=model.transform.image_size)


def _clean_accuracy(linear: dict[str, Any]) -> Scores:
    """The probe's held-out accuracy, to show beside its shape bias even if `linear` was not asked for."""
    names = {"top1": "clean_top1", f"{UNLEAKED}top1": f"{UNLEAKED}clean_top1"}
    metrics = {name: linear["metrics"][own] for own, name in names.items() if own in linear["metrics"]}
    unleaked = {reason: {"clean_top1": counts["top1"]} for reason, counts in linear.get("unleaked", {}).items()}
    return Scores(metrics, {reason: ["clean_top1"] for reason in linear["flags"]}, unleaked)
