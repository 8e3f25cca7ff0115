"""`spcl export`: any model, for other programs."""

import tempfile
from dataclasses import replace
from pathlib import Path

from spcl.config.keys import Keys
from spcl.errors import UserError
from spcl.models.model_folder import FOLDER_FILES, write_model_folder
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
    for file in [target / name for name in FOLDER_FILES] if is_folder else [target]:
        check_target(file, file.suffix, force)
    model = load_model(argument, keys)
    about = {"cell": model.cell.cell._asdict()} if model.cell else {}
    if is_folder:
        scores = _list_scores(model.cell) if model.cell else ""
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
