"""Read a study's study.json: its settings, data sets and cells as its last run left them."""

from pathlib import Path
from typing import Any

from spcl.errors import UserError, suggest
from spcl.files import read_versioned
from spcl.outputs.cells import Cell
from spcl.paths import RESULTS, STUDY_FILE

FORMAT = 1
Saved = dict[str, Any]


def load_study(folder: Path) -> Saved | None:
    return read_versioned(folder / STUDY_FILE, FORMAT) if (folder / STUDY_FILE).exists() else None


def local_studies() -> list[str]:
    return sorted(path.parent.name for path in RESULTS.glob(f"*/{STUDY_FILE}"))


def require_study(name: str) -> Saved:
    saved = load_study(RESULTS / name)
    if saved is None:
        hint = suggest(name, local_studies()) if local_studies() else "Start one with `spcl run`."
        raise UserError(f"There is no study {name!r} under {RESULTS.absolute()}. {hint}")
    return saved


def saved_cells(saved: Saved) -> dict[Cell, list[str]]:
    return {Cell(*(cell[field] for field in Cell._fields)): cell["results"] for cell in saved["cells"]}
