"""docs/extending.md, followed to the letter in a copy of the project."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import picture, save
from PIL import Image
from safetensors.torch import load_file
from scipy.stats import binomtest
from studies import SMALL, read_rows, rules_run
from torch import nn

from spcl.files import read_json
from spcl.paths import ROOT

PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
FILES = re.findall(r"Save this as `(.*?)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL)
LINES = re.findall(r"Add this line to `(\w+)` in `(.*?)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL)


def extend(clone):
    for part in ("spcl", "workflow", "resources", "profiles", "envs"):
        shutil.copytree(ROOT / part, clone / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "Snakefile", clone)
    for name, code in FILES:
        (clone / name).write_text(code, encoding="utf-8")
    for table, name, line in LINES:
        text, count = re.subn(
            rf"(?m)^{table} = .\n", lambda start, line=line: f"{start[0]}    {line}", (clone / name).read_text()
        )
        assert count == 1 and len(line.splitlines()) == 1
        (clone / name).write_text(text)


def write_pets(folder):
    """As the Oxford-IIIT Pet data set is laid out."""
    (folder / "annotations").mkdir(parents=True)
    for split, numbers in (("trainval", range(6)), ("test", range(6, 8))):
        names = {f"{breed}_{n}": (label, n) for label, breed in enumerate(("Bengal", "shiba_inu")) for n in numbers}
        for name, (label, number) in names.items():
            save(picture(label, (number, 0))[0], folder / "images" / f"{name}.jpg")
        (folder / "annotations" / f"{split}.txt").write_text("".join(f"{name} 1 1 1\n" for name in names))


def spcl(*words):
    """Run in the extended copy."""
    environment = os.environ | {"PYTHONPATH": str(Path("clone").absolute())}
    words = [sys.executable, "-m", "spcl.cli", *words]
    return subprocess.run(words, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_source_of_models_is_one_file_and_one_line(working_folder):
    extend(working_folder / "clone")
    names = [f"kind{number}" for number in (3, 1, 4, 0, 5, 9, 2, 6, 8, 7)]
    files = [Path("mine", names[number % 3], f"{number}.png") for number in range(12)]
    for number, file in enumerate(files):
        save(np.array(Image.fromarray(picture(number % 3, (number, 0))[0]).resize((32, 32))), file)
    images = torch.tensor(np.stack([Image.open(file) for file in files])).permute(0, 3, 1, 2) / 127.5 - 1
    torch.manual_seed(0)
    body = [nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
    network = nn.Sequential(*body, nn.Flatten(), nn.Linear(400, 84), nn.ReLU(), nn.Linear(84, 10))
    network[-1].bias.data -= network(images).mean(dim=0).detach()  # so that its answers vary
    torch.save(network.state_dict(), "mine.pt")
    keys = (f"classes={','.join(names)}", "images=mine", "test=mine", "evaluations=test", "epochs=1", "blend=1")
    done = spcl(
        "finetune",
        "lenet:mine.pt",
        *keys,
        "gram_features=untrained",
        "silhouettes=grabcut",
        "threads=1",
        "--out",
        "out",
    )
    assert done.returncode == 0, done.stdout
    for folder, weights in (("1-*", torch.load("mine.pt")), ("2-*", load_file("out/model.safetensors"))):
        network.load_state_dict(weights)
        expected = {file.name: names[best] for file, best in zip(files, network(images).argmax(dim=1), strict=True)}
        rows = [row for row in read_rows(next(Path("out/models").glob(f"{folder}/test.csv"))) if row["set"] == "mine"]
        assert {Path(row["path"]).name: row["prediction"] for row in rows} == expected
        assert len(set(expected.values())) > 1


def test_a_method_an_evaluation_a_data_set_and_a_backend_are_each_one_file_and_one_line(working_folder):
    assert len(LINES) == len(FILES) - 5
    extend(clone := working_folder / "clone")
    write_pets(Path("data/oxford-iiit-pet"))
    keys = (
        *SMALL,
        "datasets=pets",
        "methods=barlow,barlow-shape,moco-shapeaug",
        "evaluations=centroid,noise",
        "silhouettes=otsu",
        "epochs=1",
        "warmup_epochs=0",
    )
    done = spcl("run", "--verbose", *keys)
    assert done.returncode == 0 and rules_run(done)["evaluate_centroid"] == 3, done.stdout
    cell, page = Path("results/demo/cells/pets/barlow/e1/seed0"), Path("results/demo/report.html").read_text()
    assert "<b>Barlow Twins</b> decorrelates its features." in page and "by Otsu" in page
    assert 0 < float(read_rows(cell / "training.csv")[0]["loss"]) < 4
    (shaped,) = read_rows("results/demo/cells/pets/barlow-shape/e1/seed0/training.csv")
    assert 0 < float(shaped["proto_nce"]) < float(shaped["loss"]) and "<b>Barlow Twins, shape</b>" in page
    result, rows = read_json(cell / "centroid.json"), read_rows(cell / "centroid.csv")
    assert result["provenance"]["settings"]["queue_size"] == 16  # an added learner may read any setting
    assert sorted(row["label"] for row in rows) == ["Bengal", "Bengal", "shiba_inu", "shiba_inu"]
    assert result["metrics"]["top1"] == 25 * sum(row["label"] == row["prediction"] for row in rows)
    assert 'id="tables-centroid"' in page
    assert float(read_rows("results/demo/tables/centroid.csv")[0]["top1"]) == result["metrics"]["top1"]
    noisy, (scored, *_) = read_rows(cell / "noise.csv"), read_rows("results/demo/tables/noise.csv")
    right = sum(row["label"] == row["prediction"] for row in noisy)
    wilson = [100 * end for end in binomtest(right, 4).proportion_ci(method="wilson")]
    numbers = [float(scored[column]) for column in ("top1", "top1 low", "top1 high")]
    assert numbers == pytest.approx([25 * right, *wilson], abs=1e-3)
    assert 'id="figures-noise"' in page and "has the highest top-1 on noisy images" in page
    assert "Noisy top-1" in done.stdout and "Noisy top-1" in read_rows("results/demo/tables/differences.csv")[0]

    evaluated = spcl("evaluate", cell, "evaluations=centroid,noise", "--out", "out")
    assert "Answered by the nearest class mean" in evaluated.stdout, evaluated.stdout
    assert ": Noisy top-1 " in evaluated.stdout and 'id="figures-noise"' in Path("out/report.html").read_text()
    assert float(read_rows("out/metrics.csv")[0]["value"]) == result["metrics"]["top1"]

    jobs = [json.loads(spcl("plan", "--json", *keys).stdout)["jobs"]]
    for folder in ("scripts", "learners", "silhouettes", "datasets"):
        name, code = next(file for file in FILES if Path(file[0]).parent.name == folder)
        (clone / name).write_text(f"{code}# edited\n")
        jobs.append(json.loads(spcl("plan", "--json", *keys).stdout)["jobs"])
    assert jobs[0] == 0 and jobs == sorted(set(jobs))  # each edit makes more of the study stale
