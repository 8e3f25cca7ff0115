"""Score the model on more labelled sets: by its own head wherever that knows their classes, else by the probe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.datasets.categories import could_be_indices, is_sure_name, unanswerable, wnids
from spcl.datasets.folder import plan_unpacking
from spcl.datasets.test_sets import HELD_OUT, MAPPING_FILE, TEST_ROLE, TestSet, describe_test_sets, is_mapped
from spcl.errors import UserError, some
from spcl.evaluations.base import Inputs
from spcl.evaluations.measures import Measured, Prediction, accuracies, for_each, share
from spcl.evaluations.shown import ACCURACY, Details, Headline, Shown, in_words
from spcl.evaluations.stimuli import Stimuli, own_head
from spcl.jobs.network import Network
from spcl.outputs.results import Result
from spcl.store.jobs import Cost, Job

BY_PROBE, BY_HEAD = "the linear probe", "its own head"  # as a result records who answered each set
SUBSET = "subset_"  # starts the metric, and the column of ranks, of a choice among a set's own classes
MEAN, MEAN_TITLE = "mean_top1", "Mean of the test sets"  # without the held-out images


class LabelledSets(Stimuli):
    is_optional = False
    order = 1
    shows_errors = True
    derived = ("spcl.report.headlines:mean_over_sets",)
    headlines = (Headline("Top-1", "top-1", question=ACCURACY),)
    shown = (
        Shown(
            "tables/test",
            "Top-1 accuracy on each test set, in percent",
            lambda details: _columns(details.get("sets", {})),
        ),
    )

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
        if has_lost_head and (unknown := [name for each in sets for name in _unknown(each, network.probe_classes)]):
            return f"it lacks the head of `init`, and images= lacks the test sets' classes {some(unknown)}"
        return None

    def notes(self, network: Network) -> list[str]:
        return [f"{each.name}: {note}" for each in sets_of(network) for note in each.notes] + [
            f"{each.name}: its folders, such as {each.classes[0]}, are taken for ImageNet's classes of those names or "
            "numbers. If they mean other things, give images=FOLDER with these classes, and a probe will answer."
            for each in sets_of(network)
            if head_answers(network, each) and not each.mapping and network.may_be_homonyms(each.classes)
        ]

    def needs_probe(self, network: Network) -> bool:
        return bool(_probed_sets(network))

    def packs(self, network: Network) -> Inputs:
        return {TEST_ROLE + each.name: plan_pack(network, each) for each in sets_of(network)}

    def inputs(self, network: Network) -> Inputs:
        inputs = super().inputs(network)
        if network.head_answers_held_out:
            inputs |= {TEST_ROLE + HELD_OUT: network.views("val"), "index": network.data.index}
        if network.stores_logits:
            inputs["val_features"] = network.features("val")["val_features"]
        return inputs | network.training_images

    def key_settings(self, network: Network) -> dict[str, Any]:
        probed = _probed_sets(network)
        chosen = super().key_settings(network) | {"probed": [each.name for each in probed]}
        sets = [each for each in sets_of(network) if not is_mapped(each.mapping, network.classes)]
        sizes = [(each.classes, network.probe_classes if each in probed else network.classes) for each in sets]
        sizes += [(network.probe_classes, network.classes)] if network.head_answers_held_out else []
        has_subset = any(len(own) < len(choices) for own, choices in sizes)
        return chosen | ({"subset": True} if has_subset else {})  # earlier versions stored no such score

    def passes(self, network: Network) -> float:
        held_out = network.data.count("val") if network.head_answers_held_out else 0
        return held_out + sum(each.images for each in sets_of(network))

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        return for_each("set", rows, _accuracies)

    def answered_by(self, result: Result, metric: str) -> str:
        is_probed = _set_of(result["details"], metric)["head"] == BY_PROBE
        return super().answered_by(result, metric) if is_probed else own_head(result)

    def choices(self, details: Details, metric: str) -> str:
        about = _set_of(details, metric)
        return f"the set's {about['subset']:,} classes" if metric.startswith(SUBSET) else about["among"]

    def footnotes(self, result: Result) -> Iterator[str]:
        for name, about in result["details"]["sets"].items():
            classifier = in_words(self.answered_by(result, f"top1_{name}"))
            yield f"{name} has {about['images']:,} images, answered by {classifier}, among {about['among']}."

    def headlines_of(self, details: Details) -> list[Headline]:
        """One for each set, such as "Top-1 on cartoon" for test=FOLDER/cartoon. Its metric is `top1_cartoon`."""
        (plain,) = super().headlines_of(details)
        found = []
        for name in details.get("sets", ()):
            where, rank = ("on held-out images", 2) if name == HELD_OUT else (f"on {name}", 0)
            title, phrase, metric = f"{plain.title} {where}", f"{plain.phrase} {where}", f"top1_{name}"
            found.append(
                replace(plain, title=title, phrase=phrase, metric=metric, rank=rank, is_outside=name != HELD_OUT)
            )
        mean = replace(plain, title=MEAN_TITLE, phrase="mean top-1 on the test sets", metric=MEAN, rank=-1)
        return [*found, replace(mean, is_outside=True)]


def _set_of(details: Details, metric: str) -> dict[str, Any]:
    return details["sets"][metric.removeprefix(SUBSET).partition("_")[2]]


def _accuracies(rows: Sequence[Prediction]) -> Measured:
    ranked = [row for row in rows if row.get(f"{SUBSET}rank")]
    return accuracies(rows) | share(f"{SUBSET}top1", ranked, lambda row: int(row[f"{SUBSET}rank"]) == 1)


def _columns(sets: Details) -> dict[str, str]:
    columns = {}
    for name, about in sets.items():
        columns[name] = f"top1_{name}"
        if "subset" in about:
            columns[f"{name}, among its own classes"] = f"{SUBSET}top1_{name}"
    return columns | ({MEAN_TITLE: MEAN} if len(sets.keys() - {HELD_OUT}) > 1 else {})


def sets_of(network: Network) -> list[TestSet]:
    return [TestSet(*each) for each in network.folders.get("test", ())]


def head_answers(network: Network, test: TestSet) -> bool:
    if is_mapped(test.mapping, network.classes):
        return not _unknown(test, network.classes)
    return network.head_answers(test.classes)


def _unknown(test: TestSet, classes: Sequence[str]) -> list[str]:
    """What the set asks of a classifier with these classes, and it lacks."""
    return unanswerable(list(test.mapping) if is_mapped(test.mapping, classes) else test.classes, classes)


def plan_pack(network: Network, test: TestSet) -> Job:
    settings, side = network.settings, network.settings.image_size
    chosen = {"fingerprint": test.fingerprint, **settings.pick(*VIEW_KEYS, "skip_unreadable")}
    chosen["pixel_range"] = (network.dataset and network.dataset.source.pixel_range) or list(settings.pixel_range)
    if test.mapping:
        chosen["mapping"] = dict(test.mapping)
    cost = Cost.of_images(test.images, 3 * side**2, settings.threads)
    needs = (
        {"source": plan_unpacking(test.name, test.folder, dict(test.unpacking), test.images)} if test.unpacking else {}
    )
    return Job("pack_test", f"{test.name}.{side}px", chosen, needs, options={"folder": test.folder}, cost=cost)


def _probed_sets(network: Network) -> list[TestSet]:
    """Those that the network's own head does not answer."""
    probed = [each for each in sets_of(network) if not head_answers(network, each)]
    for each in probed:
        if not network.classes and network.outputs == len(each.classes):
            raise UserError(
                f"test={each.folder} has {network.outputs} classes, and so has the model's head, but its file does not "
                f"name them. Give them in the order of its outputs, as in classes={','.join(each.classes[:2])}"
                f"{',…' if each.classes[2:] else ''}. torchvision's ImageFolder puts them in alphabetical order."
            )
        if is_mapped(each.mapping, network.classes):
            unknown = some(_unknown(each, network.classes))
            raise UserError(
                f"The {MAPPING_FILE} of {each.folder} has {unknown}, which the model's head lacks. Correct that."
            )
        if lacking := _unknown(each, network.probe_classes):
            if could_be_indices(each.classes) and any(map(is_sure_name, network.classes)):
                first = each.classes[0]
                raise UserError(
                    f"Are the classes {some(each.classes)} of test={each.folder} your own labels, or ImageNet's "
                    "indices? If they are yours, give images=FOLDER with these classes, to fit a probe on. If they "
                    f"are ImageNet's, name them by WordNet id, or add a {MAPPING_FILE} with the header folder,class "
                    f"and lines such as {first},{wnids()[int(first)]}."
                )
            missing = min(_unknown(each, network.classes), lacking, key=len)
            raise UserError(
                f"test={each.folder} has the classes {some(missing)}, which neither the model's own head nor a probe "
                "on images= knows. Name all its folders by the head's classes (for ImageNet's, by WordNet id or by "
                "name), or all by the benchmark's 16 categories, or map them to its classes in a classes.csv. Or give "
                "images=FOLDER with these classes, to fit a probe on."
            )
    return probed
