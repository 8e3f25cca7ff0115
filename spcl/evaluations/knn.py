"""Classify each held-out image by its nearest training images."""

from spcl.evaluations.base import Evaluation, Inputs
from spcl.plan.network import Network
from spcl.store.jobs import Cost


class Knn(Evaluation):
    settings = ("knn_neighbours",)
    by_default = True
    turn = 3

    def inputs(self, network: Network) -> Inputs:
        return network.features("train") | network.features("val")

    def cost(self, network: Network) -> Cost:
        return network.cost_on_features()
