"""DiST (Wen et al. 2023): do the features set a photograph apart from two syntheses of its texture?"""

from collections.abc import Iterator, Sequence
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.test_sets import TestSet, describe_test_set
from spcl.errors import UserError
from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.measures import Measured, Prediction, accuracies
from spcl.evaluations.shown import Details, Headline, Shown
from spcl.evaluations.test import plan_pack
from spcl.jobs.network import Network
from spcl.outputs.results import Result

FOLDERS = ("original", "set1", "set2")  # of the photographs, and of the two syntheses
PEOPLE = {"top1": "88"}  # read from the authors' figure


class Dist(Evaluation):
    is_optional = False
    order = 4
    classifier = "feature distances"
    people = PEOPLE
    headlines = (Headline("DiST", "score on DiST", is_outside=True),)
    shown = (Shown("tables/dist", "DiST, in percent", {"Right": "top1", "Triplets": "count_triplets"}),)

    def fingerprint(self, settings: Settings, remember: bool) -> dict[str, Any]:
        if not settings.dist:
            return {}
        if lacking := [f"{name}/" for name in FOLDERS if not (settings.dist / name).is_dir()]:
            raise UserError(f"dist={settings.dist} has no {', '.join(lacking)}. Name the folder with DiST's three.")
        return {"dist": describe_test_set(settings.dist, "dist", settings.store / "digests", remember)}

    def is_asked_for(self, network: Network) -> bool:
        return bool(network.settings.dist)

    def why_not(self, network: Network) -> str | None:
        return None if "dist" in network.folders else "it needs DiST's images, which dist=FOLDER gives"

    def inputs(self, network: Network) -> Inputs:
        return {"dist": plan_pack(network, TestSet(*network.folders["dist"]))} | network.training_images

    def passes(self, network: Network) -> float:
        return TestSet(*network.folders["dist"]).images

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        return accuracies(rows, tops=[1])

    def counts(self, details: Details) -> dict[str, int]:
        return {"triplets": details["triplets"]}

    def footnotes(self, result: Result) -> Iterator[str]:
        if incomplete := result["details"]["incomplete"]:
            yield f"Incomplete triplets are left out: {incomplete:,}."
