"""Results that an earlier spcl made by a method that has changed since."""

from collections.abc import Mapping
from typing import Any

from spcl.study.jobs import STAGE_VERSIONS


def outdated_by(result: Mapping[str, Any]) -> str | None:
    """The version of spcl that made a result, if today's would give other numbers."""
    changed = (job for job in result["provenance"]["jobs"] if job["version"] < STAGE_VERSIONS[job["stage"]])
    # A set's index is read by every job, and changes none of their numbers.
    return next((job["code"]["spcl"] for job in changed if job["stage"] != "index_images"), None)
