"""What styles, cues, the benchmark and test sets have in common: a classifier answers packs of labelled images."""

from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.linear import probe_of
from spcl.jobs.network import Network
from spcl.outputs.results import Result, settings_of


class Stimuli(Evaluation):
    def packs(self, network: Network) -> Inputs:
        """The jobs that make the images."""
        raise NotImplementedError

    def needs_probe(self, network: Network) -> bool:
        """False if the network's own head answers all of them."""
        return True

    def inputs(self, network: Network) -> Inputs:
        return self.packs(network) | (probe_of(network) if self.needs_probe(network) else {})

    def answered_by(self, result: Result, metric: str) -> str:
        return super().answered_by(result, metric) if settings_of([result], "evaluate_linear") else own_head(result)


def own_head(result: Result) -> str:
    """A cell that is scored as a model has its probe for a head."""
    return "stored probe" if result["details"].get("has_probe") else "own head"
