"""Describe the last epoch's shape prototypes."""

from typing import Any

from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.shown import Details, Shown
from spcl.jobs.network import Network

COLUMNS = {"Purity": "purity", "Purity by chance": "purity_by_chance", "Stability": "stability", "K": "count_clusters"}


class Prototypes(Evaluation):
    classifier = "clusters"
    fractions = ("stability",)
    shown = (
        Shown("tables/prototypes", "Shape prototypes", COLUMNS),
        Shown("figures/stability", "Stability of the clusters", form="spcl.report.curves:stability", longest_only=True),
    )

    def why_not(self, network: Network) -> str | None:
        if any(phase.shape_prototypes for phase in network.phases):
            return None
        return "it is of a training run with shape prototypes. Add it to the evaluations of such a cell's study"

    def inputs(self, network: Network) -> Inputs:
        """A hybrid's prototypes are those of its last epoch that had any."""
        *_, last = (job for segment, job in network.training if segment.phases[-1].shape_prototypes)
        clustered = {role: job for role, job in last.needs.items() if role in ("masks", "doubts")}
        return {"encoder": last, "train": network.data.train, **clustered}

    def key_settings(self, network: Network) -> dict[str, Any]:
        return network.settings.pick_half_precision()

    def passes(self, network: Network) -> float:
        return network.data.source.pretraining_images

    def counts(self, details: Details) -> dict[str, int]:
        return {"clusters": details["clusters"]}
