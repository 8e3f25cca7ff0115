"""Trade accuracy for shape: by blending a fine-tuned model with the initial one, and by blurring the images."""

from typing import Any

from spcl.config.groups import VIEW_KEYS
from spcl.datasets.test_sets import TEST_ROLE
from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.ood import Ood
from spcl.evaluations.test import plan_pack, sets_of
from spcl.plan.data_jobs import plan_texture_features
from spcl.plan.network import Network

MOST_SETTINGS, MOST_IMAGES = 10, 2500


class Dial(Evaluation):
    is_optional = False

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
        inputs = {"encoder": trained, "images": network.data.images.train, "index": network.data.images.index}
        inputs |= plan_texture_features(network.settings)
        if trained.key != network.init.key:
            inputs["init"] = network.init
        if known := [each for each in sets_of(network) if network.head_answers(each.classes)]:
            inputs[TEST_ROLE + known[0].name] = plan_pack(network, known[0])
        if network.settings.ood and not Ood().needs_probe(network):
            inputs |= Ood().packs(network)
        return inputs

    def key_settings(self, network: Network) -> dict[str, Any]:
        return network.settings.pick(*VIEW_KEYS)

    def passes(self, network: Network) -> float:
        return MOST_SETTINGS * MOST_IMAGES
