"""Compare each epoch's clusters with the classes."""

from math import ceil
from typing import Any

from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.shown import Shown
from spcl.jobs import costs
from spcl.jobs.network import Network
from spcl.store.jobs import Cost


class Ami(Evaluation):
    classifier = "clusters"
    shown = (
        Shown("figures/ami", "Agreement of clusters with classes", form="spcl.report.curves:ami", longest_only=True),
    )

    def why_not(self, network: Network) -> str | None:
        if not any(phase.prototypes for phase in network.phases):
            return "it is of a training run with prototypes. Add it to the evaluations of such a cell's study"
        return super().why_not(network)

    def inputs(self, network: Network) -> Inputs:
        return {"encoder": network.training[-1].job, "train": network.data.train}

    def key_settings(self, network: Network) -> dict[str, Any]:
        return {}

    def cost(self, network: Network) -> Cost:
        clusterings = network.training[-1].segment.budget * len(network.settings.clusters)
        assignments = clusterings * network.data.source.pretraining_images
        return Cost(minutes=costs.START_MINUTES + ceil(assignments / 1e6), work=1e-6 * assignments)
