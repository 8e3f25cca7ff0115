"""Give a new key to a split that spcl 0.2 cut through a chain of near copies, such as a video's frames.

Planning cannot see such a chain, so the corrected split would get the faulty one's key. The old index, in the
store or among the results, shows the fault: spcl made the split, yet near copies are on both sides.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from spcl.config.settings import Settings
from spcl.datasets.base import Source, find_dataset
from spcl.digests import KEY_PATTERN
from spcl.files import read_json
from spcl.outputs.previous import with_snapshots
from spcl.store.entries import RECORD

MARK = "whole_chains"
Index = tuple[Mapping[str, Any], Mapping[str, Any]]  # an index job, and its summary


def mark_resplit(source: Source, settings: Settings, results: Path) -> Source:
    shares = find_dataset(source.kind).plan_split(source.labelled, source.has_val, settings)["hold_out"]
    if not shares or not any(_was_cut(source, shares, *index) for index in _indexes(settings.store, results)):
        return source
    return replace(source, readings=source.readings | {"train": source.readings.get("train", {}) | {MARK: True}})


def _indexes(store: Path, results: Path) -> Iterator[Index]:
    for file in store.glob(f"index_images/{KEY_PATTERN}/{RECORD}"):
        record = read_json(file)
        yield record["jobs"][-1], record["summary"]
    for folder in with_snapshots(results):
        for file in folder.glob("data/*/images.json"):
            result = read_json(file)
            jobs = result["provenance"]["jobs"]
            yield from ((job, result["details"]) for job in jobs if job["key"] == _index_key(result))


def _index_key(result: Mapping[str, Any]) -> str:
    return next(key for name, key in result["provenance"]["inputs"].items() if name.startswith("index_images/"))


def _was_cut(source: Source, shares: list[float], job: Mapping[str, Any], summary: Mapping[str, Any]) -> bool:
    settings, fingerprint = job["settings"], source.fingerprints.get("train")
    is_same_data = settings["fingerprints"]["train"] == fingerprint and (fingerprint or job["label"] == source.name)
    cuts = settings["hold_out"]
    is_marked = cuts == shares and MARK in settings.get("readings", {}).get("train", {})
    return bool(is_same_data and cuts and cuts == shares[: len(cuts)] and (summary["duplicates"] or is_marked))
