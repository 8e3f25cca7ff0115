"""A result: one JSON file with metrics and provenance, beside its rows (.csv) and arrays (.npz)."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from spcl.config.stages import STAGE_VERSIONS
from spcl.files import read_versioned

RESULT_FORMAT = 1
Result = dict[str, Any]


def read_result(path: Path) -> Result | None:
    return read_versioned(path, RESULT_FORMAT) if path.exists() else None


def files_of(result: str) -> list[str]:
    """The files that a result may have. The JSON marks it as present, so it is removed first and written last."""
    return [result.removesuffix("json") + suffix for suffix in ("json", "csv", "npz")]


def outdated_by(result: Mapping[str, Any]) -> str | None:
    """The version of spcl that made a result, if the current version would give other numbers."""
    changed = (job for job in result["provenance"]["jobs"] if job["version"] < STAGE_VERSIONS.get(job["stage"], 0))
    # Every job reads the index, but a new version of the index changes none of their numbers.
    return next((job["code"]["spcl"] for job in changed if job["stage"] != "index_images"), None)


def trained_on_composites(jobs: Iterable[Mapping[str, Any]]) -> bool:
    """Whether a network's jobs include spcl's own composites, which are made like one of the tests in `cues`."""
    return any(job["stage"] == "make_counterfactuals" and not job["settings"]["cgn"] for job in jobs)


def settings_of(results: Iterable[Result], stage: str) -> list[dict[str, Any]]:
    """Of each job of that stage which ran to make `results`."""
    return [job["settings"] for result in results for job in result["provenance"]["jobs"] if job["stage"] == stage]
