"""`spcl export`: any model, for other programs."""

import tempfile
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

from spcl.config.keys import Keys
from spcl.errors import UserError, some
from spcl.models.model_folder import CARD, FOLDER_FILES, SCORES, TAG, write_model_folder
from spcl.models.onnx_file import write_onnx
from spcl.models.reading import load_model
from spcl.models.sources.cells import read_cell
from spcl.models.sources.exports import with_head_inside, write_export
from spcl.outputs.cells import TRAINING
from spcl.store.trained import TrainedCell


def export(argument: str, target: Path, keys: Keys, force: bool) -> str:
    """Returns a sentence that says what was written."""
    is_folder = target.is_dir() or not target.suffix[1:].isalpha()
    if not is_folder and target.suffix not in (".safetensors", ".onnx"):
        raise UserError(f"The file's name must end in .safetensors or .onnx. For a model folder, give {target.stem}.")
    found = [name for name in FOLDER_FILES if (target / name).exists()]
    if found and not _read_card(target):
        raise UserError(f"{target} holds {some(found)}, and is no model folder of spcl's. Choose a new folder.")
    if found or not is_folder:
        check_target(target, target.suffix, force)
    model = load_model(argument, keys)
    about = {"cell": model.cell.cell._asdict()} if model.cell else {}
    if is_folder:
        scores = _list_scores(model.cell) if model.cell else _copy_scores(Path(argument).expanduser())
        scores = "" if keys else scores  # they were measured without these settings
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=target) as draft:
            library = write_model_folder(Path(draft), replace(model, own_keys={}, rest={}), scores, **about)
            for name in FOLDER_FILES:
                (target / name).unlink(missing_ok=True)  # an earlier model's configuration must not outlive it
            for file in Path(draft).iterdir():
                file.replace(target / file.name)
        return f"Wrote {model.name} to {target}, which {'only spcl' if library == 'spcl' else library} loads."
    if target.suffix == ".onnx":
        write_onnx(target, model)
        return f"Wrote {model.name} to {target}. onnxruntime gives the same outputs."
    if model.cell and model.has_probe:  # the bare weights are for loading into the network that was trained
        model = replace(read_cell(model.cell, with_probe=False), view=model.view)
    write_export(target, with_head_inside(model), **about)
    return f"Wrote the weights of a {model.config['backbone']} backbone to {target}."


def _read_card(folder: Path) -> str:
    """Empty unless spcl wrote it."""
    card = (folder / CARD).read_text(encoding="utf-8", errors="replace") if (folder / CARD).is_file() else ""
    return card if TAG in card else ""


def _copy_scores(folder: Path) -> str:
    scores = _read_card(folder).partition(SCORES)[2]
    return dedent(scores).rstrip() if scores.startswith(" ") else ""  # a card without any has a sentence there


def _list_scores(cell: TrainedCell) -> str:
    """Each evaluation's metrics, followed by their flags."""
    lines = []
    for file in sorted(cell.folder.glob("*.json")):
        if file.stem != TRAINING and (result := cell.result(file.stem)):
            metrics = {name: value for name, value in result["metrics"].items() if value is not None}
            lines += [f"{file.stem} {name}: {value:.4g}" for name, value in metrics.items()]
            lines += [f"  {flag}" for flag in result["details"].get("flags", ())]
    return "\n".join(lines)


def check_target(file: Path, suffix: str, force: bool) -> None:
    if file.suffix != suffix:
        raise UserError(f"The file's name must end in {suffix}, as in {file.stem}{suffix}.")
    if file.exists() and not force:
        raise UserError(f"{file} exists. Choose another name, or add --force to replace it.")
