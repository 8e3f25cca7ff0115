"""Name a study's data sets. Different folders get different names, and a folder that was moved keeps its own."""

from collections.abc import Collection, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from spcl.config.datasets import OWN_IMAGES
from spcl.datasets.base import Source
from spcl.datasets.folder import PARQUET
from spcl.outputs.previous import with_snapshots
from spcl.outputs.study_file import load_study
from spcl.paths import slug

Known = Mapping[str, Mapping[str, Any]]  # data sets as study.json has them, by name


def known_datasets(folder: Path) -> Known:
    """Every data set that a study has had, as it was last saved."""
    known: dict[str, Any] = {}
    for place in with_snapshots(folder):
        for name, dataset in (load_study(place) or {}).get("datasets", {}).items():
            known.setdefault(name, dataset)
    return known


def places_of(dataset: Mapping[str, Any]) -> set[Path]:
    """Where a user's folder was, and where the path as they typed it leads today."""
    return {Path(path).expanduser().resolve() for path in (dataset["source"]["folder"], dataset["location"]["images"])}


def choose_name(source: Source, known: Known, taken: Collection[str]) -> str:
    """`taken` are the names of the run's other data sets."""
    same_kind = {name: each for name, each in known.items() if each["source"]["kind"] == source.kind}
    earlier = _earlier_names(source, same_kind) if source.kind == OWN_IMAGES else iter(same_kind)
    if name := next((name for name in earlier if name not in taken), None):
        return name
    return next(name for name in _fresh_names(source) if name not in known and name not in taken)


def _earlier_names(source: Source, known: Known) -> Iterator[str]:
    """In order: the same images in this place, the same images since moved, then other images in this place."""
    here = Path(str(source.folder)).resolve()
    is_here = {name: here in places_of(each) for name, each in known.items()}
    alike = [
        name for name in known if _identity(known[name]["source"]["fingerprints"]) == _identity(source.fingerprints)
    ]
    yield from (name for name in alike if is_here[name])
    yield from (name for name in alike if not any(place.exists() for place in places_of(known[name])))
    yield from (name for name in known if is_here[name])


def _identity(fingerprints: Mapping[str, str]) -> str:
    return fingerprints.get("train") or fingerprints[PARQUET]


def _fresh_names(source: Source) -> Iterator[str]:
    yield source.name
    if source.kind == OWN_IMAGES and (parent := slug(Path(str(source.folder)).resolve().parent.name)):
        yield f"{parent}-{source.name}"
    yield from (f"{source.name}-{number}" for number in count(2))
