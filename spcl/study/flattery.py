"""The one way in which a study's own training can meet a test beforehand."""

from collections.abc import Mapping
from typing import Any

COMPOSITES = "it was trained on composites made as the cue-conflict and swapped-background images are"


def trained_on_our_composites(result: Mapping[str, Any]) -> bool:
    """From any result of a cell."""
    jobs = result["provenance"]["jobs"]
    return any(job["stage"] == "make_counterfactuals" and not job["settings"]["cgn"] for job in jobs)
