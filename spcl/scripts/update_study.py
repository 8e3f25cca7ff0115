"""Give a study its new settings, once the run's inputs have passed their checks."""

from typing import Any

from spcl.study.study_files import update_study


def run(order: dict[str, Any]) -> None:
    update_study(order)
