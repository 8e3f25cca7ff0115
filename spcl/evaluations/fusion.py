"""Fit probes on the features of the photograph, of its silhouette, and of both."""

from spcl.evaluations.base import Evaluation, Inputs
from spcl.plan.network import Network


class Fusion(Evaluation):
    needs_masks = True

    def inputs(self, network: Network) -> Inputs:
        return network.features("train") | network.features("val") | network.data.all_masks()

    def passes(self, network: Network) -> float:
        return 4 * (network.data.count("train") + network.data.count("val"))
