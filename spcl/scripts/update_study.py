"""Give a study its new settings, once the run's inputs have passed their checks."""

from spcl.runner.publish import update_study
from spcl.store.execute import Spec


def run(spec: Spec) -> None:
    update_study(spec)
