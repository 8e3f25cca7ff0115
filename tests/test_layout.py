"""Imports point only up the list of layers in docs/design.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from miniatures import write_photos

from spcl.models.backbones import build_backbone
from spcl.paths import PACKAGE
from spcl.plan.init import describe_model

BASE = ("__init__", "errors", "files", "paths", "digests", "progress", "parallel", "randomness", "hardware", "startup")
PLANNING = ("config", "outputs", "store", "images", "datasets", "jobs", "evaluations", "plan", "runner")
LAYERS = (
    *BASE,
    *PLANNING,
    *("devices", "packs", "augment", "silhouettes", "styles", "models", "objectives", "training", "scoring"),
    *("report", "scripts", "commands", "api", "cli"),
)


def layers_imported_by(file):
    """Imports within functions count too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("spcl."))


def test_imports_point_only_up_the_layers():
    downward = [
        f"{file.relative_to(PACKAGE)} imports {imported}"
        for file in PACKAGE.rglob("*.py")
        for imported in layers_imported_by(file)
        if LAYERS.index(imported) > LAYERS.index(file.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert downward == []


@pytest.mark.usefixtures("working_folder")
def test_planning_imports_no_torch():
    """A study from nothing, and a study and a comparison of a model that has been described before."""
    write_photos(Path("photos"))
    torch.save(build_backbone("small")[0].state_dict(), "model.pt")
    describe_model("model.pt", {}, Path("store").absolute(), remember=True)
    modules = [f"spcl.{layer}.{file.stem}" for layer in PLANNING for file in (PACKAGE / layer).glob("[!_]*.py")]
    program = f"""
import sys, {", ".join(modules)}
from pathlib import Path
from spcl.cli import app

for keys in (["backbone=resnet50", "methods=spcl,supervised,random"], ["init=model.pt"]):
    app(["plan", "images=photos", *keys], standalone_mode=False)
models = spcl.plan.init.describe_models(["model.pt"], {{}}, Path("store").absolute(), remember=False)
assert spcl.plan.comparison.plan_comparison(models, {{"images": "photos"}}, Path("out")).jobs
print("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.count("cells, 0 done") == 2 and done.stdout.endswith("False\n"), done.stdout + done.stderr
