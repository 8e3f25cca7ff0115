"""Fingerprint the folders that a study reads besides its data sets."""

from typing import Any

from spcl.config.settings import Settings
from spcl.datasets import ood
from spcl.datasets.cgn import fingerprint_cgn
from spcl.datasets.test_sets import describe_test_sets


def fingerprint_folders(settings: Settings, remember: bool) -> dict[str, Any]:
    """A fingerprint for each of these settings that is given. `test` has a `TestSet` for each folder."""
    cache = settings.store / "digests"
    found: dict[str, Any] = {"test": describe_test_sets(settings.test, cache, remember)} if settings.test else {}
    if settings.ood:
        found["ood"] = ood.fingerprint_sets(settings.ood, cache, remember)
    if answers := ood.find_answers(settings.ood, settings.ood_answers):
        found["ood_answers"] = ood.fingerprint_answers(answers)
    if settings.counterfactuals:
        found["counterfactuals"] = fingerprint_cgn(settings.counterfactuals, cache, remember)
    return found
