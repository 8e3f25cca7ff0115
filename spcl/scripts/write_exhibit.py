"""Write a table, a figure, or the whole report."""

from pathlib import Path
from typing import Any

from spcl.report.results import StudyResults
from spcl.report.write import write_exhibit


def run(order: dict[str, Any]) -> None:
    write_exhibit(StudyResults(Path(order["folder"])), order["name"])
