"""`spcl export`: a cell's network, for other programs."""

from pathlib import Path

from spcl.errors import UserError
from spcl.models.sources.cells import read_cell
from spcl.models.sources.exports import write_export
from spcl.store.trained import find_cell


def export(cell: Path, file: Path, replace: bool) -> str:
    """Returns the backbone's name."""
    check_target(file, ".safetensors", replace)
    trained = find_cell(cell)
    model = read_cell(trained, with_probe=False)
    write_export(file, model, cell=trained.cell._asdict())
    return model.config["backbone"]


def check_target(file: Path, suffix: str, replace: bool) -> None:
    if file.suffix != suffix:
        raise UserError(f"The file's name must end in {suffix}, as in {file.stem}{suffix}.")
    if file.exists() and not replace:
        raise UserError(f"{file} exists. Choose another name, or add --force to replace it.")
