"""What a data set's classes are among ImageNet's 1,000, and among the benchmark's 16 categories."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from spcl.files import read_csv
from spcl.paths import RESOURCES


@cache
def _table() -> dict[str, dict[str, str]]:
    return {row["wnid"]: row for row in read_csv(RESOURCES / "imagenet_classes.csv")}


def wnids() -> list[str]:
    """ImageNet's WordNet ids, in the order of a classifier's outputs."""
    return list(_table())


@cache
def categories() -> list[str]:
    return sorted({row["category"] for row in _table().values()} - {""})


def _plain(name: str) -> str:
    return name.casefold().replace("_", " ").replace("-", " ")


@cache
def _by_name() -> dict[str, str]:
    counts = Counter(_plain(row["name"]) for row in _table().values())
    return {_plain(row["name"]): wnid for wnid, row in _table().items() if counts[_plain(row["name"])] == 1}


def wnid_of(name: str) -> str | None:
    """The WordNet id of a class that is named by that id, or by a name that only one ImageNet class has."""
    return name if name in _table() else _by_name().get(_plain(name))


def readable(name: str) -> str:
    """ImageNet's name for a class that is named by its WordNet id."""
    return _table()[name]["name"].replace("_", " ") if name in _table() else name


def category_of(name: str) -> str | None:
    if _plain(name) in categories():
        return _plain(name)
    return _table().get(wnid_of(name) or "", {}).get("category") or None


def known_categories(classes: Iterable[str]) -> list[str]:
    return sorted({category for name in classes if (category := category_of(name))})


def why_not_ood(classes: Iterable[str]) -> str | None:
    """Why these classes cannot take the benchmark, if so. With one category every answer would be right."""
    known = known_categories(classes)
    if len(known) >= 2:
        return None
    return (
        f"its classes reach {f'only {known[0]}' if known else 'none'} of the benchmark's categories, and ood needs "
        f"two. Name class folders by WordNet id, by ImageNet's names, or as {', '.join(categories())}"
    )


def match_classes(folders: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """Which of a head's `classes` each folder names, if just one: by the same name, or the same WordNet id."""
    places = defaultdict(list)
    for place, name in enumerate(classes):
        places[wnid_of(name) or _plain(name)].append(place)
    exact = {name: [place] for place, name in enumerate(classes) if classes.count(name) == 1}
    found = (exact.get(name) or places[wnid_of(name) or _plain(name)] for name in folders)
    return [each[0] if len(each) == 1 else None for each in found]


def unanswerable(folders: Sequence[str], classes: Sequence[str]) -> list[str]:
    """The folders that a head cannot answer. It can if all are among its classes, or all among its categories."""
    known = [] if why_not_ood(classes) else known_categories(classes)
    missing = (
        [name for name, place in zip(folders, match_classes(folders, each), strict=True) if place is None]
        for each in (classes, known)
    )
    return min(missing, key=len)
