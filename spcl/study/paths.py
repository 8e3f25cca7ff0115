"""Where the project's own files are, in a clone or an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
RESOURCES = ROOT / "resources"
PRESETS = ROOT / "workflow" / "presets"
RESULTS = Path("results")
JOBS = ".jobs"  # within a study's folder: its lock, orders, markers and receipts
