"""Classify each held-out image by its nearest training images."""

from collections.abc import Sequence

from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.measures import Measured, Prediction, accuracies
from spcl.evaluations.shown import ACCURACY, Details, Headline, accuracy_table
from spcl.jobs.network import Network
from spcl.store.jobs import Cost


class Knn(Evaluation):
    settings = ("knn_neighbours",)
    by_default = True
    shows_errors = True
    order = 3
    classifier = "nearest neighbours"
    headlines = (Headline("kNN top-1", "kNN top-1", question=ACCURACY, rank=3),)
    shown = (accuracy_table({"kNN top-1": "top1"}),)

    def inputs(self, network: Network) -> Inputs:
        return network.features("train") | network.features("val")

    def cost(self, network: Network) -> Cost:
        return network.cost_on_features()

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        """Most classes get no vote at all, so a top-5 would mostly measure how ties are broken."""
        return accuracies(rows, tops=[1])
