"""Where spcl's own files are, and checks of the paths that users type."""

import os
import re
import unicodedata
from pathlib import Path

from spcl.errors import UserError, nearest

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
RESOURCES = ROOT / "resources"
PRESETS = ROOT / "workflow" / "presets"
FINETUNING = ROOT / "workflow" / "finetuning.yaml"
RECIPES = ROOT / "workflow" / "recipes.yaml"
RESULTS = Path("results")
STUDY_FILE = "study.json"
COMPARISON_FILE = "evaluation.json"
JOBS = ".jobs"  # within a study's folder: its lock, job specs, markers and records
PREVIOUS = "previous"  # within a study's or a comparison's folder: the results that have left it
COMPARISON_RECORDS = ".spcl-evaluate"  # within a comparison's folder: its lock, and the list of its files
# A folder that contains one of these holds an spcl report.
REPORT_MARKS = (JOBS, COMPARISON_RECORDS, f"{COMPARISON_RECORDS}.json")


def has_report(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in REPORT_MARKS)


def require_folder(folder: Path, key: str) -> None:
    if os.path.isfile(folder):  # noqa: PTH113 - unlike Path.is_file, never raises
        raise UserError(f"{key}={folder} is a file. Give a folder; unpack an archive first.")
    if not os.path.isdir(folder):  # noqa: PTH112
        raise UserError(describe_missing(folder, f"{key}={folder}"))


def describe_missing(path: Path, typed: str) -> str:
    """Point to the nearest name that exists."""
    missing = next(part for part in (path, *path.parents) if os.path.lexists(part.parent))
    _, folders, files = next(os.walk(missing.parent), ("", [], []))
    beside = sorted(name for name in folders + files if name[0] != ".")
    return f"{typed} does not exist. {nearest(missing.name, beside)}".strip()


def in_ascii(name: str) -> str:
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()


def slug(name: str) -> str:
    """A name that is safe in a path, a rule and a shell. It may be empty."""
    return re.sub(r"[^a-z0-9_]+", "-", in_ascii(name))[:60].strip("-")
