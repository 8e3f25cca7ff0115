"""Each class's accuracy, confusions, changed images and the mean over test sets, from answers that are known."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from miniatures import write_photos
from PIL import Image
from studies import read_rows, spcl

from spcl.commands.evaluate.description import read_comparison
from spcl.files import read_json, write_csv, write_json
from spcl.report.errors import OTHERS, choose_classes, shares_of
from spcl.report.findings import answer
from spcl.report.write import score_table

pytestmark = pytest.mark.usefixtures("working_folder")
DOG, CAT = "n02085620", "cat"
NAMES = ("start.pt", "Plain fine-tuning", "Fine-tuned")


def finetuning(*models):
    """Each model maps a set to how many of its 50 dogs and of its 50 cats it gets right. The first has a probe."""
    described = []
    for place, (name, sets) in enumerate(zip((*NAMES[: len(models) - 1], NAMES[-1]), models, strict=True)):
        rows = [
            {"set": where, "path": f"{label}/{n}", "label": label, "prediction": label if n < right else other}
            | {"rank": 1 if n < right else 2}
            for where, counts in sets.items()
            for label, other, right in zip((DOG, CAT), (CAT, DOG), counts, strict=True)
            for n in range(50)
        ]
        about = {"images": 100, "among": "2 classes", "head": "its own head" if place else "the linear probe"}
        probe = {"stage": "evaluate_linear", "version": 99, "settings": {"probe": "logistic"}}
        result = {"format": 1, "key": name, "metrics": {f"top1_{where}": sum(sets[where]) for where in sets}}
        result |= {"details": {"collapsed": False, "sets": dict.fromkeys(sets, about)}}
        folder = Path(f"out/models/{place}")
        write_json(folder / "test.json", result | {"provenance": {"jobs": [] if place else [probe]}})
        write_csv(folder / "test.csv", rows)
        settings = {"history": [["supervised-drawn" if name == NAMES[-1] else "supervised", 1]], "budget": 1, "seed": 0}
        trained = {"jobs": [{"stage": "pretrain", "version": 99, "settings": settings}]}
        write_json(folder / "training.json", result | {"metrics": {}, "provenance": trained})
        model = {"name": name, "folder": f"models/{place}", "cell": None, "view": {"image_size": 32}}
        described.append(model | {"results": ["training", "test"] if place else ["test"]})
    saved = {"format": 1, "source": None, "samples": [], "keys": {}, "models": described, "finetuned": True}
    write_json(Path("out/evaluation.json"), saved)
    return read_comparison(Path("out"))


PROBED = {"held-out": (50, 50), "sketch": (50, 5), "cartoon": (25, 20)}
PLAIN = {"held-out": (50, 50), "sketch": (30, 30), "cartoon": (45, 45)}
TUNED = {"held-out": (40, 45), "sketch": (45, 45), "cartoon": (45, 45)}


def test_the_mean_leaves_out_the_held_out_images_and_has_the_interval_of_two_samples():
    scores = score_table(finetuning(PROBED, PLAIN, TUNED))
    mean = scores.get(scores.folder.planned_rows[1], "test", "mean_top1").estimate
    # 60% and 90% of 100 each: the variance is (0.24 + 0.09) / 400, that of 227.3 images at 75%. Wilson's for those:
    assert (mean.mean, *mean.interval) == pytest.approx((75, 68.99, 80.18), abs=0.01)


def test_the_findings_set_the_last_model_against_each_other_one():
    text = answer(score_table(finetuning(PROBED, PLAIN, TUNED)), {}).text
    assert "test sets of 50.0%, and the fine-tuned model has 90.0%: 40.0 points more" in text
    assert re.search("Plain fine-tuning has .* of 75.0%, and .* has 90.0%: 15.0 points more, which is beyond", text)
    assert "plain fine-tuning, the fine-tuned model is clearly worse in the top-1 on held-out images (−15.0)." in text
    assert "is not clearly better in the top-1 on cartoon (+0.0)." in text
    assert "the initial model: “Chihuahua” for 95% of the sketch images, where 50% are that." in text
    assert text.count("One class takes") == 1


def test_a_matrix_of_many_classes_keeps_the_commonest_mistakes():
    counts = Counter({(f"c{n}", f"c{n}"): 8 for n in range(1000)} | {(f"c{n}", "c0"): 1 for n in range(1, 1000)})
    counts["c500", "c700"], counts["c500", "c999"] = 30, 1
    labels, answers = choose_classes(counts)
    shares = shares_of(counts, labels, answers)[labels.index("c500")]
    assert len(labels) == 12 and answers == [*labels, OTHERS]
    found = {name: share for name, share in zip(answers, shares, strict=True) if share}
    assert found == {"c500": 20, "c700": 75, "c0": 2.5, OTHERS: 2.5}


def test_the_gallery_has_the_images_that_changed_sides():
    write_photos(Path("pets"), classes=(CAT, DOG), train=3, val=0)
    for place, name in enumerate(("cats.pt", "dogs.pt")):  # each gives one answer, whatever it sees
        network = tiny.classifier(2)
        network.fc.bias.data[place] = 1e6
        torch.save(network.state_dict(), name)
    Image.new("RGB", (40, 40), "red").save("pets/cat/red.png")
    spcl("evaluate", "cats.pt", "dogs.pt", f"classes={CAT},{DOG}", "test=pets", "image_size=32", "--out", "out")
    fixed, broken = read_json(Path("out/data/changes_1_2.json"))["details"]["groups"]
    assert (fixed["shown"], broken["shown"]) == ([[DOG, CAT, DOG]] * 3, [[CAT, CAT, DOG]] * 4)
    reds = [(tiles == (255, 0, 0)).all(axis=(1, 2, 3)).sum() for tiles in np.load("out/data/changes_1_2.npz").values()]
    assert reds == [0, 1] and 'id="figures-changes_1_2"' in Path("out/report.html").read_text()
    table = [(row["Class"], row["cats.pt"], row["dogs.pt"]) for row in read_rows("out/tables/classes.csv")]
    assert sorted(table) == [("Chihuahua", "0.0", "100.0"), ("cat", "100.0", "0.0")]
