"""What a data set's classes are among ImageNet's 1,000, and among the benchmark's 16 categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from spcl.files import read_csv
from spcl.paths import RESOURCES

LEAST_SPREAD = 200  # of class numbers that are taken for a choice among ImageNet's
_WNID = re.compile(r"(?<![^\W_])n\d{8}(?![^\W_])")
_NUMBERED = re.compile(r"([0-9]{1,4})[\W_]+(.+)")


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


def _stated_wnid(name: str) -> str | None:
    """From an id, alone or as in "n02085620-Chihuahua", or from an index and its name, as in "217_English_springer"."""
    if numbered := _NUMBERED.fullmatch(name):
        for wnid in _by_name().get(_plain(numbered[2]), []):
            if wnids().index(wnid) == int(numbered[1]):
                return wnid
    found = _WNID.findall(name)
    return found[0] if len(found) == 1 and found[0] in _table() else None


def wnid_of(name: str) -> str | None:
    """The WordNet id of a class whose name states it, or is one that only one ImageNet class has."""
    found = _by_name().get(_plain(name), [])
    return found[0] if len(found) == 1 else _stated_wnid(name)


def could_be_indices(names: Sequence[str]) -> bool:
    return all(re.fullmatch("0*[0-9]{1,3}", name) for name in names)


def _by_index(names: Sequence[str]) -> list[str]:
    """The classes of these numbers if they are all of ImageNet's, as in ImageNetV2, or a scattered choice of them.

    Numbers that are close together or round, as 0, 1, 2 or 100, 200, 400 are, may well be a user's own labels.
    """
    numbers = sorted(set(map(int, names))) if could_be_indices(names) else []
    is_scattered = any(n % 10 for n in numbers) and numbers[-1] - numbers[0] >= max(LEAST_SPREAD, 2 * len(numbers))
    return [wnids()[int(name)] for name in names] if is_scattered or len(numbers) == len(wnids()) else []


def is_long_name(name: str) -> bool:
    return "," in name and wnid_of(name) is not None


def is_sure_name(name: str) -> bool:
    """Whether it can only mean ImageNet's class. A short name such as "ear" may be a user's word for another thing."""
    return bool(_stated_wnid(name)) or is_long_name(name)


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
    """Which one of a head's `classes` each folder names: by the same name, or as the same class of ImageNet."""
    places = defaultdict(list)
    for place, (name, wnid) in enumerate(zip(classes, wnids_of(classes), strict=True)):
        places[wnid or _plain(name)].append(place)
    counts = Counter(classes)
    exact = {name: [place] for place, name in enumerate(classes) if counts[name] == 1}
    named = zip(folders, _by_index(folders) or wnids_of(folders), strict=True)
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
