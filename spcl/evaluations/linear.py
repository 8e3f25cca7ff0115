"""Fit a linear classifier on the frozen network, and score it on the held-out images."""

from typing import Any

from spcl.config.groups import SGD_PROBE_KEYS
from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.shown import ACCURACY, Headline, accuracy_table
from spcl.jobs import costs
from spcl.jobs.network import Network
from spcl.store.jobs import Cost

COLUMNS = {"Linear top-1": "top1", "Linear top-5": "top5"}


class Linear(Evaluation):
    by_default = True
    shows_errors = True
    order = 2
    headlines = (Headline("Linear top-1", "linear top-1", question=ACCURACY, rank=1),)
    shown = (accuracy_table(COLUMNS),)

    def inputs(self, network: Network) -> Inputs:
        if network.settings.probe == "logistic":
            return network.features("val") | network.features("train")
        return network.features("val") | {"train": network.data.train}

    def key_settings(self, network: Network) -> dict[str, Any]:
        settings = network.settings
        chosen = super().key_settings(network) | {"probe": settings.probe, "seed": network.seed}
        if settings.probe == "sgd":
            chosen |= settings.pick(*SGD_PROBE_KEYS) | settings.pick_changed("precision", "flip")
        return chosen

    def cost(self, network: Network) -> Cost:
        settings, data = network.settings, network.data
        if settings.probe != "sgd":
            return network.cost_on_features()
        cost = costs.passes_cost(settings, settings.probe_epochs, data.source.pretraining_images)
        return costs.with_packs(cost, [data.train])


def probe_of(network: Network) -> Inputs:
    """The fitted classifier, and the index that has its classes and its training images."""
    return {"linear": Linear().plan(network), "index": network.data.index}
