"""Fingerprint the folders that a study reads besides its data sets."""

from spcl.config.settings import Settings
from spcl.datasets import ood
from spcl.datasets.cgn import fingerprint_cgn


def fingerprint_folders(settings: Settings, remember: bool) -> dict[str, str]:
    """A fingerprint for each of these settings that is given."""
    cache, found = settings.store / "digests", {}
    if settings.ood:
        found["ood"] = ood.fingerprint_sets(settings.ood, cache, remember)
    if answers := ood.find_answers(settings.ood, settings.ood_answers):
        found["ood_answers"] = ood.fingerprint_answers(answers)
    if settings.counterfactuals:
        found["counterfactuals"] = fingerprint_cgn(settings.counterfactuals, cache, remember)
    return found
