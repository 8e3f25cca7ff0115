"""Score the model on more labelled sets: by its own head wherever that knows their classes, else by the probe."""

from typing import Any

from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.datasets.categories import unanswerable
from spcl.datasets.test_sets import HELD_OUT, TEST_ROLE, TestSet, describe_test_sets
from spcl.errors import UserError, some
from spcl.evaluations.base import Inputs
from spcl.evaluations.stimuli import Stimuli
from spcl.plan.network import Network
from spcl.store.jobs import Cost, Job


class LabelledSets(Stimuli):
    is_optional = False
    turn = 1

    def fingerprint(self, settings: Settings, remember: bool) -> dict[str, Any]:
        if not settings.test:
            return {}
        return {"test": describe_test_sets(settings.test, settings.store / "digests", remember)}

    def is_asked_for(self, network: Network) -> bool:
        return bool(network.settings.test)

    def is_usual(self, network: Network) -> bool:
        return network.init is not None

    def why_not(self, network: Network) -> str | None:
        """A set that nothing can answer is the user's mistake, and an error, unless training replaced the head."""
        sets = sets_of(network)
        if not sets and not network.head_answers_held_out:
            return "it has no test set, which test=FOLDER gives"
        has_lost_head = network.init and not network.keeps_head
        if has_lost_head and any(unanswerable(each.classes, network.probe_classes) for each in sets):
            return "it lacks the head of `init`, which the test sets need"
        return None

    def notes(self, network: Network) -> list[str]:
        return [
            f"{each.name}: its folders, such as {each.classes[0]}, are taken for ImageNet's classes of the same names. "
            "If they mean other things, give images=FOLDER with these classes, and a probe will answer."
            for each in sets_of(network)
            if network.head_answers(each.classes) and network.may_be_homonyms(each.classes)
        ]

    def needs_probe(self, network: Network) -> bool:
        return bool(_probed_sets(network))

    def packs(self, network: Network) -> Inputs:
        return {TEST_ROLE + each.name: plan_pack(network, each) for each in sets_of(network)}

    def inputs(self, network: Network) -> Inputs:
        inputs = super().inputs(network)
        if network.head_answers_held_out:
            inputs |= {TEST_ROLE + HELD_OUT: network.views("val"), "index": network.data.images.index}
        if network.stores_logits:
            inputs["val_features"] = network.features("val")["val_features"]
        if "images" in network.weights.needs:  # to find copies of what it was trained on
            inputs |= {"images": network.weights.needs["images"], "index": network.data.images.index}
        return inputs

    def key_settings(self, network: Network) -> dict[str, Any]:
        return super().key_settings(network) | {"probed": [each.name for each in _probed_sets(network)]}

    def passes(self, network: Network) -> float:
        held_out = network.data.count("val") if network.head_answers_held_out else 0
        return held_out + sum(each.images for each in sets_of(network))


def sets_of(network: Network) -> list[TestSet]:
    return [TestSet(*each) for each in network.folders.get("test", ())]


def plan_pack(network: Network, test: TestSet) -> Job:
    settings, side = network.settings, network.settings.image_size
    chosen = {"fingerprint": test.fingerprint, **settings.pick(*VIEW_KEYS, "skip_unreadable")}
    chosen["pixel_range"] = (network.dataset and network.dataset.source.pixel_range) or list(settings.pixel_range)
    cost = Cost.of_images(test.images, 3 * side**2, settings.threads)
    return Job("pack_test", f"{test.name}.{side}px", chosen, options={"folder": test.folder}, cost=cost)


def _probed_sets(network: Network) -> list[TestSet]:
    """Those that the network's own head does not answer."""
    probed = [each for each in sets_of(network) if not network.head_answers(each.classes)]
    for each in probed:
        if not network.classes and network.outputs == len(each.classes):
            raise UserError(
                f"test={each.folder} has {network.outputs} classes, and so has the model's head, but its file does not "
                f"name them. Give them in the order of its outputs, as in classes={','.join(each.classes[:2])}"
                f"{',…' if each.classes[2:] else ''}. torchvision's ImageFolder puts them in alphabetical order."
            )
        if unknown := unanswerable(each.classes, network.probe_classes):
            missing = min(unanswerable(each.classes, network.classes), unknown, key=len)
            raise UserError(
                f"test={each.folder} has the classes {some(missing)}, which neither the model's own head nor a probe "
                "on images= knows. Name all its folders by the head's classes (for ImageNet's, by WordNet id or by "
                "name), or all by the benchmark's 16 categories. Or give images=FOLDER with these classes, to fit a "
                "probe on."
            )
    return probed
