"""Score the model's own head, or else the linear classifier, on the model-vs-human benchmark."""

from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.categories import why_not_ood
from spcl.datasets.ood import SETS, SIDE, find_answers, fingerprint_answers, fingerprint_sets
from spcl.evaluations.base import Inputs
from spcl.evaluations.stimuli import Stimuli
from spcl.plan.network import Network
from spcl.store.downloads import plan_download
from spcl.store.jobs import Cost, Job

IMAGES = sum(each.images for each in SETS.values())


class Ood(Stimuli):
    is_optional = False
    turn = 4

    def fingerprint(self, settings: Settings, remember: bool) -> dict[str, Any]:
        found = {"ood": fingerprint_sets(settings.ood, settings.store / "digests", remember)} if settings.ood else {}
        if answers := find_answers(settings.ood, settings.ood_answers):
            found["ood_answers"] = fingerprint_answers(answers)
        return found

    def is_asked_for(self, network: Network) -> bool:
        """In a study from nothing, `ood=` only says where the benchmark is."""
        return bool(network.settings.ood and network.init)

    def needs_probe(self, network: Network) -> bool:
        return why_not_ood(network.classes) is not None

    def why_not(self, network: Network) -> str | None:
        if not self.needs_probe(network):
            return None
        if classes := network.probe_classes or network.classes:
            return why_not_ood(classes)
        return "it has no classifier for the benchmark's classes. Give images=FOLDER with classes, to fit one on"

    def packs(self, network: Network) -> Inputs:
        """The benchmark's images and people's answers, from a folder or downloaded."""
        settings, folders = network.settings, network.folders
        answers = find_answers(settings.ood, settings.ood_answers) if "ood_answers" in folders else None
        pack = Job(
            "pack_ood",
            "benchmark",
            {key: folders.get(key) for key in ("ood", "ood_answers")},
            {} if settings.ood else {"source": plan_download("ood")},
            options={"folder": settings.ood and str(settings.ood), "answers": answers and str(answers)},
            cost=Cost(threads=4, minutes=30, disk_mb=IMAGES * 3 * SIDE**2 / 1e6),
        )
        return {"ood": pack}

    def passes(self, network: Network) -> float:
        return IMAGES
