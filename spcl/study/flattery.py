"""The one way in which a study's own training can meet a test beforehand."""

from collections.abc import Iterable, Mapping
from typing import Any


def has_our_composites(jobs: Iterable[Mapping[str, Any]]) -> bool:
    """Among the records of the jobs behind a network."""
    return any(job["stage"] == "make_counterfactuals" and not job["settings"]["cgn"] for job in jobs)
