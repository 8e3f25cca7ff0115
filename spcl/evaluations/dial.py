"""Trade accuracy for shape: by blending a fine-tuned model with the initial one, and by blurring the images."""

from collections.abc import Sequence
from typing import Any

from spcl.config.groups import VIEW_KEYS
from spcl.datasets.test_sets import TEST_ROLE
from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.measures import Measured, Prediction, accuracies, conflicts, for_each
from spcl.evaluations.ood import Ood
from spcl.evaluations.shown import Details, Shown
from spcl.evaluations.stimuli import own_head
from spcl.evaluations.test import head_answers, plan_pack, sets_of
from spcl.jobs.data_jobs import plan_texture_features
from spcl.jobs.network import Network
from spcl.outputs.cells import TRAINING
from spcl.outputs.results import Result

LOSS = "expected_loss"  # of accuracy, where no test set measures it
MOST_SETTINGS, MOST_IMAGES = 10, 2500


class Dial(Evaluation):
    is_optional = False
    opens_the_page = True
    shown = (
        Shown("tables/dial", "Shape against accuracy, in percent", form="spcl.report.dial:table", beside=(TRAINING,)),
        Shown("figures/dial", "Shape against accuracy", form="spcl.report.dial:figure", beside=(TRAINING,)),
    )
    derived = ("spcl.report.dial:changes", "spcl.report.dial:above_blur")

    def is_usual(self, network: Network) -> bool:
        return True

    def why_not(self, network: Network) -> str | None:
        if network.training and network.keeps_head:
            return None
        return "it is of a fine-tuning that keeps the model's head, as `spcl finetune` or a study with init=MODEL makes"

    def inputs(self, network: Network) -> Inputs:
        """It tries every blend, so it reads the weights as they were trained. For the initial model it blurs."""
        assert network.init
        trained = network.training[-1].job
        inputs = {"encoder": trained, "images": network.data.train, "index": network.data.index}
        inputs |= plan_texture_features(network.settings)
        if trained.key != network.init.key:
            inputs["init"] = network.init
        if known := [each for each in sets_of(network) if head_answers(network, each)]:
            inputs[TEST_ROLE + known[0].name] = plan_pack(network, known[0])
        if network.settings.ood and not Ood().needs_probe(network):
            inputs |= Ood().packs(network)
        return inputs

    def key_settings(self, network: Network) -> dict[str, Any]:
        return network.settings.pick(*VIEW_KEYS)

    def passes(self, network: Network) -> float:
        return MOST_SETTINGS * MOST_IMAGES

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        kind = details["dial"]
        return for_each(kind, ({**row, kind: f"{kind}_{float(row[kind]):g}"} for row in rows), at_one_setting)

    def answered_by(self, result: Result, metric: str) -> str:
        details = result["details"]
        is_on_benchmark = "benchmark" in details["shape_on"] and not metric.startswith(LOSS)
        return (
            "nearest training image"
            if "nearest" in details["accuracy_on"] and not is_on_benchmark
            else own_head(result)
        )

    def footnotes(self, result: Result) -> list[str]:
        return ["Accuracy is {accuracy_on}. By shape is on {shape_on}.".format(**result["details"])]


def at_one_setting(rows: Sequence[Prediction]) -> Measured:
    """A test set's rows have a rank, and cue conflicts only an answer."""
    answered = [row for row in rows if row.get("prediction", "") != "" and not row.get("rank")]
    return accuracies(rows, [1]) | conflicts(answered)
