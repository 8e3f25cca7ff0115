"""Fit probes on the features of the photograph, of its silhouette, and of both."""

from collections.abc import Sequence

from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.measures import Measured, Prediction, accuracies, for_each
from spcl.evaluations.shown import PROBES, Details, Shown
from spcl.jobs.network import Network

COLUMNS = {"Photograph": "top1_photograph", "Silhouette": "top1_silhouette", "Both": "top1", "Gain": "gain"}


class Fusion(Evaluation):
    needs_masks = True
    classifier = PROBES["logistic"]
    signed = ("gain",)
    shown = (Shown("tables/fusion", "Top-1 accuracy with the silhouette at hand", COLUMNS),)

    def inputs(self, network: Network) -> Inputs:
        return network.features("train") | network.features("val") | network.data.all_masks()

    def passes(self, network: Network) -> float:
        return 4 * (network.data.count("train") + network.data.count("val"))

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        found = for_each("given", rows, lambda own: accuracies(own, [1]))
        both = found.pop("top1_both")
        return {"top1": both, **found, "gain": both - found["top1_photograph"]}
