"""Score a classifier on the model-vs-human benchmark: the linear probe, or else an imported model's own."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from torch import nn

from spcl.data.packed import read_manifest, read_pack
from spcl.data.stimuli import parse_stimulus
from spcl.evaluation.linear import load_classifier
from spcl.evaluation.ood import make_trials, score_ood
from spcl.evaluation.subject import load_subject
from spcl.files import read_json, write_csv
from spcl.models.stored import HISTORY
from spcl.study.categories import known_categories
from spcl.study.jobs import Task
from spcl.study.store import CLASSIFIER


def run(task: Task) -> dict[str, Any]:
    encoder, images = task.inputs["encoder"], read_pack(task.inputs["ood"])
    history = read_json(encoder / HISTORY) if (encoder / HISTORY).exists() else {"trained_on": []}
    trained_on, fitted = list(history["trained_on"]), task.inputs.get("linear", encoder)
    if "train" in task.inputs:
        train = read_manifest(task.inputs["train"])
        classes, trained_on = train.classes, trained_on + train.paths
    else:
        classes = history["classes"]
    has_probe = (fitted / CLASSIFIER).exists()
    # The benchmark's images are shown whole, and in fp32, since half precision changes some close answers.
    subject = replace(load_subject(task, with_own_head=not has_probe), centre_crop=1, precision="fp32")
    classifier = load_classifier(fitted, subject.device) if has_probe else nn.Identity()
    stimuli, known = list(map(parse_stimulus, images.manifest.paths)), known_categories(classes)
    stems = {PurePosixPath(path).stem for path in trained_on}
    trials = make_trials(stimuli, classifier(subject.features(images)), classes, stems)
    metrics, counts = score_ood(trials, known, read_json(task.inputs["ood"] / "answers.json"))
    write_csv(
        task.out / "result.csv",
        (
            {
                **stimulus._asdict(),
                **{"answer": answer, "best_class": best_class, "true_class": true_class, "seen": seen},
                "scored": stimulus.counts and stimulus.category in known and not seen,
            }
            for stimulus, answer, best_class, true_class, seen in trials
        ),
    )
    return subject.summary(metrics, **counts, image_size=subject.image_size)
