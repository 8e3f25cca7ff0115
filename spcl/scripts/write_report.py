"""Write a table, a figure, or the whole report."""

from pathlib import Path

from spcl.report.results import StudyResults
from spcl.report.write import write_report
from spcl.store.execute import Spec


def run(spec: Spec) -> None:
    write_report(StudyResults(Path(spec["folder"])), spec["name"])
