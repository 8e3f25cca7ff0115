"""Write a table, a figure, or the whole report."""

from pathlib import Path

from spcl.report.study import read_study
from spcl.report.write import write_report
from spcl.store.execute import Spec


def run(spec: Spec) -> None:
    write_report(read_study(Path(spec["folder"])), spec["name"])
