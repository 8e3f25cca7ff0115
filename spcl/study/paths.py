"""Where the project's own files are, in a clone or an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
RESOURCES = ROOT / "resources"
PRESETS = ROOT / "workflow" / "presets"
RESULTS = Path("results")
STUDY_FILE = "study.json"
COMPARISON_FILE = "evaluation.json"
JOBS = ".jobs"  # within a study's folder: its lock, orders, markers and receipts
PREVIOUS = "previous"  # within a study's or a comparison's folder: the results that have left it
COMPARISON_RECORDS = ".spcl-evaluate"  # within a comparison's folder: its lock, and the list of its files
REPORT_MARKS = (
    JOBS,
    COMPARISON_RECORDS,
    f"{COMPARISON_RECORDS}.json",
)  # a folder with one of these has a report of spcl's
