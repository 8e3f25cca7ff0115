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
def _by_name() -> dict[str, list[str]]:
    """The classes that a name could mean: a short one, or a long one with synonyms, such as "tench, Tinca tinca"."""
    found = {"crane2": ["n03126707"]}  # the machine, as Hugging Face tells it from the bird
    for wnid, row in _table().items():
        found.setdefault(_plain(row["name"]), []).append(wnid)
        if row["synonyms"]:
            found[_plain(f"{row['name']}, {row['synonyms']}")] = [wnid]
    return found


def wnid_of(name: str) -> str | None:
    """The WordNet id of a class that is named by that id, or by a name that only one ImageNet class has."""
    found = [name] if name in _table() else _by_name().get(_plain(name), [])
    return found[0] if len(found) == 1 else None


def is_long_name(name: str) -> bool:
    return "," in name and wnid_of(name) is not None


def is_sure_name(name: str) -> bool:
    """Whether it can only mean ImageNet's class. A short name such as "ear" may be a user's word for another thing."""
    return name in _table() or is_long_name(name)


def wnids_of(names: Sequence[str]) -> list[str | None]:
    """As `wnid_of`, but among long names a shared one is clear too: "maillot" is not "maillot, tank suit"."""
    meanings = [_by_name().get(_plain(name), []) for name in names]
    if len(names) == len(wnids()) and all(wnid in each for wnid, each in zip(wnids(), meanings, strict=True)):
        return list(wnids())  # the usual order tells the two cranes apart
    found = [wnid_of(name) for name in names]
    if not any(map(is_long_name, names)):
        return found
    for place, each in enumerate(meanings):
        left = [wnid for wnid in each if not _table()[wnid]["synonyms"] and wnid not in found]
        if found[place] is None and len(left) == 1:
            found[place] = left[0]
    return found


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
    for place, (name, wnid) in enumerate(zip(classes, wnids_of(classes), strict=True)):
        places[wnid or _plain(name)].append(place)
    counts = Counter(classes)
    exact = {name: [place] for place, name in enumerate(classes) if counts[name] == 1}
    named = zip(folders, wnids_of(folders), strict=True)
    found = (exact.get(name) or places[wnid or _plain(name)] for name, wnid in named)
    return [each[0] if len(each) == 1 else None for each in found]


def unanswerable(folders: Sequence[str], classes: Sequence[str]) -> list[str]:
    """The folders that a head cannot answer. It can if all are among its classes, or all among its categories."""
    known = [] if why_not_ood(classes) else known_categories(classes)
    missing = (
        [name for name, place in zip(folders, match_classes(folders, each), strict=True) if place is None]
        for each in (classes, known)
    )
    return min(missing, key=len)
